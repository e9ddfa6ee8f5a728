"""The costs of ops, which the two Paddle formats share."""

from graphlab.dialects.paddle.costs import LOOPS, STATISTICS, cost, evaluate

__all__ = ["LOOPS", "STATISTICS", "cost", "evaluate"]
