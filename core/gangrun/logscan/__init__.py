"""A job's output, read into errors."""
