"""The editor, its journal, and the history that is read from it."""
