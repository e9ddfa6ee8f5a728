text = """
    input x: float32[4]
    y = Add(Exp(Neg(x)), Exp(Neg(x)))
"""
