"""What a run leaves to be read: its directory, its status and the console."""
