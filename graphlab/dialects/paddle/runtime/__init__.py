"""Runs programs in real Paddle."""
