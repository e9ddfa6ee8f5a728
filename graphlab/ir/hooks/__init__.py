"""The typed members of a `Dialect`. Each default is the careful answer."""
