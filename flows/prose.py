"""How a job or an import declares its paragraphs of the methods, and keeps users' text from being read as Markdown."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from semlake.analysis.report.wording import listing
from semlake.lake.contents import Contents
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard

SECTIONS = (
    *("Materials", "Models", "Behaviour", "Hidden states", "Surprisal", "Interventions"),
    *("Analysis", "Software and dates", "References"),
)
LONGEST_LIST = 20
MODEL_WRITTEN = {
    *("19eb0e7a972adcdc", "a86461294b0b368b"),
    *("0178ff9ae682fe03", "f38874fdc59296f4", "f7f05b605a2493e1", "19fdb317cdf757db", "3fad824ea25c2992"),
}
"""These are the digests of the presets' own words and texts. A lake knows its materials by their content alone."""
Write = Callable[[Contents, list[Shard]], Iterator[str]]


@dataclass(frozen=True)
class Passage:
    section: str
    kinds: tuple[str, ...]
    cites: tuple[str, ...]
    place: int
    imported: bool | None
    write: Write

    def paragraphs(self, study: Contents) -> list[str]:
        shards = [each for each in study.every(*self.kinds) if self.imported in (None, study.is_import(each))]
        return list(self.write(study, shards)) if shards else []


def describes(
    section: str, *kinds: str, cites: tuple[str, ...] = (), place: int = 0, imported: bool | None = False
) -> Callable[[Write], Passage]:
    """Makes a function in `jobs/` or `importing/` a part of the methods, if results rest on shards of these kinds.

    It gets those shards, and yields paragraphs. `cites` has the full reference of each work that it may cite, and
    `imported` chooses the shards of jobs, of imports, or with None of both. `place` orders a section's passages.
    """
    assert section in SECTIONS
    return lambda write: Passage(section, kinds, cites, place, imported, write)


def by_key(shards: Iterable[Shard], part: str) -> dict[str, list[Shard]]:
    found: dict[str, list[Shard]] = {}
    for shard in shards:
        found.setdefault(shard.key[part], []).append(shard)
    return found


def settings_of(study: Contents, table: str) -> Document:
    """Returns the settings under a table of the study file, as the shards record them."""
    prefix = f"{table}."
    return {name.removeprefix(prefix): value for name, value in study.used_identity.items() if name.startswith(prefix)}


def origin(study: Contents, materials: str) -> str:
    """Returns the clause that says where the `texts` or the `vocabulary` came from, as far as the lake knows."""
    known_by = study.used_identity.get(materials, "").rpartition(" ")[2]
    if known_by in MODEL_WRITTEN:
        return ", which were model-written and ship with semlake"
    return f" (digest {code(known_by)})" * bool(known_by)


def listed(settings: Document) -> str:
    each = [f"{name} = {_written(value)}" for name, value in settings.items()]
    return f" The {'settings were' if each[1:] else 'setting was'} {codes(each)}." if each else ""


def _written(value: Any) -> str:
    if isinstance(value, list):
        more = [f"and {len(value) - LONGEST_LIST:,} more"] * (len(value) > LONGEST_LIST)
        return f"[{', '.join([*map(_written, value[:LONGEST_LIST]), *more])}]"
    return f"{value:g}" if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def code(text: str) -> str:
    """Users' text stays text, whatever Markdown it looks like."""
    ticks, pad = "`" * (1 + _longest_ticks(text)), " " * ("`" in text)
    return f"{ticks}{pad}{' '.join(text.splitlines())}{pad}{ticks}"


def codes(texts: Iterable[str]) -> str:
    return listing([code(text) for text in dict.fromkeys(texts)])


def quoted(value: Any) -> str:
    """Shows a text with its spaces and line ends."""
    return code(json.dumps(value, ensure_ascii=False))


def block(text: str) -> str:
    fence = "`" * max(3, 1 + _longest_ticks(text))
    return f"{fence}text\n{text}\n{fence}"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
