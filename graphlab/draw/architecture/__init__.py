"""Finds the architecture of a model: a tree of units that mean something, from ops upwards."""
