"""Standbys, which make a job's imports ahead of its next start."""
