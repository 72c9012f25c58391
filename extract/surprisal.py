"""From the log-probabilities of a text's tokens to the surprisal of its words and regions."""

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from semlake.extract.backends.options import Ending
from semlake.extract.backends.presentation import Encoded, Presentation
from semlake.extract.backends.protocol import Blank, Progress, ignore_progress
from semlake.extract.backends.tokenizer import added_tokens, adds_own_space, unreadable_tokens
from semlake.extract.states.encoding import Framed

if TYPE_CHECKING:
    from semlake.extract.backends.local.backend import LocalBackend

WORD = re.compile(r"\S+")
MASKED_TOKENS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Text:
    """A text as a model reads it. A *place* is the number of a token in `ids`."""

    text: str
    ids: list[int]
    own: range
    """The places of the text and its frame, without what a tokenizer, a template or a system prompt adds."""
    anchors: list[int]
    """For each of those, the character of `text` that decides where it belongs. A frame's lie outside the text."""
    word_ids: list[int | None]
    """For each of those, the number of its word as the tokenizer splits them."""

    def places(self, start: int, end: int) -> range:
        """Returns the places of the tokens that belong to these characters."""
        return range(*(self.own.start + bisect_left(self.anchors, each) for each in (start, end)))

    def ending(self, place: int, endings: np.ndarray) -> Ending | None:
        """Returns the kind of token that shows a word to be over before this place. Inside a word there is none.

        `endings` are those of the model's `TokenVocabulary`.
        """
        if place == self.own.stop or endings[Ending.SPACE, self.ids[place]]:
            return Ending.SPACE
        if place == self.places(0, 0).start:
            return Ending.NO_SPACE
        return Ending.WORD if endings[Ending.WORD, self.ids[place]] else None


def lay_out(tokenizer: Any, texts: Sequence[Framed], shown: Presentation, leading_space: bool = False) -> list[Text]:
    if leading_space:
        has_space = not shown.system_prompt and adds_own_space(tokenizer)
        texts = [each if has_space and not each.before else _with_space(each) for each in texts]
    encoded = shown.encode(tokenizer, ["".join(each[:3]) for each in texts])
    return [_laid_out(*each) for each in zip(texts, encoded, strict=True)]


def _with_space(framed: Framed) -> Framed:
    has_one = framed.before[-1:].isspace() or framed.text[:1].isspace()
    return framed if has_one else framed._replace(before=framed.before + " ")


def _laid_out(framed: Framed, encoded: Encoded) -> Text:
    """A token belongs where its last character lies, and one that is only white space to what comes next."""
    own, whole, anchors = encoded.own, encoded.whole, list[int]()
    of_encoding, shift = slice(own.start - encoded.first, own.stop - encoded.first), encoded.shift + len(framed.before)
    for start, end in encoded.encoding.offsets[of_encoding]:
        if n_characters := len(whole[start:end].rstrip()):
            anchors.append(start + n_characters - 1 - shift)
        else:
            anchors.append((word.start() if (word := WORD.search(whole, end)) else len(whole)) - shift)
    return Text(framed.text, encoded.ids, own, anchors, encoded.encoding.word_ids[of_encoding])


class Surprisal(NamedTuple):
    surprisal: float | None
    plain: float | None
    n_tokens: int


@dataclass(frozen=True)
class Scored:
    text: Text
    of_tokens: np.ndarray
    """[place]: the token's log-probability. It is 0 before `first`, and NaN for a token that spells no text."""
    of_boundaries: np.ndarray
    """[place]: the log-probability of the `Text.ending` before it, or 0 if it has none."""
    first: int
    """This is the first place that has a probability."""

    def region(self, start: int, end: int) -> Surprisal:
        """Sums over the tokens of these characters that have a probability, even if those are none."""
        places = self.text.places(start, end)
        plain = 0.0 - float(self.of_tokens[places.start : places.stop].sum())
        ends = float(self.of_boundaries[places.start] - self.of_boundaries[places.stop])
        n_tokens = len(range(max(places.start, self.first), places.stop))
        return Surprisal(None, None, n_tokens) if np.isnan(plain) else Surprisal(plain + ends, plain, n_tokens)

    def word(self, start: int, end: int) -> Surprisal:
        """A word has a surprisal only if it has tokens, and all of them have a probability."""
        places = self.text.places(start, end)
        return self.region(start, end) if places and places.start >= self.first else Surprisal(None, None, 0)

    def words(self) -> Iterator[tuple[str, Surprisal]]:
        return ((word[0], self.word(*word.span())) for word in WORD.finditer(self.text.text))

    def total(self) -> tuple[float | None, int]:
        """Returns the sum over the text, its frame and any end token, and the number of tokens in it."""
        own = self.of_tokens[self.first :]
        return (-float(own.sum()) if len(own) and not np.isnan(own).any() else None), len(own)


class Windows(NamedTuple):
    size: int
    stride: int

    def over(self, ids: list[int], first: int, n_kept: int) -> Iterator[tuple[list[int], range]]:
        """Yields each window's tokens, and the places in it to score.

        The places run from `first` to the one after the last token. Each window begins with the first `n_kept` tokens.
        """
        for start in range(0, len(ids), self.stride):
            end = start + self.size
            stop = end if end < len(ids) else len(ids) + 1
            if first < stop:
                yield ids[:n_kept] + ids[start + n_kept : end], range(first - start, stop - start)
                first = stop
            if stop > len(ids):
                return


def score_causal(
    backend: "LocalBackend",
    texts: Sequence[Text],
    windows: Windows,
    end_token: int | None = None,
    progress: Progress = ignore_progress,
) -> Iterator[Scored]:
    """With an `end_token`, its log-probability follows those of a text's own. `progress` is told shares of the work."""
    tokenizer, endings = backend.model.tokenizer, backend.vocabulary.endings
    unreadable = list(unreadable_tokens(tokenizer))
    # A model whose tokenizer puts a start token first has never seen a text without it.
    n_kept = min(len(added_tokens(tokenizer)[0]), windows.size - windows.stride - 1)
    parts = [list(windows.over(text.ids[: text.own.stop], max(1, text.own.start), n_kept)) for text in texts]
    after = [] if end_token is None else [end_token]
    every = [part for own in parts for part in own]
    sequences, places = [ids + after for ids, _ in every], [own for _, own in every]
    found = iter(backend.token_log_probabilities(sequences, progress, places))
    for text, own in zip(texts, parts, strict=True):
        first, stop = max(1, text.own.start), text.own.stop
        scores = np.concatenate([np.zeros((first, 1 + len(Ending))), *(next(found) for _ in own)])
        kinds = (text.ending(place, endings) if place >= first else None for place in range(stop + 1))
        of_boundaries = np.array([0.0 if kind is None else scores[place, 1 + kind] for place, kind in enumerate(kinds)])
        yield Scored(text, _without(unreadable, text, scores[: stop + len(after), 0]), of_boundaries, first)


def score_masked(
    backend: "LocalBackend", texts: Sequence[Text], windows: Windows, progress: Progress = ignore_progress
) -> Iterator[Scored]:
    """Each token is masked with the rest of its word. `progress` is told shares of the work."""
    tokenizer, n_blanks = backend.model.tokenizer, sum(len(text.own) for text in texts)
    around, unreadable, found = added_tokens(tokenizer), list(unreadable_tokens(tokenizer)), list[float]()
    blanks = (blank for text in texts for blank in _blanks(text, windows, around, tokenizer.mask_token_id))
    for batch in _batches(blanks):
        distinct = list(dict.fromkeys(batch))
        scores = dict(zip(distinct, backend.masked_log_probabilities(distinct), strict=True))
        found += [scores[blank] for blank in batch]
        progress(len(batch) / n_blanks)
    ends = np.cumsum([len(text.own) for text in texts])
    for text, own in zip(texts, np.split(np.array(found), ends[:-1]), strict=True):
        of_tokens = _without(unreadable, text, np.pad(own, (text.own.start, 0)))
        yield Scored(text, of_tokens, np.zeros(text.own.stop + 1), text.own.start)


def _blanks(text: Text, windows: Windows, around: tuple[list[int], list[int]], mask: int) -> Iterator[Blank]:
    """Each blank takes a pass of its own, so in a long text it also gets its own window, with tokens on both sides."""
    n_before, n_after = map(len, around)
    room, last = windows.size - n_before - n_after, len(text.ids) - n_after
    for number, place in enumerate(text.own):
        n_left = max(0, min(windows.size - windows.stride - n_before, room - 1))
        start = max(n_before, min(place - n_left, last - room))
        shown = text.ids[start : min(start + room, last)]
        for later in range(number, min(len(text.own), number + len(shown) - (place - start))):
            if text.word_ids[later] != text.word_ids[number]:
                break
            shown[text.own[later] - start] = mask
        yield Blank((*text.ids[:n_before], *shown, *text.ids[last:]), n_before + place - start, text.ids[place])


def _batches(blanks: Iterable[Blank]) -> Iterator[list[Blank]]:
    batch, n_tokens = [], 0
    for blank in blanks:
        batch.append(blank)
        if (n_tokens := n_tokens + len(blank.ids)) >= MASKED_TOKENS_AT_ONCE:
            yield batch
            batch, n_tokens = [], 0
    if batch:
        yield batch


def _without(unreadable: list[int], text: Text, of_tokens: np.ndarray) -> np.ndarray:
    """The probability of a token such as [UNK] is not that of the characters that it stands for."""
    found = of_tokens.astype(np.float64)
    found[text.own.start : text.own.stop][np.isin(text.ids[text.own.start : text.own.stop], unreadable)] = np.nan
    return found
