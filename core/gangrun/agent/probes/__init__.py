"""Jobs' ports, readiness and liveness."""
