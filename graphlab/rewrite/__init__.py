"""Patterns, rules, matchers, the driver and its trace. Nothing here knows a format."""
