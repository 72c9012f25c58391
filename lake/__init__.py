"""The lake on disk: layout, schemas, atomic writes, reading and SQL."""
