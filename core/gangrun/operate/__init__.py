"""Looking at a run and controlling it from outside, through its directory and its socket."""
