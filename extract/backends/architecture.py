"""What a model's config says of it, before any weights are downloaded."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from semlake.extract.backends.hub import model_folder
from semlake.extract.backends.protocol import ModelSpec
from semlake.lake.errors import SemlakeError

LEAST_BYTES_A_QUANTISED_WEIGHT = 0.5


@dataclass(frozen=True)
class Architecture:
    name: str
    whole_config: Any
    """With the parts for images or sound, if the model has any."""

    @classmethod
    def of(cls, spec: ModelSpec) -> "Architecture":
        folder = model_folder(spec, weights=False)
        return _read(spec.id, str(folder), (folder / "config.json").stat().st_mtime_ns)

    @property
    def config(self) -> Any:
        return self.whole_config.get_text_config()

    @cached_property
    def loader(self) -> Any:
        """The class of transformers that loads it."""
        import transformers as hf

        if self.whole_config.is_encoder_decoder:
            raise SemlakeError(f"{self.name} is an encoder-decoder model. semlake runs decoders and encoders.")
        if not generates(self.config):
            return hf.AutoModel
        is_text_model = type(self.whole_config) in hf.MODEL_FOR_CAUSAL_LM_MAPPING
        return hf.AutoModelForCausalLM if is_text_model else hf.AutoModelForImageTextToText

    @cached_property
    def n_parameters(self) -> int:
        """It builds the model with no weights, and so refuses one that transformers could not load."""
        import torch

        with self._refusing(), torch.device("meta"):
            module = self.loader.from_config(copy.deepcopy(self.whole_config))
        if "text" not in module.input_modalities or not hasattr(self.config, "num_hidden_layers"):
            raise SemlakeError(f"{self.name} is not a language model.")
        return module.num_parameters()

    def weight_bytes(self, dtype: str) -> int:
        each = LEAST_BYTES_A_QUANTISED_WEIGHT if self._quantisation else 4 if dtype == "float32" else 2
        return int(self.n_parameters * each)

    @property
    def last_width(self) -> int:
        """OPT-350m projects its last layer to the width of its embeddings."""
        return getattr(self.config, "word_embed_proj_dim", None) or self.config.hidden_size

    @property
    def _quantisation(self) -> dict | None:
        return getattr(self.whole_config, "quantization_config", None) or getattr(
            self.config, "quantization_config", None
        )

    def check_quantiser(self) -> None:
        """Raises if the model is quantised in a way that needs a library which is missing."""
        if self._quantisation:
            from transformers.quantizers import AutoHfQuantizer

            with self._refusing():
                quantiser = AutoHfQuantizer.from_config(copy.deepcopy(self._quantisation), pre_quantized=True)
                quantiser.validate_environment(device_map="auto", weights_only=True)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (ImportError, ValueError, RuntimeError) as error:
            raise SemlakeError(f"transformers cannot load {self.name}: {_first_line(error)}") from error


def generates(config: Any) -> bool:
    """Whether the model is a causal language model, and not an encoder such as BERT."""
    from transformers.models.auto import modeling_auto

    is_encoder = config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    return (
        config.model_type in modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
        and (not is_encoder or getattr(config, "is_decoder", False))
        # Gemma 4's "vision" makes only the tokens of images see ahead.
        and getattr(config, "use_bidirectional_attention", None) not in (True, "all")
        and getattr(config, "is_causal", True) is not False
    )


def max_length(config: Any, tokenizer: Any) -> int | None:
    """RoBERTa has two positions more than it can use, so an encoder's tokenizer has a say."""
    positions = getattr(config, "max_position_embeddings", None)
    if not positions or positions < 0:
        return None
    return positions if generates(config) else min(positions, tokenizer.model_max_length)


@cache
def _read(name: str, folder: str, _version: int) -> Architecture:
    from transformers import AutoConfig

    try:
        return Architecture(name, AutoConfig.from_pretrained(folder, trust_remote_code=False))
    except (OSError, ValueError) as error:
        raise SemlakeError(f"transformers cannot read the model {name}: {_first_line(error)}") from error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def narrower_layer(layer: int, width: int, hidden_size: int) -> SemlakeError:
    return SemlakeError(
        f"Layer {layer} of this model has {width} dimensions and its blocks have {hidden_size}, so they cannot be "
        f"stored together. Keep the layers below it: under [states], set layers = {list(range(layer))}."
    )
