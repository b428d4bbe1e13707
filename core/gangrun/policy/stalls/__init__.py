"""Finding out what a run waits for: who holds whom up, and who is slow."""
