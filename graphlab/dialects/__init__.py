"""The formats. Only code in this package knows the name of an op."""
