"""The threads, sockets, files and clocks around the policy."""
