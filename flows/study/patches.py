"""What a patch is tried on: its pairs of items, their prompts and regions. It needs no model."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from semlake.extract.interventions.pairs import Pairing, find_pairs
from semlake.extract.interventions.regions import LAST, prompt_with_regions
from semlake.extract.paradigms.trials import Trial
from semlake.extract.stimuli.templates import Filled, Region
from semlake.flows.study.paradigms.items import Items
from semlake.flows.study.settings.file import StudyFile
from semlake.lake.errors import SemlakeError
from semlake.lake.items import item_columns
from semlake.lake.schemas.raw import DEFAULT_CONDITION

MOST_REGIONS = 1_000


class PatchDesign(NamedTuple):
    paradigm: str
    option: str
    pairing: Pairing
    trials: dict[str, Trial]
    prompts: dict[str, Filled]
    regions: list[str]
    """They are in the order of the prompt."""


def patch_design(settings: StudyFile, name: str, items: Mapping[str, Items], texts: pa.Table) -> PatchDesign:
    own, (paradigm, option) = settings.interventions[name], settings.patched_option(name)
    cues = {cue[0]: cue for cue in items[paradigm].cues}
    asked = texts if len(cues) == len(texts) else texts.filter(pc.is_in(texts["item"], pa.array(list(cues))))
    try:
        how = own.factor or "", own.within or "", own.levels, own.matched, own.n_cues, settings.seed
        pairing = find_pairs(asked["item"], item_columns(asked), *how)
        receivers = [each for group in pairing.groups.values() for each in group]
        chosen = asked.filter(pc.is_in(asked["item"], pa.array([each.item for each in receivers])))
        rows = {row["item"]: row for row in chosen.select(["item", "text", "regions"]).to_pylist()}
        found = items[paradigm].trials([cues[each.item] for each in receivers], range(1))
        trials = {each.item: trial for each, trial in zip(receivers, found, strict=True)}
        template = settings.paradigms[paradigm].wordings[DEFAULT_CONDITION].prompt
        prompts = {item: _prompt(template, trial, rows[item]) for item, trial in trials.items()}
        if all(prompts[each.item].text == prompts[each.donor].text for each in receivers):
            raise ValueError(f"the two items of each pair have the same prompt in {paradigm}, and so the same states")
        return PatchDesign(paradigm, option, pairing, trials, prompts, _regions(prompts, own.regions))
    except ValueError as error:
        raise SemlakeError(f"In interventions.{name}, {error}.") from None


def _prompt(template: str, trial: Trial, row: Mapping[str, Any]) -> Filled:
    values, text = trial.values or {}, row["text"] or ""
    # A user's own column `text` wins over the text that was built, and has no regions.
    regions = row["regions"] or [] if values.get("text") == text.strip() else []
    n_stripped = len(text) - len(text.lstrip())
    of_text = [Region(each["name"], each["start"] - n_stripped, each["end"] - n_stripped) for each in regions]
    is_whole = [each[1:] for each in of_text] == [(0, len(text.strip()))]
    return prompt_with_regions(template, values, [] if is_whole else of_text)


def _regions(prompts: Mapping[str, Filled], named: list[str]) -> list[str]:
    fullest_first = sorted(prompts.values(), key=lambda prompt: -len(prompt.regions))
    found = [*dict.fromkeys(region.name for prompt in fullest_first for region in prompt.regions), LAST]
    if unknown := [name for name in named if name not in found]:
        raise ValueError(f"`regions` names {unknown[0]!r}, and the prompts have: {', '.join(found[:20])}")
    if not named and len(found) > MOST_REGIONS:
        raise ValueError(f"the prompts have {len(found):,} regions. Name at most {MOST_REGIONS:,} as `regions`")
    return [name for name in found if name in named or not named]
