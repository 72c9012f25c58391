"""Groups of words within which the RSA is repeated."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from semlake.analysis.steps.workspace import Workspace
from semlake.analysis.supersenses import find_supersenses
from semlake.lake.errors import SemlakeError

Strata = dict[tuple[str, str], np.ndarray]
"""A mask of words for each (stratified_by, stratum)."""


def find_strata(work: Workspace, say: Callable[[str], None]) -> Strata:
    if not work.settings.strata:
        return {}
    strata = _frequency_tertiles(work)
    if work.description["language"].split("-")[0].lower() == "en":
        folder = work.settings.wordnet
        try:
            senses = find_supersenses(work.words, Path(folder) if folder else None)
        except SemlakeError as error:
            if folder:
                raise
            say(f"Skipping the supersense strata. {error}")
            return strata
        names = np.array([senses.get(word, "") for word in work.words])
        work.leave_out(names == "", "no noun sense in WordNet", source="supersense")
        strata |= {("supersense", name): names == name for name in sorted(set(senses.values()))}
    return strata


def _frequency_tertiles(work: Workspace) -> Strata:
    """Words of equal frequency stay together. Taking logs would change no tertile."""
    frequency = np.array([row.get("frequency") for row in work.description["vocabulary"]], dtype=float)
    if np.isnan(frequency).all():
        return {}
    work.leave_out(np.isnan(frequency), "no frequency", source="frequency")
    low, high = np.nanquantile(frequency, [1 / 3, 2 / 3], method="lower")
    masks = frequency <= low, (frequency > low) & (frequency <= high), frequency > high
    return {("frequency", name): mask for name, mask in zip(("low", "middle", "high"), masks, strict=True)}
