"""The prompts, words and texts that ship with semlake. All are model-written."""
