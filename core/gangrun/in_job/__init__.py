"""What runs inside a job's own process, to talk to its supervisor."""
