text = f"""
    input x: float32[1, 3, 8, 8]
    y = Transpose(Relu(x), {IN})
    z = Transpose(Tanh(x), {IN})
"""
