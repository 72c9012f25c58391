"""Arrow schemas of what Python writes. dbt describes its own tables, in YAML beside each model."""
