"""One figure for each kind of subject: a program, a step, a rule, a diff, a partition."""
