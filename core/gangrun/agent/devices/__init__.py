"""Finding, leasing, checking and measuring the node's devices."""
