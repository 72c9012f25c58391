"""The sets of columns that a reader accepts, and how a file's header is matched to them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from semlake.extract.readers import limits
from semlake.lake.errors import SemlakeError


@dataclass(frozen=True)
class Layout:
    needed: tuple[str, ...]
    optional: tuple[str, ...] = ()
    aliases: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    has_prose: bool = False
    """Whether a row may well begin with `# `, so that this alone does not make it a comment."""
    has_bare_quotes: bool = False
    """Whether its tab-separated files are published with quotation marks as ordinary characters."""

    def matches(self, column: str, names: Sequence[str]) -> list[str]:
        """The header's names for a column. Its own name wins over its aliases."""
        own = [name for name in names if _key(name) == _key(column)]
        return own or [name for name in names if _key(name) in map(_key, self.aliases.get(column, ()))]

    def missing(self, names: Sequence[str]) -> list[str]:
        return [column for column in self.needed if not self.matches(column, names)]

    def rename(self, names: Sequence[str], path: Path) -> list[str]:
        """The header in lower case, with this layout's columns under their own names."""
        limits.check_limit(len(names), limits.MAX_COLUMNS, "columns", path)
        renamed = {}
        for column in (*self.needed, *self.optional):
            found = self.matches(column, names)
            if len(found) > 1:
                raise SemlakeError(f"{path} has several `{column}` columns: {_listed(found)}. Keep one.")
            renamed.update(dict.fromkeys(found, column))
        header = [renamed.get(name, name.strip().lower()) for name in names]
        if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
            raise SemlakeError(f"{path} has more than one column named {_listed(repeated)}. Rename one.")
        return header


def find_layout(layouts: Sequence[Layout], names: Sequence[str]) -> Layout | None:
    return next((layout for layout in layouts if not layout.missing(names)), None)


def missing_columns(path: Path, layouts: Sequence[Layout], headers: Sequence[Sequence[str]]) -> SemlakeError:
    """The message for a file in no layout, about whichever possible header comes closest to one."""
    if not headers:
        return SemlakeError(f"{path} is empty. It needs the columns {_listed(layouts[0].needed)}.")
    names, closest = max(
        ((names, layout) for names in headers for layout in layouts),
        key=lambda pair: (len(pair[1].needed) - len(pair[1].missing(pair[0])), -len(pair[1].needed)),
    )
    return SemlakeError(
        f"{path} has no column {_listed(closest.missing(names))}: its header reads {_listed(names[:12])}. "
        f"It needs a header row with {'; or '.join(_listed(layout.needed) for layout in layouts)}."
    )


def _key(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"`{name.strip()[:40]}`" for name in names)
