"""A study's description in the lake: its words, models, prompts, plan and analysis settings."""

from collections import Counter
from collections.abc import Callable

from semlake.flows.design_tables import amounts_done
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.planning import Plan
from semlake.flows.settings.study import REFERENCE_KINDS, AnalysisFile
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.sealed import Document


def blank_description(name: str) -> Document:
    lists: Document = {"vocabulary": [], "imported_words": [], "prompts": [], "plan": []}
    return {"name": name, **lists, "models": {}, "revisions": {}, **AnalysisFile().changeable()}


def describe(plan: Plan, facts: dict[str, Document]) -> None:
    """Records the study file in the lake. What it no longer names stays, if the lake has data of it."""
    study, settings = plan.study, plan.study.settings
    done = amounts_done(plan.shards)
    with_data = {model for model, _, _ in done}
    revisions = {
        f"models.{model.label}": {
            "id": model.id,
            "revision": model.revision,
            "commit": study.commits[model.label],
        }
        for model in settings.models
    }
    if settings.bert:
        revisions["bert"] = {
            "id": settings.bert.id,
            "revision": settings.bert.revision,
            "commit": study.bert_commit,
        }

    def change(before: Document | None) -> Document:
        before = before or blank_description(study.name)
        models = {label: model for label, model in before["models"].items() if label in with_data}
        for model in settings.models:
            models[model.label] = {
                **before["models"].get(model.label, {}),
                **facts.get(model.label, {}),
                **model.model_dump(include={"id", "family", "step", "backend"}),
                "dtype": None if model.backend == "http" else model.dtype,
                "commit": study.commits[model.label],
            }
        run = {(part, condition) for _, part, condition in done}
        return {
            **before,
            **settings.changeable(),
            "vocabulary": study.vocabulary or before["vocabulary"],
            "vocabulary_source": settings.vocabulary and settings.vocabulary.model_dump(mode="json", exclude={"file"}),
            "models": dict(sorted(models.items())),
            "revisions": before["revisions"] | revisions,
            "prompts": _merged(
                before["prompts"],
                _prompts(plan),
                ("paradigm", "condition", "role"),
                lambda key: key[:2] in run,
            ),
            "plan": _merged(before["plan"], _planned(plan), ("model", "part", "condition"), lambda key: key in done),
        }

    study.store.update_study(study.name, change)


def _planned(plan: Plan) -> list[Document]:
    amounts: Counter[tuple[str | None, str, str | None]] = Counter()
    for job in plan.jobs:
        if isinstance(job, TrialJob) and job.unit == "trials":
            amounts[job.model.label, job.part + " retest" * job.is_retest, job.condition] += job.size
        elif job.kind == ACTIVATIONS and job.model:
            amounts[job.model.label, job.part, None] = job.size
        elif job.kind in REFERENCE_KINDS:
            amounts[None, job.part, None] = 1
    return [dict(zip(("model", "part", "condition", "planned"), (*key, n), strict=True)) for key, n in amounts.items()]


def _prompts(plan: Plan) -> list[Document]:
    return [
        {
            "paradigm": job.part,
            "condition": job.condition,
            "role": role.removesuffix("_prompt"),
            "template": template,
        }
        for job in plan.jobs
        if isinstance(job, TrialJob) and job.block == 0
        for role, template in job.templates.items()
    ]


def _merged(
    old: list[Document], new: list[Document], names: tuple[str, ...], is_kept: Callable[[tuple], bool]
) -> list[Document]:
    rows = {key: row for row in old if is_kept(key := tuple(row[name] for name in names))}
    rows |= {tuple(row[name] for name in names): row for row in new}
    return [rows[key] for key in sorted(rows, key=str)]
