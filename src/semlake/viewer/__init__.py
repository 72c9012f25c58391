"""`semlake view` shows a lake in a browser. It only reads, and imports neither torch, Prefect nor dbt."""
