"""Study files, presets, and the stages and Prefect flows that run them."""
