"""Runs a study. `pipeline` has the stages in their order, and `schedule` repeats them."""
