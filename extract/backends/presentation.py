"""The one way in which a text is put to a model: what stands around it, and which tokens are its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from semlake.extract.backends.architecture import generates
from semlake.extract.backends.chat import MESSAGE, render_chat
from semlake.extract.backends.protocol import plain_opening
from semlake.extract.backends.tokenizer import added_tokens, start_token
from semlake.lake.errors import SemlakeError

AUTO, NONE = "auto", "none"


class Encoded(NamedTuple):
    ids: list[int]
    whole: str
    """The text with all that was written around it."""
    encoding: Any
    """The tokenizer's own account of `whole`, whose offsets are read only when they are needed."""
    first: int
    """The place in `ids` of that account's first token."""
    around: tuple[int, int]
    """How many characters of `whole` come before and after the text."""
    text: str

    @property
    def own(self) -> range:
        """These are the places of the text's tokens, without a tokenizer's or a template's around them."""
        before, after = self.around
        return self._places(before or -1, len(self.whole) - (after or -1))

    @property
    def shift(self) -> int:
        """A character of the text has this much added to its number in `whole`."""
        before, after = self.around
        # Some templates trim the white space around a message.
        n_trimmed = self.text.find(self.whole[before : len(self.whole) - after])
        if n_trimmed < 0:
            raise SemlakeError(f"The chat template rewrites {self.text[:40]!r}, so its words cannot be found.")
        return before - n_trimmed

    def places(self, start: int, end: int) -> range:
        """Returns the places of the tokens that overlap these characters of the text."""
        shift = self.shift
        return self._places(start + shift, end + shift)

    def _places(self, start: int, end: int) -> range:
        tokens = zip(self.encoding.offsets, self.encoding.special_tokens_mask, strict=True)
        found = [place for place, ((a, b), is_added) in enumerate(tokens) if not is_added and a < end and b > start]
        return range(self.first + found[0], self.first + found[-1] + 1) if found else range(0)


@dataclass(frozen=True)
class Presentation:
    chat: bool = False
    """Whether the text is a user's turn in the chat template, or plain text."""
    system_prompt: str | None = None
    thinks: bool = False
    start: int | None = None
    """A token that comes before plain text, in place of what the tokenizer puts there."""
    is_prompt: bool = True
    """Whether the model is to continue the text, which then loses any end token that the tokenizer appends."""

    def render(self, tokenizer: Any, texts: Sequence[str]) -> list[str]:
        if self.chat:
            return render_chat(tokenizer, texts, self.system_prompt, self.thinks)
        return [plain_opening(self.system_prompt) + text for text in texts]

    def encode(
        self, tokenizer: Any, texts: Sequence[str], endings: Sequence[str] = (), *, trims_end: bool = False
    ) -> list[Encoded]:
        """Each text is tokenised at once with all that stands around it, and equal ones share their result.

        `endings` follow the whole, as a model's thoughts do. `trims_end` leaves final spaces to what comes next.
        """
        pairs = list(zip(texts, endings or [""] * len(texts), strict=True))
        if not (distinct := list(dict.fromkeys(pairs))):
            return []
        frame, *rendered = self.render(tokenizer, [MESSAGE, *(text for text, _ in distinct)])
        head, _, tail = frame.partition(MESSAGE)
        wholes = [whole + ending for whole, (_, ending) in zip(rendered, distinct, strict=True)]
        wholes = [whole.rstrip(" ") for whole in wholes] if trims_end else wholes
        # A chat template writes its own start token.
        batch = tokenizer(wholes, add_special_tokens=not self.chat, return_attention_mask=False, verbose=False)
        before, after = ([], []) if self.chat else added_tokens(tokenizer)
        start = before if self.start is None or self.chat else [self.start]
        found = {}
        for pair, shown, whole, ids, encoding in zip(
            distinct, rendered, wholes, batch["input_ids"], batch.encodings, strict=True
        ):
            ids = start + ids[len(before) : len(ids) - len(after) * self.is_prompt]
            around = len(head), max(0, len(whole) - len(shown) + len(tail))
            found[pair] = Encoded(ids, whole, encoding, len(start) - len(before), around, pair[0])
        return [found[pair] for pair in pairs]


def encode_prompts(
    tokenizer: Any, prompts: Sequence[str], *, chat: bool, system_prompt: str | None = None
) -> list[list[int]]:
    return [each.ids for each in Presentation(chat, system_prompt).encode(tokenizer, prompts)]


def start_for_states(label: str, tokenizer: Any, config: Any, setting: str, pools_first: bool) -> int | None:
    """Returns the token to put before all of a strategy's texts, or None if they need none of ours.

    A causal model's state at the first position is up to a hundred times as long as others, whatever the token.
    """
    if setting == NONE or not generates(config) or (setting == AUTO and not pools_first):
        return None
    if setting != AUTO:
        return _named_token("states.start", label, tokenizer, config, setting)
    if (token := start_token(tokenizer, config)) is None:
        raise SemlakeError(
            f"The state at a text's first position says little about its token, and {label} has no start token to put "
            'there. Name one under [states], such as start = ".", or set start = "none" to use those states anyway.'
        )
    return token


def start_for_surprisal(label: str, tokenizer: Any, config: Any, setting: str) -> int | None:
    """Returns the token to put before all texts, so that their first has a probability, or None for none of ours."""
    if setting == NONE or not generates(config):
        return None
    if setting != AUTO:
        return _named_token("texts.surprisal.start", label, tokenizer, config, setting)
    return None if added_tokens(tokenizer)[0] else start_token(tokenizer, config)


def _named_token(setting: str, label: str, tokenizer: Any, config: Any, name: str) -> int:
    ids = tokenizer(name, add_special_tokens=False)["input_ids"]
    if (token := tokenizer.get_vocab().get(name, ids[0] if len(ids) == 1 else config.vocab_size)) >= config.vocab_size:
        raise SemlakeError(f'{setting} is {name!r}, which is not one token of {label}, "auto" or "none".')
    return token
