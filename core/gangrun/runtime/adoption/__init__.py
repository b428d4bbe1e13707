"""Saving the supervisor's state, and going on from it."""
