"""What a model's config says of it, before any weights are downloaded."""

import copy
import inspect
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any
from unittest.mock import patch

from semlake.extract.backends.hub import model_folder
from semlake.extract.backends.protocol import ModelSpec
from semlake.extract.backends.quantisation import Quantisation
from semlake.lake.errors import SemlakeError

# transformers lists the models that write text by what else they read. The leanest class comes first.
GENERATING = {
    "AutoModelForCausalLM": "MODEL_FOR_CAUSAL_LM_MAPPING_NAMES",
    "AutoModelForImageTextToText": "MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES",
    "AutoModelForMultimodalLM": "MODEL_FOR_MULTIMODAL_LM_MAPPING_NAMES",
}
LAYERS_WITHOUT_KEYS = ("linear_attention", "conv", "mamba")


@dataclass(frozen=True)
class Architecture:
    name: str
    whole_config: Any
    """It includes the parts for images or sound, if the model has any."""

    @classmethod
    def of(cls, spec: ModelSpec) -> "Architecture":
        folder = model_folder(spec, weights=False)
        return _read(spec.id, str(folder), (folder / "config.json").stat().st_mtime_ns)

    @property
    def config(self) -> Any:
        return self.whole_config.get_text_config()

    @cached_property
    def loaders(self) -> list[Any]:
        """These classes of transformers can load the model. Some leave out its parts for images."""
        import transformers as hf
        from transformers.models.auto import modeling_auto

        if self.whole_config.is_encoder_decoder:
            raise SemlakeError(f"{self.name} is an encoder-decoder model. semlake runs decoders and encoders.")
        if not generates(self.config):
            return [hf.AutoModel]
        kind = self.whole_config.model_type
        if names := [name for name, mapping in GENERATING.items() if kind in getattr(modeling_auto, mapping)]:
            return [getattr(hf, name) for name in names]
        raise SemlakeError(f"transformers has no class that writes text with {self.name}, whose type is {kind}.")

    def skeleton(self, loader: Any = None) -> Any:
        """Builds the model with no weights, and so refuses one that could not run."""
        import torch

        with self.building(), torch.device("meta"):
            module = (loader or self.loaders[0]).from_config(copy.deepcopy(self.whole_config), trust_remote_code=False)
        if "text" not in module.input_modalities or not hasattr(self.config, "num_hidden_layers"):
            raise SemlakeError(f"{self.name} is not a language model.")
        takes = inspect.signature(module.forward).parameters
        needs = {name for name, each in takes.items() if each.default is each.empty and each.kind != each.VAR_KEYWORD}
        if "input_ids" not in takes or needs - {"input_ids", "attention_mask"} or "decoder_input_ids" in takes:
            raise SemlakeError(f"{self.name} cannot run on a text alone, and semlake gives a model nothing else.")
        return module

    @cached_property
    def _skeleton(self) -> Any:
        return self.skeleton()

    @cached_property
    def n_parameters(self) -> int:
        return self._skeleton.num_parameters()

    def weight_bytes(self, dtype: str, *, unpacked: bool = False) -> int:
        """A quantised model's weights are counted as they are stored, unless they are to be `unpacked`."""
        if unpacked or not self.quantisation:
            return self.n_parameters * bytes_per_number(dtype)
        n_packed = self.quantisation.count_packed(self._skeleton)
        return int(n_packed * self.quantisation.bits / 8 + (self.n_parameters - n_packed) * bytes_per_number(dtype))

    def cache_bytes_per_token(self, dtype: str) -> int:
        """Counts one token's keys and values in all layers, also in those that borrow them from another."""
        kinds, total = getattr(self.config, "layer_types", None) or (), 0
        for number, layer in enumerate(layer_configs(self.config)):
            heads = getattr(layer, "num_attention_heads", None)
            if heads and not (number < len(kinds) and kinds[number] in LAYERS_WITHOUT_KEYS):
                # DeepSeek's `head_dim` is only the rotary part of a key.
                key = getattr(layer, "qk_head_dim", None) or getattr(layer, "head_dim", None)
                key = key or layer.hidden_size // heads
                value = getattr(layer, "v_head_dim", None) or key
                total += (getattr(layer, "num_key_value_heads", None) or heads) * (key + value)
        return total * bytes_per_number(dtype)

    @property
    def state_bytes_per_text(self) -> int:
        """A layer of linear attention, as in Qwen3.5, keeps one float32 matrix a head in place of keys and values."""
        n_layers = list(getattr(self.config, "layer_types", None) or ()).count("linear_attention")
        sizes = (
            getattr(self.config, f"linear_{name}", 0) for name in ("num_value_heads", "key_head_dim", "value_head_dim")
        )
        return 4 * n_layers * math.prod(sizes)

    @property
    def last_width(self) -> int:
        """OPT-350m projects its last layer to the width of its embeddings."""
        return getattr(self.config, "word_embed_proj_dim", None) or self.config.hidden_size

    @property
    def quantisation(self) -> Quantisation | None:
        settings = (getattr(each, "quantization_config", None) for each in (self.whole_config, self.config))
        return next((Quantisation(each) for each in settings if each), None)

    def check_quantiser(self) -> None:
        """Raises if the model is quantised in a way that the transformers back end cannot run."""
        if self.quantisation:
            with self.building():
                self.quantisation.check(self.name)

    @contextmanager
    def building(self) -> Iterator[None]:
        """Turns the errors of transformers into refusals, and keeps it from fetching code from the hub.

        Some architectures fetch a kernel whatever `use_kernels` says. They take their own code if none is found.
        """
        from torch import OutOfMemoryError
        from transformers.integrations import hub_kernels

        try:
            with patch.object(hub_kernels, "get_kernel", side_effect=FileNotFoundError("semlake fetches no kernels.")):
                yield
        except (OutOfMemoryError, SemlakeError):
            raise
        except Exception as error:  # an architecture can fail in any way on a config that it does not expect
            raise SemlakeError(f"transformers cannot load {self.name}: {first_line(error)}") from error


def generates(config: Any) -> bool:
    """Tells a causal language model, or the text side of one, from an encoder such as BERT."""
    from transformers.models.auto import modeling_auto
    from transformers.models.auto.configuration_auto import model_type_to_module_name

    # The text side of a model that also reads images is often in no list, but it is defined beside the whole.
    listed = {model_type_to_module_name(kind) for name in GENERATING.values() for kind in getattr(modeling_auto, name)}
    return (
        not listed.isdisjoint([model_type_to_module_name(config.model_type), *type(config).__module__.split(".")[2:3]])
        and (not fills_masks(config) or getattr(config, "is_decoder", False))
        # Gemma 4's "vision" makes only the tokens of images see ahead.
        and getattr(config, "use_bidirectional_attention", None) not in (True, "all")
        and getattr(config, "is_causal", True) is not False
    )


def fills_masks(config: Any) -> bool:
    from transformers.models.auto import modeling_auto

    return config.model_type in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES


def layer_configs(config: Any) -> list[Any]:
    """Gives each block's config. A setting that differs by block, as Gemma 4's `head_dim`, raises on the whole's."""
    return list(config.per_layer_config) if config.is_heterogeneous else [config] * config.num_hidden_layers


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
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
        config.get_text_config()
    except (OSError, ValueError) as error:
        if "trust_remote_code" in str(error):
            raise SemlakeError(
                f"The model {name} needs Python code from its own files, which semlake never runs. A newer "
                "transformers may know its architecture."
            ) from error
        raise SemlakeError(f"transformers cannot read the model {name}: {first_line(error)}") from error
    # A config can name kernels on the hub for both. Without a name, transformers takes those of torch.
    config._attn_implementation = config._experts_implementation = None
    return Architecture(name, config)


def bytes_per_number(dtype: str) -> int:
    return 4 if dtype == "float32" else 2


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def narrower_layer(layer: int, width: int, hidden_size: int) -> SemlakeError:
    return SemlakeError(
        f"Layer {layer} of this model has {width} dimensions and its blocks have {hidden_size}, so they cannot be "
        f"stored together. Keep the layers below it: under [states], set layers = {list(range(layer))}."
    )
