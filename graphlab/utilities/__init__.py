"""Whole-program utilities: merging, a block's inputs and outputs, its dependencies, and dumps."""
