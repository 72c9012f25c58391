"""Turns models and outside files into Arrow tables and arrays."""
