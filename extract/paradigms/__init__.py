"""Paradigms plan trials, render their prompts and put them to a back end."""
