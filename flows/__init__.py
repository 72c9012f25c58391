"""Runs a study. `pipeline` has the stages in their order, and `schedule` repeats them."""

from semlake.flows.runtime.environment import quiet_libraries

quiet_libraries()  # before any module here imports Prefect, dbt or transformers
