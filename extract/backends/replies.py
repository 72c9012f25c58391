"""What a server's reply means, in the many ways that providers write it."""

import re
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from semlake.extract.backends.protocol import Answer

FINISH_REASONS: dict[str, Any] = {
    **dict.fromkeys(("stop", "eos", "end_turn", "stop_sequence"), "stop"),
    **dict.fromkeys(("length", "max_tokens"), "length"),
    **dict.fromkeys(
        ("content_filter", "safety", "prohibited_content", "blocklist", "recitation", "sensitive", "refusal"),
        "content_filter",
    ),
}
# These are whole codes and phrases, because an account can be "flagged" too, and an error may quote the prompt.
FILTERED = re.compile(
    r"\b(content_filter|content_policy_violation|invalid_prompt"  # Azure and OpenAI
    r"|prohibited_content|data_inspection_failed"  # Gemini and Alibaba
    r"|input was flagged|content exists risk|content violates usage guidelines)\b",  # OpenRouter, DeepSeek and xAI
    re.IGNORECASE,
)
_THOUGHT = r"(?:\w+[:_])*(?:think|thinking|thoughts?|reasoning)(?:_end)?"
THOUGHT_MARK = re.compile(rf"[<◁\[]\|?/?{_THOUGHT}\|?[>▷\]]|<\|channel\|?>|<channel\|>|assistantfinal", re.IGNORECASE)
EMPTY_THOUGHT = re.compile(rf"^\s*(?:(?:{THOUGHT_MARK.pattern})\s*){{2}}", re.IGNORECASE)
HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")
MOST_TOKENS = 2**31 - 1


def finish_reason(said: object) -> Any:
    """Returns None for a generation that broke off. Gemini adds its cause after a colon."""
    return FINISH_REASONS.get(str(said).partition(":")[0].lower())


def thought_apart(reply: Any) -> bool:
    """Says whether the server gave thoughts in a field of their own."""
    match reply:
        case {"choices": [{"message": dict(message)}]}:
            return any(str(message.get(name) or "").strip() for name in ("reasoning", "reasoning_content"))
    return False


def holds_thoughts(text: str) -> bool:
    """One mark is enough: the token limit may cut off the end, and a chat template may write the beginning."""
    return bool(THOUGHT_MARK.search(EMPTY_THOUGHT.sub("", text)))


def served(reply: dict[str, Any]) -> dict[str, str]:
    fields = {"server_model": "model", "fingerprint": "system_fingerprint", "provider": "provider"}
    found = {name: str(reply[field]) for name, field in fields.items() if reply.get(field)}
    return {"answered_at": datetime.now(UTC).isoformat(), **found}


def whole_characters(text: str) -> str:
    """JSON can hold half of an emoji, and UTF-8 cannot."""
    return HALF_A_CHARACTER.sub("\ufffd", text)


def storable(answer: Answer) -> Answer:
    """Returns the answer with nothing in it that a table could not hold."""
    return replace(
        answer,
        text=whole_characters(answer.text),
        n_tokens=int(answer.n_tokens) if answer.n_tokens is not None and 0 <= answer.n_tokens <= MOST_TOKENS else None,
        served=answer.served and {name: whole_characters(text) for name, text in answer.served.items()},
    )
