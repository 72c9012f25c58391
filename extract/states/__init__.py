"""Hidden states of words and texts."""
