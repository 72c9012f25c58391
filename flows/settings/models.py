"""The settings of a model."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationInfo, model_validator

from semlake.analysis.settings import Section
from semlake.extract.backends.protocol import ModelSpec
from semlake.flows.settings.sources import locate_model


class ModelSettings(Section):
    id: str = Field(min_length=1)
    """A Hugging Face id, a folder, or with `http` the server's name for the model."""
    revision: str | None = None
    """A branch, tag or commit. It is resolved to a commit once."""
    label: str = ""
    """The model's name in the tables. By default, the last part of `id`."""
    family: str = ""
    """Models of one family are left out of each other's consensus. By default, the label."""
    step: NonNegativeInt | None = None
    """A checkpoint's training step."""
    backend: Literal["transformers", "vllm", "http"] = "transformers"
    """What generates the answers. With `http` the model has no hidden states."""
    dtype: Literal["float32", "bfloat16", "float16"] = "float32"
    """The precision of the weights."""
    system_prompt: str | None = None
    """Put before each chat prompt."""
    stop: list[Annotated[str, Field(min_length=1)]] = []
    """Strings that end an answer, beside the model's end tokens."""
    retry_temperature: float | None = Field(None, gt=0)
    """Replaces forced choice's, for this model."""
    retry_top_p: float | None = Field(None, gt=0, le=1)
    """Likewise."""
    fix_mistral_regex: bool = False
    """Passed to the tokenizer."""
    shape: tuple[PositiveInt, PositiveInt] | None = None
    """Blocks and hidden size, for `plan` to use where it cannot get the model's config."""
    device: str = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """`auto`, `cpu`, `cuda` or `cuda:N`."""
    batch_size: PositiveInt | None = None
    """The most prompts in a batch. By default, as many as fit."""
    tensor_parallel: PositiveInt = 1
    """With `vllm`, the GPUs to spread the model over."""
    base_url: str | None = None
    """With `http`, the server's address, such as `http://localhost:8000/v1`."""
    api_key_env: str = Field("OPENAI_API_KEY", pattern=r"^[A-Z_][A-Z0-9_]*$")
    """With `http`, the name of the environment variable that holds the key."""
    concurrency: PositiveInt = 8
    """With `http`, the most requests in flight."""
    timeout: float = Field(120.0, gt=0)
    """With `http`, the seconds to wait for an answer."""
    max_retries: NonNegativeInt = 6
    """With `http`, how often a failed request is sent again."""

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, values: Any, info: ValidationInfo) -> Any:
        values = {"id": values} if isinstance(values, str) else values
        if not isinstance(values, dict) or not isinstance(values.get("id"), str):
            return values
        if values.get("base_url") and values.get("backend") != "http":
            raise ValueError('a model with a base_url needs backend = "http"')
        name = values["id"] if values.get("backend") == "http" else locate_model(values["id"], info)
        label = values.get("label") or Path(values["id"]).name
        return {**values, "id": name, "label": label, "family": values.get("family") or label}

    def spec(self, commit: str | None) -> ModelSpec:
        shared = {field.name for field in dataclasses.fields(ModelSpec)}
        return ModelSpec(**self.model_dump(include=shared), commit=commit)
