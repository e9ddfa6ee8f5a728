matches, rewrites = 4, 2
