"""A model's tokenizer: what it adds to a text, and what it can spell."""

import re
from collections.abc import Sequence
from typing import Any

from semlake.extract.backends.adapters import tokenizer_files
from semlake.extract.backends.chat import MESSAGE, render_chat
from semlake.extract.backends.hub import model_folder
from semlake.extract.backends.protocol import ModelSpec
from semlake.lake.errors import SemlakeError

# Models that have one of these were trained with it between documents, whatever their chat settings call a start.
DOCUMENT_SEPARATORS = ("<|endoftext|>", "<|end_of_text|>")
TURN_MARKER = re.compile(r"im_start|im_end|eot_id|turn", re.IGNORECASE)


def load_tokenizer(spec: ModelSpec) -> Any:
    from transformers import AutoTokenizer

    options = {"fix_mistral_regex": True} if spec.fix_mistral_regex else {}
    of_adapter = tokenizer_files(spec)
    folder = model_folder(spec, weights=False)
    if {"tokenizer.json", "tokenizer_config.json"} <= of_adapter.keys():
        folder = of_adapter["tokenizer.json"].parent
    try:
        # Mistral's own tokenizer, taken wherever `mistral_common` is installed, has no offsets and no template.
        tokenizer = AutoTokenizer.from_pretrained(folder, mistral_format=False, trust_remote_code=False, **options)
    except (ImportError, OSError, ValueError) as error:
        reason = " ".join(str(error).split())[:300]
        raise SemlakeError(f"transformers cannot read the tokenizer of {spec.id}: {reason}") from error
    if not getattr(tokenizer, "is_fast", False):
        raise SemlakeError(f"The tokenizer of {spec.id} does not say which characters each token covers.")
    if template := of_adapter.get("chat_template.jinja"):
        tokenizer.chat_template = template.read_text(encoding="utf-8")
    return tokenizer


def added_tokens(tokenizer: Any) -> tuple[list[int], list[int]]:
    """Returns the tokens that it puts before any plain text, and those that it puts after."""
    encoded = tokenizer("a", return_special_tokens_mask=True)
    ids, is_added = encoded["input_ids"], encoded["special_tokens_mask"]
    own = [place for place, flag in enumerate(is_added) if not flag]
    return (ids[: own[0]], ids[own[-1] + 1 :]) if own else (ids, [])


def start_token(tokenizer: Any, config: Any) -> int | None:
    """Returns what the tokenizer puts before plain text, or else the token that parts the model's documents."""
    if own := added_tokens(tokenizer)[0]:
        return own[0]
    chat = render_chat(tokenizer, [MESSAGE], None)[0] if tokenizer.chat_template else ""
    # A start token opens the whole conversation, and a turn's marker comes again after the user's message.
    markers, vocabulary = chat.partition(MESSAGE)[2], tokenizer.get_vocab()
    named = [name for name in (tokenizer.bos_token, tokenizer.eos_token) if name]
    candidates = [*DOCUMENT_SEPARATORS, *(n for n in named if n not in markers and not TURN_MARKER.search(n))]
    # A tokenizer's class may add a token by default that the model has no embedding for.
    return next((vocabulary[n] for n in candidates if vocabulary.get(n, config.vocab_size) < config.vocab_size), None)


def end_of_text_token(tokenizer: Any, n_embeddings: int) -> int | None:
    """Returns the token that ends a plain document. A chat model's settings may name the end of a turn instead."""
    names = filter(None, (*DOCUMENT_SEPARATORS, tokenizer.eos_token))
    tokens = map(tokenizer.backend_tokenizer.token_to_id, names)
    return next((token for token in tokens if token is not None and token < n_embeddings), None)


def adds_own_space(tokenizer: Any) -> bool:
    """Says whether it spells a text's first word as it would after a space, as SentencePiece does."""
    return " " in tokenizer.decode(tokenizer("a", add_special_tokens=False)["input_ids"] * 2).strip()


def continuations(tokenizer: Any, context: str, texts: Sequence[str]) -> list[tuple[int, ...]]:
    """Returns the tokens of each text, as they come out when it is tokenised together with `context`."""
    wholes = [context, *(context + text for text in texts)]
    start, *encoded = tokenizer(wholes, add_special_tokens=False, verbose=False)["input_ids"]
    found, unreadable = [tuple(ids[len(start) :]) for ids in encoded], unreadable_tokens(tokenizer)
    for text, ids, own in zip(texts, encoded, found, strict=True):
        if ids[: len(start)] != start:
            raise SemlakeError(
                f"The answer {text!r} would run into the prompt's last token, after {context[-30:]!r}. "
                "End the prompt in another way, such as a colon and a space."
            )
        if not unreadable.isdisjoint(own) or (text.strip() and not tokenizer.decode(own).strip()):
            raise SemlakeError(f"The model's tokenizer cannot spell the answer {text.strip()!r}.")
    return found


def stop_tokens(tokenizer: Any, stop: Sequence[str]) -> set[int]:
    """Returns the stop strings that are special tokens. Those are not in an answer's text, so they stop by id."""
    special = _special_tokens(tokenizer) if any(text.strip() for text in stop) else {}
    for text in stop:
        if inside := next((token for token in special if token in text and token != text.strip()), None):
            raise SemlakeError(f"The stop string {text!r} can never match. Give the special token {inside!r} alone.")
    return {special[text.strip()] for text in stop if text.strip() in special}


def unspellable(tokenizer: Any, words: Sequence[str]) -> list[str]:
    """Returns the words of which the model would see no trace, or a special token such as [UNK] in their place."""
    unreadable, letters = unreadable_tokens(tokenizer), sorted(filter(str.isalnum, set("".join(words))))

    def is_lost(texts: Sequence[str]) -> list[bool]:
        encoded = tokenizer(list(texts), add_special_tokens=False)["input_ids"] if texts else []
        return [not unreadable.isdisjoint(ids) or not tokenizer.decode(ids).strip() for ids in encoded]

    # A tokenizer with no unknown token drops what it cannot spell. [UNK] is judged by the word, as WordPiece does.
    dropped = {
        letter
        for letter, lost in zip(letters, is_lost(letters), strict=True)
        if lost and unreadable.isdisjoint(tokenizer(letter, add_special_tokens=False)["input_ids"])
    }
    return [word for word, lost in zip(words, is_lost(words), strict=True) if lost or not dropped.isdisjoint(word)]


def spelled_alike(tokenizer: Any, words: Sequence[str]) -> list[list[str]]:
    """Returns groups of words that the model cannot tell apart, such as Essen and essen for an uncased one."""
    groups: dict[tuple[int, ...], list[str]] = {}
    for word, ids in zip(words, tokenizer(list(words), add_special_tokens=False)["input_ids"], strict=True):
        groups.setdefault(tuple(ids), []).append(word)
    return [group for group in groups.values() if len(group) > 1]


def unreadable_tokens(tokenizer: Any) -> frozenset[int]:
    """Returns the tokens that spell no text: the special ones, and the one for unknown characters."""
    backend = tokenizer.backend_tokenizer
    # A tokenizer's own file may have an unknown token that its settings do not call special.
    unknown = [
        backend.token_to_id(name) for name in ("<unk>", "[UNK]", getattr(backend.model, "unk_token", None)) if name
    ]
    return frozenset({*_special_tokens(tokenizer).values(), *unknown} - {None})


def _special_tokens(tokenizer: Any) -> dict[str, int]:
    added = {token.content: number for number, token in tokenizer.added_tokens_decoder.items() if token.special}
    return added | dict(zip(tokenizer.all_special_tokens, tokenizer.all_special_ids, strict=True))
