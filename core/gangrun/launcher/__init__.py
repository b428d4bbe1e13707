"""`AgentLauncher`: a `Launcher` for any backend that can open a stream to its nodes."""
