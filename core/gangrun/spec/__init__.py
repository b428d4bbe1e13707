"""The description of a run, and how it is read."""
