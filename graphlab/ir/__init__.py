"""The program graph, its editor, and the protocol that a format implements."""
