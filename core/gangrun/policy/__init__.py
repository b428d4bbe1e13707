"""Every decision about a run: events go in, and actions come out. It does no I/O."""
