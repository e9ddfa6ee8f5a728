"""Edits that change what a program takes or gives. Each makes a new, valid program."""
