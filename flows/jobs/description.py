"""A study's description in the lake: its file, words, models, prompts, plan and analysis settings."""

from collections import Counter

from semlake.flows.jobs.planning import Plan
from semlake.flows.study.settings.file import AnalysisFile
from semlake.lake.contents import Contents
from semlake.lake.identity import recorded_identity, refuse_changes
from semlake.lake.layout import FORMAT
from semlake.lake.removal import series_of
from semlake.lake.sealed import Document


def blank_description(name: str) -> Document:
    lists: Document = {"vocabulary": [], "prompts": [], "plan": []}
    return {"name": name, "format": FORMAT, **lists, "models": {}, "revisions": {}, **AnalysisFile().changeable()}


def describe(plan: Plan, facts: dict[str, Document]) -> None:
    """Records the study file in the lake, and with it the settings that every new shard must have."""
    store, name = plan.study.store, plan.study.name

    def change(before: Document | None) -> Document:
        # Another command may have committed shards since the plan was made.
        held = Contents.load(store, name, must_exist=False).as_stored
        refuse_changes(name, recorded_identity(name, held.every(), plan.upgrades), plan.identity)
        return description(plan, held, facts)

    store.update_study(name, change)


def description(plan: Plan, held: Contents, facts: dict[str, Document]) -> Document:
    """What the file no longer names stays described, if the lake has data of it."""
    held = held.as_stored
    study, settings, before = plan.study, plan.study.settings, held.description or blank_description(held.name)
    series = [series_of(shard.key) for shard in held.every()]
    models = {label: model for label, model in before["models"].items() if any(s.get("model") == label for s in series)}
    for model in settings.models:
        models[model.label] = {
            **before["models"].get(model.label, {}),
            **facts.get(model.label, {}),
            **model.model_dump(include={"id", "adapter", "family", "step", "backend"}),
            "dtype": None if model.backend == "http" else model.dtype,
            "commit": study.spec(model).commit,
            **({"twin_of": trained.label} if (trained := settings.twin_of(model)) else {}),
            **({"written_label": model.written_label, "date": model.date} if model.date else {}),
        }
    prompts = {(row["paradigm"], row["condition"], row["role"]): row["template"] for row in before["prompts"]}
    planned = {
        key: row["planned"]
        for row in before["plan"]
        if held.amounts_done[key := (row["model"], row["part"], row["condition"])]
    }
    amounts: Counter[tuple[str | None, str, str | None]] = Counter()
    for job in plan.jobs:
        amounts.update(job.planned)
        prompts |= job.templates
    named = [dict(each) for each in dict.fromkeys(tuple(series_of(job.key).items()) for job in plan.jobs) if each]
    # A model's earlier dates are no leftovers.
    watched = {model.written_label for model in settings.models if model.date}
    earlier = {label for label, model in models.items() if model.get("written_label") in watched} - {
        m.label for m in settings.models
    }
    named += [each for each in before.get("named", []) if each.get("model") in earlier]
    conditions = {(each.get("paradigm"), each.get("condition")) for each in (*series, *named)}
    source = settings.vocabulary and settings.vocabulary.recorded()
    return {
        **before,
        **settings.changeable(),
        **({"vocabulary": study.vocabulary, "vocabulary_source": source} if source else {}),
        "file": study.file,
        "identity": plan.identity,
        "upgrades": plan.upgrades,
        **({"upgrade": verdict} if (verdict := plan.held.description.get("upgrade")) else {}),
        "named": named,
        "models": dict(sorted(models.items())),
        "revisions": before["revisions"] | study.revisions,
        "prompts": _rows(
            ("paradigm", "condition", "role", "template"), {k: v for k, v in prompts.items() if k[:2] in conditions}
        ),
        "plan": _rows(("model", "part", "condition", "planned"), planned | amounts),
    }


def _rows(columns: tuple[str, ...], values: dict) -> list[Document]:
    return [dict(zip(columns, (*key, values[key]), strict=True)) for key in sorted(values, key=str)]
