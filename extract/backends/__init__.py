"""Back ends turn a batch of prompts into text or log-probabilities."""
