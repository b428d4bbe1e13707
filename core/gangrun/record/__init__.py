"""What a run writes for people to read: its directory and the console."""
