"""A data lake for studying what language models represent."""
