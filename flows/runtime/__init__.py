"""What work runs on: Prefect, Dask, the loaded model and the terminal."""
