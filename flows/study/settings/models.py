"""The settings of a model."""

import dataclasses
import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, NonNegativeInt, PositiveInt, PrivateAttr, ValidationInfo, model_validator

from semlake.extract.backends.keys import key_variable
from semlake.extract.backends.kinds import BACKENDS, BackendKind
from semlake.extract.backends.protocol import ModelSpec
from semlake.flows.study.settings.sources import locate_model
from semlake.lake.settings import ADDS, BY_CONTENT, NO_EFFECT, RECOMPUTES, Section, only_for

DATE = "{date}"
OWN_FIELDS = set("model messages prompt temperature top_p max_tokens max_completion_tokens seed stop stream n".split())
"""These fields of a request come from the study's own settings."""


class ModelSettings(Section):
    id: Annotated[str, BY_CONTENT] = Field(min_length=1)
    """A Hugging Face id, a folder, or with `http` the server's name for the model."""
    revision: Annotated[str | None, BY_CONTENT] = None
    """The model's branch, tag or commit on Hugging Face. The first run pins its commit, which later runs keep."""
    adapter: Annotated[str | None, BY_CONTENT] = Field(None, min_length=1)
    """The Hugging Face id or folder of a peft adapter, such as a LoRA, to add to the model's weights."""
    label: Annotated[str, ADDS] = ""
    """The model's name in the tables. By default, the last part of `id`, and of `adapter`. With `{date}` in it, the
    model is asked anew on each day that the study runs, and its answers are checked for drift."""
    family: Annotated[str, RECOMPUTES] = ""
    """A name that related models share, so that none of them is counted among another's independent peers, the
    consensus. By default, the label."""
    step: Annotated[NonNegativeInt | None, RECOMPUTES] = None
    """The training step of a checkpoint. The report then plots the results against it."""
    weights: Literal["trained", "random"] = "trained"
    """`random` makes an untrained twin of the study's model with the same `id`: a control that has its shape and
    tokenizer, gives states and no answers, and shows what needs no learning."""
    seed: NonNegativeInt = 0
    """The seed of an untrained twin's random weights."""
    backend: Annotated[Literal["transformers", "vllm", "http"], only_for("trials")] = "transformers"
    """What generates the answers. With `http` the model has no hidden states."""
    dtype: Literal["float32", "bfloat16", "float16", "auto"] = "float32"
    """The precision of the weights. `auto` suits a GPU: it is bfloat16 if the checkpoint was saved in that, and else
    float32."""
    system_prompt: Annotated[str | None, only_for("prompts")] = None
    """What comes before each prompt and labelled text: a system message in a chat, and a first paragraph in plain text.
    The states of words are taken without it."""
    thinking: Annotated[int, only_for("trials")] = Field(0, ge=0, le=32768, strict=True)
    """The most tokens that the model may think for before each answer to a chat prompt. At 0 it answers at once."""
    stop: Annotated[list[Annotated[str, Field(min_length=1)]], only_for("trials")] = []
    """Strings that end an answer, beside the model's end tokens."""
    retry_temperature: Annotated[float | None, only_for("retries")] = Field(None, gt=0)
    """This model's sampling temperature for retries in forced choice, in place of the paradigm's."""
    retry_top_p: Annotated[float | None, only_for("retries")] = Field(None, gt=0, le=1)
    """This model's `retry_top_p` in forced choice, in place of the paradigm's."""
    fix_mistral_regex: bool = False
    """Whether transformers corrects the faulty splitting rule that some Mistral tokenizers ship with."""
    shape: Annotated[tuple[PositiveInt, PositiveInt] | None, NO_EFFECT] = None
    """The model's number of blocks and its hidden size, for `semlake plan` to use where it cannot get the model's
    config."""
    parameters: Annotated[float | None, NO_EFFECT] = Field(None, gt=0)
    """The model's number of parameters, such as `7.6e9`, for `semlake plan` to use beside `shape`."""
    device: Annotated[str, NO_EFFECT] = Field("auto", pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    """Where the model runs: `cpu`, `cuda`, `cuda:N`, or Apple's `mps`. `auto` is `cuda` if there is one, and else
    `cpu`."""
    batch_size: Annotated[PositiveInt | None, NO_EFFECT] = None
    """The most prompts in a batch. By default, as many as fit."""
    tensor_parallel: Annotated[PositiveInt, NO_EFFECT] = 1
    """With `vllm`, the GPUs to spread the model over."""
    base_url: Annotated[str | None, NO_EFFECT] = None
    """With `http`, the server's address, such as `http://localhost:8000/v1`."""
    concurrency: Annotated[PositiveInt, NO_EFFECT] = 8
    """With `http`, the most requests in flight."""
    timeout: Annotated[float, NO_EFFECT] = Field(120.0, gt=0)
    """With `http`, the seconds to wait for an answer."""
    max_retries: Annotated[NonNegativeInt, NO_EFFECT] = 6
    """With `http`, how often a failed request is sent again."""

    extra_fields: Annotated[dict[str, JsonValue], only_for("trials")] = {}
    """With `http`, more fields to send in each request, such as `{ reasoning_effort = "minimal" }`."""

    _dated: tuple[str, str] | None = PrivateAttr(None)

    @property
    def runs_on(self) -> BackendKind:
        return BACKENDS[self.backend]

    @property
    def written_label(self) -> str:
        """This is the label as the study file has it, with `{date}` not filled in."""
        return self._dated[0] if self._dated else self.label

    @property
    def date(self) -> str | None:
        return self._dated and self._dated[1]

    def is_among(self, labels: list[str]) -> bool:
        """An empty list stands for all the trained models."""
        return self.written_label in labels if labels else self.weights == "trained"

    def on(self, date: str) -> Self:
        dated = self.model_copy(update={"label": self.label.replace(DATE, date)})
        dated._dated = self.label, date
        return dated

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.weights == "random" and not self.runs_on.is_own_engine:
            raise ValueError("only the transformers back end can give a model random weights")
        if self.seed and self.weights != "random":
            raise ValueError(
                'a model\'s `seed` is for weights = "random". The seed of the sampling stands at the top of the file'
            )
        for name in ("adapter", "thinking"):
            if getattr(self, name) and (not self.runs_on.is_own_engine or self.weights == "random"):
                raise ValueError(f"`{name}` needs a trained model and the transformers back end")
        if self.extra_fields and not self.runs_on.is_served:
            raise ValueError('`extra_fields` go to a server, so they need backend = "http"')
        if own := OWN_FIELDS & self.extra_fields.keys():
            raise ValueError(f"`extra_fields` cannot set {min(own)!r}, which comes from the study's own settings")
        return self

    @model_validator(mode="before")
    @classmethod
    def _fill_in(cls, values: Any, info: ValidationInfo) -> Any:
        values = {"id": values} if isinstance(values, str) else values
        if not isinstance(values, dict) or not isinstance(values.get("id"), str):
            return values
        is_served = any(kind.is_served for name, kind in BACKENDS.items() if name == values.get("backend"))
        if values.get("base_url") and not is_served:
            raise ValueError('a model with a base_url needs backend = "http"')
        if "api_key_env" in values:
            raise ValueError(
                "a study file cannot choose which secret is sent. Take `api_key_env` out, and put the key in the "
                f"environment variable {key_variable(str(values.get('base_url')))}"
            )
        stem = Path(values["id"]).name
        if isinstance(adapter := values.get("adapter"), str) and adapter:
            values, stem = values | {"adapter": locate_model(adapter, info)}, f"{stem}-{Path(adapter).name}"
        name = values["id"] if is_served else locate_model(values["id"], info)
        label = values.get("label") or stem + "-untrained" * (values.get("weights") == "random")
        family = values.get("family") or str(label).replace(DATE, "").strip("-_ ") or label
        return {**values, "id": name, "label": label, "family": family}

    def spec(self, commit: str | None, adapter_commit: str | None = None) -> ModelSpec:
        shared = {field.name for field in dataclasses.fields(ModelSpec)}
        values = self.model_dump(include=shared) | {"extra_fields": json.dumps(self.extra_fields, sort_keys=True)}
        random_seed = self.seed if self.weights == "random" else None
        return ModelSpec(**values, commit=commit, adapter_commit=adapter_commit, random_seed=random_seed)
