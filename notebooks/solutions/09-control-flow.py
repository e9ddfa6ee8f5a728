right_orders, all_orders = 1, 3  # without the edges, tanh may stand before, between or after
