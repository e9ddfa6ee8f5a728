"""Shape inference for both Paddle formats, without Paddle."""
