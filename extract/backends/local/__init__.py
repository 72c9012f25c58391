"""The transformers back end: a model in this process, on a CPU or CUDA."""
