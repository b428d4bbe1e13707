"""The decisions about nodes: their use, their checks, their silence and their loss."""
