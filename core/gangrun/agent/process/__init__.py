"""Starting, keeping and ending the processes of jobs."""
