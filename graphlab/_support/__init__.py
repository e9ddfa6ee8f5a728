"""Plumbing that knows nothing of programs: files, locks, progress, formatting and plug-ins."""
