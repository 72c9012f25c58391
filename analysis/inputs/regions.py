"""A region is a slot or a part of a text. This finds it by the name that a user gives, and finds its surprisal."""

import json
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from semlake.analysis.inputs.openings import unscored_openings
from semlake.analysis.inputs.surprisals import Surprisals
from semlake.lake.items import REGION_NAMES, item_columns


class Regions:
    """It knows the regions of each text. A suite's regions go by their numbers, and also by the suite's names."""

    def __init__(self, items: pa.Table) -> None:
        self._spans = [own or [] for own in items["regions"].to_pylist()]
        self._named = item_columns(items).get(REGION_NAMES, pa.nulls(len(items))).to_pylist()
        self._texts = items["text"].to_pylist()

    def names(self, row: int) -> list[tuple[str, str]]:
        """Returns each name that a region of this text goes by, with the region's own."""
        own, others = [span["name"] for span in self._spans[row]], _other_names(self._named[row])
        return [*((name, name) for name in own), *((others[name], name) for name in own if name in others)]

    def find(self, row: int, name: str) -> set[str]:
        """Returns the regions that the name may mean. Letter case counts only where it tells two apart."""
        if any(span["name"] == name for span in self._spans[row]):
            return {name}
        names = self.names(row)
        exact = {own for each, own in names if each == name}
        return exact or {own for each, own in names if each.casefold() == name.casefold()}

    def opens(self, row: int, region: str) -> bool:
        """Says whether the text begins with this region."""
        first = next((span for span in self._spans[row] if span["end"] > span["start"]), None)
        return first is not None and first["name"] == region and not self._texts[row][: first["start"]].strip()


class Scores(NamedTuple):
    """These are one model's surprisals in nats. The lists have an entry for each item."""

    totals: list[float | None]
    openings: list[int | str | None]
    regions: dict[tuple[str, str | None], float | None]
    """They are by item and region. A region that stands twice in a text has the sum."""

    @classmethod
    def of(cls, surprisals: Surprisals, model: str, items: pa.Table, *, with_regions: bool = True) -> "Scores":
        texts = surprisals.texts(model)
        texts = texts.take(pc.index_in(items["item"], texts["item"].combine_chunks()))
        totals, openings = texts["total"].to_pylist(), unscored_openings(items, texts)
        if not with_regions:
            return cls(totals, openings, {})
        sums = surprisals.regions(model).group_by(["item", "region"], use_threads=False).aggregate([("value", "sum")])
        keys = zip(sums["item"].to_pylist(), sums["region"].to_pylist(), strict=True)
        return cls(totals, openings, dict(zip(keys, sums["value_sum"].to_pylist(), strict=True)))


@lru_cache(maxsize=1024)
def _other_names(label: str | None) -> dict[str, str]:
    """A user's own column of this name may hold anything."""
    with suppress(ValueError, RecursionError):
        if isinstance(names := json.loads(label or ""), dict):
            return {key: str(name) for key, name in names.items()}
    return {}
