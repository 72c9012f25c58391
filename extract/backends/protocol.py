"""What a paradigm may ask of a model, whatever serves it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

import numpy as np

from semlake.lake.errors import SemlakeError

Tokens = Sequence[int]
Progress = Callable[[float], None]
"""It is told how many more requests are finished. It may raise, to stop the work."""


class ServerError(SemlakeError):
    """One model's server does not answer as it should."""


def ignore_progress(count: float) -> None:
    """This is the `Progress` of a caller that shows none."""


def plain_opening(system_prompt: str | None) -> str:
    """Plain text has no roles, so a system prompt is its first paragraph."""
    return f"{system_prompt}\n\n" if system_prompt else ""


@dataclass(frozen=True)
class ModelSpec:
    """A spec names a model, and says how to run it."""

    id: str
    """A Hugging Face id, a folder, or the name that a server knows the model by."""
    commit: str | None = None
    adapter: str | None = None
    """The Hugging Face id or folder of weights that are added to the model's, such as a LoRA."""
    adapter_commit: str | None = None
    dtype: str = "float32"
    system_prompt: str | None = None
    thinking: int = 0
    """The most tokens that the model may think for, before it answers a chat prompt."""
    fix_mistral_regex: bool = False
    random_seed: int | None = None
    """If given, the weights are drawn from it and not loaded."""
    for_surprisal: bool = False
    """Whether it is loaded otherwise than for other work: in float32, or an encoder with its head."""
    device: str = "auto"
    batch_size: int | None = None
    """The most prompts in a batch. By default as many as fit in memory."""
    tensor_parallel: int = 1
    base_url: str | None = None
    concurrency: int = 8
    timeout: float = 120.0
    max_retries: int = 6
    extra_fields: str = "{}"
    """More fields for each request, as JSON."""


@dataclass(frozen=True)
class Choice:
    """Under this constraint, the answer is `lead`, then `picks` different `options` joined by ", "."""

    options: tuple[str, ...]
    picks: int
    lead: str


@dataclass(frozen=True, eq=False)
class Change:
    """A change adds a vector to the states of one layer, as they enter the next block."""

    layer: int
    vector: np.ndarray
    spans: tuple[tuple[int, int], ...] = ()
    """The characters of the prompt whose tokens get it. With none, the last token and every later one do."""


class Patch(NamedTuple):
    """Some tokens of a prompt get the states that tokens of a donor prompt have."""

    prompt: Tokens
    donor: Tokens = ()
    places: Sequence[tuple[int, int]] = ()
    """Each is the place of a token in the prompt, and of one in the donor. With none, the prompt is left as it is."""


class Blank(NamedTuple):
    """A masked model is asked for the `token` that was hidden at a `place` of `ids`."""

    ids: tuple[int, ...]
    place: int
    token: int


@dataclass(frozen=True)
class Request:
    prompt: str
    seed: int
    """63 bits. It alone decides this request's random draws."""
    choice: Choice | None = None
    change: Change | None = None


@dataclass(frozen=True)
class Decoding:
    """Only these sampling settings apply: none is inherited from the model or the server."""

    chat: bool
    """Whether the prompt is a user turn in the chat template, or plain text to continue."""
    max_new_tokens: int
    temperature: float = 0.0
    top_p: float = 1.0
    stop: tuple[str, ...] = ()


@dataclass(frozen=True)
class Scoring:
    chat: bool = False
    """Whether an option begins the model's turn in the chat template, or continues plain text."""
    numbers: bool = False
    """Whether the options are whole numbers, which may have a sign and must not go on as decimals."""
    exclusive: bool = False
    """Whether an answer counts only for the longest option that it begins with: `New York` then is not `New`."""


@dataclass(frozen=True)
class Answer:
    text: str
    """As generated, up to but without the end token or stop string."""
    n_tokens: int | None
    finish_reason: Literal["stop", "length", "content_filter"]
    served: dict[str, str] | None = field(default=None, compare=False)
    """From a server: when it came, and the model name, fingerprint and provider that the server gave."""
    thoughts: str | None = None
    """What the model wrote before its answer, if it was let think."""


@dataclass(frozen=True)
class Needs:
    """A study will ask this much of one model."""

    chat: bool = False
    plain_text: bool = False
    sampling: bool = False
    constraint: bool = False
    scores: bool = False
    stop: tuple[str, ...] = ()
    """The longest list of stop strings."""
    temperature: float = 0.0
    """The highest."""
    top_p: float = 1.0
    """The lowest."""
    fewest_tokens: int | None = None
    """The lowest limit on an answer."""


class Backend(Protocol):
    """Methods may be called from two threads at once. A failure raises; it never becomes an answer."""

    @property
    def how_it_ran(self) -> dict[str, str]:
        """A shard's notes get these, such as the device."""

    def generate(
        self, requests: Sequence[Request], decoding: Decoding, progress: Progress = ignore_progress
    ) -> list[Answer]:
        """Returns one answer a request, in order."""

    def score(
        self,
        prompts: Sequence[str],
        options: Sequence[Sequence[str]],
        how: Scoring,
        progress: Progress = ignore_progress,
        changes: Sequence[Change | None] = (),
    ) -> list[np.ndarray]:
        """Returns each prompt's log-probability of each option as a whole answer, under its change if any."""

    def close(self) -> None:
        """Releases the device or the connections."""
