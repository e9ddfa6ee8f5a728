"""Rules that are written once for every format, over the vocabulary that a dialect gives."""
