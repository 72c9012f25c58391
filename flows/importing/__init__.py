"""Puts outside files in the lake. What it has already changes nothing, and what contradicts it is refused."""
