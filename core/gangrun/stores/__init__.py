"""Name-resolve stores that need no server, and the keys under which a run is published."""
