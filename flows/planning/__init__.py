"""What is left of a study, whether it can be done, what it costs, and what the lake is to say of it."""
