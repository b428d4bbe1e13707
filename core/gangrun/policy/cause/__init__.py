"""Finding out which failure was the cause of the others."""
