"""What the sweeps of each intervention stored, put together from their shards."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from semlake.lake.schemas.columns import CUE, LAYER, MODEL, STRATEGY, number, text
from semlake.lake.schemas.raw import INTERVENTION
from semlake.lake.schemas.results import result
from semlake.lake.shards import Shard

INTERVENED = (MODEL, INTERVENTION, STRATEGY, LAYER)
STRENGTH = number("strength", "The multiple of the direction that was added.")
N_WORDS_SHOWN = 3
CHANGED_ANSWERS = result(
    "An answer before and after an intervention. Where words were scored, it is the three that stand out most. A "
    "swap's are those at the cue's position, if that was tried.",
    *INTERVENED,
    STRENGTH,
    CUE.with_metadata({"description": "The cue, or the text's id."}),
    text("toward", "The cue's donor in a swap, or the class that was steered toward."),
    text("before", "The answer without the intervention."),
    text("after", "The answer with the intervention."),
)


def sweeps(shards: Sequence[Shard], kind: str) -> Iterator[tuple[dict[str, Any], pa.Table]]:
    """Yields the columns that name each model's intervention of this kind, and its rows."""
    found = defaultdict(list)
    for shard in shards:
        if shard.notes.kind == kind:
            found[shard.key["model"], shard.key["intervention"], shard.notes.strategy].append(shard)
    for key, own in found.items():
        names = dict(zip(("model", "intervention", "strategy"), key, strict=True))
        yield names, pa.concat_tables(each.read() for each in own)


def leading(words: Sequence[str], scores: Any, without: Sequence[str]) -> str:
    ranked = (words[place] for place in (-scores).argsort(kind="stable") if words[place] not in without)
    return ", ".join(list(ranked)[:N_WORDS_SHOWN])
