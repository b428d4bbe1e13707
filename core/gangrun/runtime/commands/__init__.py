"""Commands to a live run, and their replies."""
