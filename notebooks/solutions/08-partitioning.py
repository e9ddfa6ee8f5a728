parts = 7  # each layer's Softmax and Erf cut the one path through the model: six cuts
