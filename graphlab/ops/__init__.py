"""What the ops of all formats share: symbolic sizes, shape inference and its formulas."""
