"""The sets of columns that a reader accepts, and how a file's header is matched to them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from semlake.extract.readers.files import InputFile
from semlake.lake.errors import SemlakeError

OTHERS = ("*",)
STIMULUS = "stimulus"
"""jsPsych adds this column by itself, so it is taken for the item only if no other is."""


class MissingColumnsError(SemlakeError):
    """A table has the columns of none of its reader's layouts."""


@dataclass(frozen=True)
class Layout:
    needed: tuple[str, ...]
    optional: tuple[str, ...] = ()
    aliases: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    item: tuple[str, ...] = ()
    """These columns say what was shown. A row with nothing in any of them is no observation."""
    answer: tuple[str, ...] = ()
    """These columns, or all OTHERS, hold the response. A row with nothing in any of them is no observation either."""
    no_answer: tuple[str, ...] = ()
    """In any letter case, these cells stand for a response that was not given."""
    is_typed: bool = False
    """The answers are words that people typed, so a key, a button or a slider gives none."""
    has_prose: bool = False
    """In prose a row may well begin with `# `, so that this alone does not make it a comment."""
    has_bare_quotes: bool = False
    """Some tab-separated files are published with quotation marks as ordinary characters."""
    advice: str = (
        "If it has other headers or none, name its columns with `--columns` in an import, or `columns` in a study file."
    )
    """This ends the message for a file that has none of the reader's layouts."""

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.needed, *self.optional)

    def matches(self, column: str, names: Sequence[str]) -> list[str]:
        """Returns the header's names for a column. Its own name wins over its aliases."""
        own = [name for name in names if name_key(name) == name_key(column)]
        found = own or [name for name in names if name_key(name) in map(name_key, self.aliases.get(column, ()))]
        return [name for name in found if name_key(name) != STIMULUS] or found

    def missing(self, names: Sequence[str]) -> list[str]:
        return [column for column in self.needed if not self.matches(column, names)]

    def rename(self, names: Sequence[str], file: InputFile) -> list[str]:
        """Returns the header in lower case, with this layout's columns under their own names."""
        renamed = {}
        for column in self.columns:
            if len(found := self.matches(column, names)) > 1:
                raise SemlakeError(
                    f"{file} has several `{column}` columns: {listed(found)}. Choose one, as in `--columns "
                    f'{column}={found[0]}` for an import or `columns = {{ {column} = "{found[0]}" }}` in a study file.'
                )
            renamed.update(dict.fromkeys(found, column))
        header = [renamed.get(name, name.strip().lower()) for name in names]
        if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
            raise SemlakeError(f"{file} has more than one column named {listed(repeated)}. Rename one.")
        return header


def find_layout(layouts: Sequence[Layout], names: Sequence[str]) -> Layout | None:
    return next((layout for layout in layouts if not layout.missing(names)), None)


@lru_cache(4096)
def name_key(name: str) -> str:
    """R writes a space in a name as a point. Joined files have a byte-order mark before each header."""
    return re.sub(r"[\s_.\ufeff-]", "", name.lower())


def listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name.strip()[:40]}`" for name in names)
