"""What the lake holds of a study that its file no longer names."""

import shlex

from semlake.lake.contents import Contents
from semlake.lake.removal import is_selected, series_of

MOST_NAMED = 10
# From the broadest, so that a model which is gone is named once and not for each of its paradigms.
SELECTIONS = (
    ("model",),
    ("reference",),
    ("paradigm",),
    ("strategy",),
    ("intervention",),
    ("paradigm", "condition"),
    ("model", "paradigm"),
    ("model", "strategy"),
    ("model", "intervention"),
    ("model", "paradigm", "condition"),
)


def leftovers(study: Contents, lake_option: str = "") -> list[str]:
    """Returns a sentence for each, with a command that removes it and nothing that is in the results."""
    left = {shard.part: series_of(shard.key) for shard in study.every_stored() if not study.is_named(shard)}
    kept, found = {*study.plan, *(shard.part for shard in study.every_stored() if study.is_named(shard))}, {}
    for series in left.values():
        selections = ({part: series[part] for part in parts} for parts in SELECTIONS if set(parts) <= series.keys())
        selection = next((each for each in selections if not any(is_selected(part, each) for part in kept)), series)
        what = " in ".join(f"the {part} {value}" for part, value in reversed(selection.items()))
        options = " ".join(f"--{part}={shlex.quote(value)}" for part, value in selection.items())
        name = "-- " * study.name.startswith("-") + shlex.quote(study.name)
        found[what] = f"semlake remove{lake_option} {options} {name}"
    sentences = [
        f"The results leave out {what}, which the study file no longer names. Its data stays until you run: {command}"
        for what, command in found.items()
    ]
    n_more = len(sentences) - MOST_NAMED
    return sentences[:MOST_NAMED] + [f"The same holds for {n_more} more, which `semlake list` shows."] * (n_more > 0)
