"""The `.pt2` file, read and written without torch."""
