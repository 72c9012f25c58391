"""Trials, and how they are put to a back end."""
