"""Writes a figure in each file format."""
