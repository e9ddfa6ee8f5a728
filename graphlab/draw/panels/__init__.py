"""Turns a block into the boxes and edges of one panel."""
