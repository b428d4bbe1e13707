"""A node's copy of the user's code. The launcher uses the same copier for its own."""
