"""Paddle's legacy programs: `.pdmodel` files."""
