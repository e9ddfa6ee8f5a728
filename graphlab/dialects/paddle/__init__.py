"""PaddlePaddle: the legacy format, PIR, and what the two share."""
