"""Looking at a run and giving it orders, from its directory and its control socket."""
