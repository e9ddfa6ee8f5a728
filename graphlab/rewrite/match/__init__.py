"""Finds a pattern's matches, and checks that a rewrite of one is safe."""
