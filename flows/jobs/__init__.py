"""The jobs, one for each measurement."""
