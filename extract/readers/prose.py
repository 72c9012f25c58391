"""Sentences, and whole words within them."""

import unicodedata
from collections.abc import Iterable, Iterator

import regex  # unlike re's, its \w takes in combining marks, such as Devanagari's vowels

from semlake.lake.spelling import lower_forms

_ABBREVIATIONS = r"Mr|Mrs|Ms|Dr|Prof|St|Mt|Jr|Sr|Gen|Gov|Sen|Rep|Rev|Lt|Col|Capt|Sgt|Fig|vs|cf|e\.g|i\.e"
_SENTENCE_END = regex.compile(
    rf"""
    [.!?…।؟] (?<! \b (?: {_ABBREVIATIONS} | \p{{Lu}} ) \. )  # a stop, but not an abbreviation's
    ["'”’»)\]]*+ (?= \s++ ["'“‘«(\[]*+ [^\p{{Ll}}] )  # and no lower-case word after it
    | [。！？]++ [」』”]*+
    """,
    regex.VERBOSE,
)
_LETTERS = regex.compile(r"\w+")
_JOINER = r"[-‐‑'’\u00ad]"
_SURROGATE = regex.compile(r"[\ud800-\udfff]")


def split_sentences(document: str) -> Iterator[str]:
    """A line break always ends a sentence."""
    for line in document.splitlines():
        if _SURROGATE.search(line):  # half an emoji, which JSON can spell and UTF-8 cannot
            continue
        start = 0
        for end in [*(stop.end() for stop in _SENTENCE_END.finditer(line)), len(line)]:
            if sentence := line[start:end].strip():
                yield sentence
            start = end


class WordFinder:
    """Finds many words at once: a sentence is searched only for those whose first letters it has."""

    def __init__(self, words: Iterable[str]) -> None:
        self._by_key: dict[str, dict[str, str]] = {}
        self._patterns: dict[str, regex.Pattern] = {}
        for word in words:
            self._by_key.setdefault(_key(word), {})[word] = unicodedata.normalize("NFC", word)

    def find(self, sentence: str) -> list[tuple[str, tuple[int, int]]]:
        """Returns each word in an NFC sentence, with the span of its first exact occurrence, or else of its first."""
        found = []
        for key in self._by_key.keys() & {"", *_LETTERS.findall(_roughly(sentence))}:
            for word, spelling in self._by_key[key].items():
                forms = set(lower_forms(spelling))
                alike = self._pattern(spelling).finditer(sentence)
                if matches := [match for match in alike if forms.intersection(lower_forms(match[0]))]:
                    exact = (match for match in matches if match[0] == spelling)
                    found.append((word, next(exact, matches[0]).span()))
        return found

    def forget(self, word: str) -> None:
        del self._by_key[_key(word)][word]

    def _pattern(self, spelling: str) -> regex.Pattern:
        if spelling not in self._patterns:
            whole_word = rf"(?<!\w{_JOINER}?){regex.escape(spelling)}(?!{_JOINER}?\w)"
            self._patterns[spelling] = regex.compile(whole_word, regex.IGNORECASE)
        return self._patterns[spelling]


def find_target(text: str, word: str, offset: str | None) -> tuple[int, int] | None:
    """Returns the word's span, or None if the text lacks it. Raises `ValueError` if its place is unclear."""
    spellings = map(regex.escape, (unicodedata.normalize("NFC", word), unicodedata.normalize("NFD", word)))
    # Unlike a corpus's word, a target is found in "the bank's door", since its user put it there.
    pattern = regex.compile(rf"(?<!\w)(?:{'|'.join(spellings)})(?!\w)", regex.IGNORECASE)
    spans = [match.span() for match in pattern.finditer(text)]
    if not spans:
        return None
    if offset is not None:
        if not (at := [span for span in spans if str(span[0]) == offset.removesuffix(".0")]):
            raise ValueError(f"does not have the word {word!r} at character {offset}, counted from 0")
        return at[0]
    if len(spans) > 1:
        raise ValueError(f"has the word {word!r} {len(spans)} times. Say which in a column, named by `target_offset`")
    return spans[0]


def _roughly(text: str) -> str:
    """Returns the same for all spellings of a word that differ in case, and for a few that are other words."""
    return text.replace("İ", "i").casefold().replace("ı", "i")


def _key(word: str) -> str:
    """Returns the word's first run of letters. A word without any has "", and is sought in every sentence."""
    letters = _LETTERS.search(_roughly(unicodedata.normalize("NFC", word)))
    return letters[0] if letters else ""
