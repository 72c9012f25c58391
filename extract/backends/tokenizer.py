"""Text to token ids, the same way for every back end that runs a model itself."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from semlake.extract.backends.protocol import ModelSpec

# Some chat templates print today's date. This one keeps a prompt's ids the same on any day.
TEMPLATE_DATE = datetime(2025, 1, 1)
# transformers passes no functions into a template, so its clock is shadowed by a macro.
_FIELDS = "".join(f' | replace("%{code}", "{TEMPLATE_DATE:%{code}}")' for code in "aAbBdHIjmMpSyY")
_FIXED_CLOCK = '{% macro strftime_now(format) %}{{ format | replace("%-d", "1")' + _FIELDS + ' }}{% endmacro %}{{ "" }}'


def load_tokenizer(spec: ModelSpec) -> Any:
    from transformers import AutoTokenizer

    from semlake.extract.backends.hub import model_folder

    options = {"fix_mistral_regex": True} if spec.fix_mistral_regex else {}
    return AutoTokenizer.from_pretrained(model_folder(spec, weights=False), **options)


def render_chat(tokenizer: Any, prompts: Sequence[str], system_prompt: str | None) -> list[str]:
    system = [{"role": "system", "content": system_prompt}] if system_prompt else []
    return tokenizer.apply_chat_template(
        [[*system, {"role": "user", "content": prompt}] for prompt in prompts],
        tokenize=False,
        add_generation_prompt=True,
        enable_thinking=False,
        chat_template=_FIXED_CLOCK + tokenizer.get_chat_template(),
    )


def encode_prompts(
    tokenizer: Any, prompts: Sequence[str], *, chat: bool, system_prompt: str | None = None
) -> list[list[int]]:
    """The ids of each whole prompt. Equal prompts are tokenised once and share one list."""
    distinct = list(dict.fromkeys(prompts))
    if not distinct:
        return []
    texts = render_chat(tokenizer, distinct, system_prompt) if chat else distinct
    # A chat template writes its own BOS.
    encoded = tokenizer(texts, add_special_tokens=not chat, return_attention_mask=False)["input_ids"]
    ids = dict(zip(distinct, encoded, strict=True))
    return [ids[prompt] for prompt in prompts]
