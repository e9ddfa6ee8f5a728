"""What the files of the two Paddle formats share."""
