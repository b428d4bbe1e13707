"""Copies of the user's code: in the run directory, and on hosts."""
