"""Draws valid operands and attributes for one op, for the programs that test a rule."""
