"""The agent's link to the launcher, and its socket for jobs."""
