"""Paddle's PIR programs: `.json` files."""
