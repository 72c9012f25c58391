"""What a patch is tried on: its pairs of items, their prompts and regions. It needs no model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.interventions.pairs import Pairing, find_pairs
from semlake.extract.interventions.regions import LAST, apart_from_last, prompt_with_regions
from semlake.extract.paradigms.trials import Trial
from semlake.extract.stimuli.templates import Filled, Region
from semlake.flows.study.paradigms.items import Items
from semlake.flows.study.settings.file import StudyFile
from semlake.flows.study.settings.interventions import InterventionSettings
from semlake.lake.errors import SemlakeError
from semlake.lake.items import item_columns
from semlake.lake.schemas.raw import DEFAULT_CONDITION

MOST_REGIONS = 1_000


class MeasuredOption(NamedTuple):
    paradigm: str
    option: str
    trials: dict[str, Trial]


class MeasuredRegion(NamedTuple):
    name: str
    places: dict[str, Region]
    """It says where the region stands in each item's text."""


class PatchDesign(NamedTuple):
    measured: MeasuredOption | MeasuredRegion
    pairing: Pairing
    prompts: dict[str, Filled]
    """For a region's surprisal, each is the item's whole text, with only the regions before the measured one."""
    regions: list[str]
    """They are in the order of the prompt."""


Designed = tuple[MeasuredOption | MeasuredRegion, Pairing, dict[str, Filled]]


def patch_design(settings: StudyFile, name: str, items: Mapping[str, Items], texts: pa.Table) -> PatchDesign:
    own = settings.interventions[name]
    try:
        if (region := own.measured_region) is None:
            measured, pairing, prompts = _for_option(settings, name, items, texts)
        else:
            measured, pairing, prompts = _for_region(settings, name, region, texts)
        return PatchDesign(measured, pairing, prompts, _regions(prompts, own))
    except ValueError as error:
        raise SemlakeError(f"In interventions.{name}, {error}.") from None


def _for_option(settings: StudyFile, name: str, items: Mapping[str, Items], texts: pa.Table) -> Designed:
    paradigm, option = settings.patched_option(name)
    cues = {cue[0]: cue for cue in items[paradigm].cues}
    asked = texts if len(cues) == len(texts) else texts.filter(pc.is_in(texts["item"], pa.array(list(cues))))
    pairing, rows = _paired(settings, name, asked)
    found = items[paradigm].trials([cues[each.item] for each in pairing.receivers], range(1))
    trials = {each.item: trial for each, trial in zip(pairing.receivers, found, strict=True)}
    template = settings.paradigms[paradigm].wordings[DEFAULT_CONDITION].prompt
    prompts = {item: _prompt(template, trial, rows[item]) for item, trial in trials.items()}
    if all(prompts[each.item].text == prompts[each.donor].text for each in pairing.receivers):
        raise ValueError(f"the two items of each pair have the same prompt in {paradigm}, and so the same states")
    return MeasuredOption(paradigm, option, trials), pairing, prompts


def _for_region(settings: StudyFile, name: str, region: str, texts: pa.Table) -> Designed:
    pairing, rows = _paired(settings, name, texts, _can_be_measured(texts, region))
    prompts, places = {}, {}
    for item in (each.item for each in pairing.receivers):
        regions = [Region(**each) for each in rows[item]["regions"]]
        n_before = [each.name for each in regions].index(region)
        prompts[item], places[item] = Filled(rows[item]["text"], apart_from_last(regions[:n_before])), regions[n_before]
    contexts = {item: prompts[item].text[: place.start] for item, place in places.items()}
    if all(contexts[each.item] == contexts[each.donor] for each in pairing.receivers):
        raise ValueError(
            f"the two items of each pair have the same text before the region {region!r}, and so the same states. "
            "Choose a factor that changes the words before it"
        )
    return MeasuredRegion(region, places), pairing, prompts


def _paired(
    settings: StudyFile, name: str, texts: pa.Table, is_measurable: np.ndarray | None = None
) -> tuple[Pairing, dict[str, dict[str, Any]]]:
    """Returns the pairs, and the rows of their items."""
    own = settings.interventions[name]
    how = own.factor or "", own.within or "", own.levels, own.matched, own.n_cues, settings.seed
    pairing = find_pairs(texts["item"], item_columns(texts), *how, is_measurable)
    chosen = texts.filter(pc.is_in(texts["item"], pa.array([each.item for each in pairing.receivers])))
    return pairing, {row["item"]: row for row in chosen.select(["item", "text", "regions"]).to_pylist()}


def _can_be_measured(texts: pa.Table, region: str) -> np.ndarray:
    """Says of each text whether it has words both in the region and before it."""
    every, owners = pc.list_flatten(texts["regions"]), pc.list_parent_indices(texts["regions"])
    names = pc.struct_field(every, "name")
    if not pc.any(is_own := pc.equal(names, region)).as_py():
        known = ", ".join(pc.unique(names)[:20].to_pylist()) or "none"
        raise ValueError(f"`measure` names the region {region!r}, and the texts have: {known}")
    rows, found = owners.filter(is_own).to_numpy(), np.zeros(len(texts), bool)
    if len(twice := rows[1:][np.diff(rows) == 0]):
        item = texts["item"][int(twice[0])].as_py()
        raise ValueError(f"the measured region {region!r} stands twice in the text of {item!r}, and must stand once")
    for row, text, own in zip(
        rows, texts["text"].take(rows).to_pylist(), every.filter(is_own).to_pylist(), strict=True
    ):
        found[row] = bool(text[: own["start"]].strip() and text[own["start"] : own["end"]].strip())
    if not found.any():
        raise ValueError(
            f"the measured region {region!r} is empty or comes first in every text. A patch changes the states of "
            "the words before it, so measure a later region"
        )
    return found


def _prompt(template: str, trial: Trial, row: Mapping[str, Any]) -> Filled:
    values, text = trial.values or {}, row["text"] or ""
    # A user's own column `text` wins over the text that was built, and has no regions.
    regions = row["regions"] or [] if values.get("text") == text.strip() else []
    n_stripped = len(text) - len(text.lstrip())
    of_text = [Region(each["name"], each["start"] - n_stripped, each["end"] - n_stripped) for each in regions]
    is_whole = [each[1:] for each in of_text] == [(0, len(text.strip()))]
    return prompt_with_regions(template, values, [] if is_whole else of_text)


def _regions(prompts: Mapping[str, Filled], own: InterventionSettings) -> list[str]:
    named = own.regions
    fullest_first = sorted(prompts.values(), key=lambda prompt: -len(prompt.regions))
    found = [*dict.fromkeys(region.name for prompt in fullest_first for region in prompt.regions), LAST]
    if unknown := [name for name in named if name not in found]:
        where = "the prompts" if own.measured_region is None else "before the measured region the texts"
        raise ValueError(f"`regions` names {unknown[0]!r}, and {where} have: {', '.join(found[:20])}")
    if not named and len(found) > MOST_REGIONS:
        raise ValueError(f"the prompts have {len(found):,} regions. Name at most {MOST_REGIONS:,} as `regions`")
    return [name for name in found if name in named or not named]
