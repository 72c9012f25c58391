"""Each file here is a topic of the report, and is found by its `TOPIC`."""
