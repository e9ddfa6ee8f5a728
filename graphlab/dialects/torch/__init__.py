"""PyTorch: exported programs, fx graph modules and `.pt2` files."""
