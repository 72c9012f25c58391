"""The steps that apply the statistics to a lake."""
