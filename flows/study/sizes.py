"""Refuses a study whose settings, each within its own limit, together ask for too much."""

from collections import Counter
from collections.abc import Mapping

from semlake.flows.study.paradigms.items import Items
from semlake.flows.study.patches import PatchDesign
from semlake.flows.study.settings.file import StudyFile
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import PATCH_ARMS

MOST_TRIALS, MOST_SHARDS, MOST_TRIALS_IN_A_SHARD = 2_000_000_000, 250_000, 20_000_000
# No sweep takes more layers by default, or fewer cues in a shard.
SWEPT_LAYERS, SWEPT_CUES_PER_SHARD = 8, 4
PATCHED_GROUPS_PER_SHARD, MOST_PATCHES_IN_A_SHARD = 8, 2_000_000


def check_size(
    settings: StudyFile,
    items: Mapping[str, Items],
    patches: Mapping[str, PatchDesign],
    cues_per_shard: int,
    n_items: int,
) -> None:
    """Works by arithmetic alone, since making the jobs is what would never end. `n_items` counts words or texts."""
    n_trained = sum(model.weights == "trained" for model in settings.models)
    trials, shards = Counter[str](), Counter[str]()
    for name, paradigm in settings.paradigms.items():
        own, n_runs = items[name], paradigm.n_runs
        n_models, n_conditions = len(set(paradigm.models)) or n_trained, 1 + len(paradigm.conditions)
        block = min(own.n_cues, cues_per_shard * own.cues_per_word)
        if (largest := block * own.per_run * min(n_runs, paradigm.runs_per_shard)) > MOST_TRIALS_IN_A_SHARD:
            raise SemlakeError(
                f"A shard of {name} would have {largest:,} trials, and the limit is {MOST_TRIALS_IN_A_SHARD:,}. "
                "Lower cues_per_shard."
            )
        cause = (
            f"{name} (models: {n_models:,}, conditions: {n_conditions:,}, {paradigm.runs_setting}: {n_runs:,}, "
            f"{own.name}: {own.n_cues * own.per_run:,})"
        )
        trials[cause] = n_models * n_conditions * own.n_cues * own.per_run * n_runs
        shards[cause] = n_models * n_conditions * -(-own.n_cues // block) * -(-n_runs // paradigm.runs_per_shard)
    for name, each in settings.interventions.items():
        n_models, n_layers = len(set(each.models)) or n_trained, len(each.layers) or SWEPT_LAYERS
        tried, n_cues = "cues", min(each.n_cues, n_items)
        if design := patches.get(name):
            tried, n_cues = "groups", len(groups := design.pairing.groups)
            changes = "items of a group by regions by arms"
            n_changes = max(map(len, groups.values())) * len(design.regions) * len(PATCH_ARMS)
            if (largest := min(n_cues, PATCHED_GROUPS_PER_SHARD) * n_changes * n_layers) > MOST_PATCHES_IN_A_SHARD:
                raise SemlakeError(
                    f"A shard of interventions.{name} would have {largest:,} patched prompts, and the limit is "
                    f"{MOST_PATCHES_IN_A_SHARD:,}. Name fewer `regions` or `layers`, or smaller groups as `within`."
                )
        elif each.kind == "swap":
            changes, n_changes = "positions by arms", len(each.positions) * len(each.arms)
        else:
            changes, n_changes = "strengths by permutations", len(each.strengths) * (1 + each.permutations)
        cause = (
            f"interventions.{name} (models: {n_models:,}, layers: {n_layers:,}, {tried}: {n_cues:,}, "
            f"{changes}: {n_changes:,})"
        )
        trials[cause] = n_models * n_layers * n_cues * n_changes
        shards[cause] = n_models * -(-n_cues // SWEPT_CUES_PER_SHARD)
    for unit, counts, limit, advice in (
        ("trials", trials, MOST_TRIALS, "Lower one of these."),
        ("shards", shards, MOST_SHARDS, "Lower one of these, or raise cues_per_shard."),
    ):
        if counts.total() > limit:
            raise SemlakeError(
                f"The study would have {counts.total():,} {unit}, and the limit is {limit:,}. "
                f"The largest part is {counts.most_common(1)[0][0]}. {advice}"
            )
