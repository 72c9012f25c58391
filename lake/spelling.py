"""When two spellings are one word, and where a space stands between words.

`str.casefold` will not do: it makes one word of the German Maße and Masse, and two of the Turkish IŞIK and ışık.
"""

from collections.abc import Iterable, Mapping, Sequence

import regex

# White space, an opening bracket, quote or tag, a currency sign, or a script that is written without spaces.
_RUNS_ON = regex.compile(
    r"(?:\s|\p{Ps}|\p{Sc}|<[^<>\s]+>|\s\p{Quotation_Mark}|[\u3000-\u303f\u30fc\uff00-\uff65]"
    r"|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}])\Z"
)


def lower_forms(word: str) -> tuple[str, ...]:
    """Returns what the word may be in lower case. A capital I stands for i, or in Turkish for the i without a dot."""
    word = word.replace("İ", "i")
    forms = (word, word.replace("I", "ı")) if "I" in word else (word,)
    return tuple(form.lower().replace("ς", "σ") for form in forms)


def places_among(words: Iterable[str], among: Iterable[str]) -> list[int]:
    """Returns each word's first place in `among`: exactly, or else without regard to case, or else -1."""
    exact: dict[str, int] = {}
    caseless: dict[str, int] = {}
    for place, word in enumerate(among):
        exact.setdefault(word, place)
    # KİR can only be kir, so it comes before KIR, which may be kır.
    for word in sorted(exact, key=lambda word: "İ" not in word):
        for form in lower_forms(word):
            caseless.setdefault(form, exact[word])
    return [
        exact.get(word, next((caseless[form] for form in lower_forms(word) if form in caseless), -1)) for word in words
    ]


def own_places(names: Sequence[str], among: Sequence[str], *, any_case: bool) -> list[int]:
    """Returns places as `places_among` does, but gives none twice: an exact spelling keeps it, or else the first."""
    exact, places = {name: place for place, name in enumerate(among)}, []
    taken = {exact[name] for name in names if name in exact}
    for name, place in zip(names, places_among(names, among) if any_case else [-1] * len(names), strict=True):
        places.append(exact.get(name, -1 if place in taken else place))
        taken.add(places[-1])
    return places


def one_spelling(counts: Mapping[str, int], known: Iterable[str]) -> dict[str, str]:
    """Returns what to write for each of the counted words that is also there in another letter case.

    That is its spelling among the `known` words, or else the one with the highest count. Spellings that the known
    words tell apart stay apart.
    """
    exact, by_form, changes = set(known), dict[str, list[str]](), {}
    for word in exact:
        for form in lower_forms(word):
            by_form.setdefault(form, []).append(word)
    for word in sorted(
        counts.keys() - exact, key=lambda word: (-counts[word], not word.islower(), word.isupper(), word)
    ):
        alike = {other for form in lower_forms(word) for other in by_form.get(form, ())}
        if len(alike) == 1:
            changes[word] = alike.pop()
        elif not alike:
            by_form.update({form: [word] for form in lower_forms(word)})
    return changes


def takes_space(prompt: str) -> bool:
    """Says whether a word that continues this plain text comes after a space of its own."""
    return not _RUNS_ON.search(prompt[-40:])
