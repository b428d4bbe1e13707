"""Starting runs and jobs from a Python program."""
