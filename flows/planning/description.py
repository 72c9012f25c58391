"""What the lake is to say of a study: its file, words, models, prompts, plan and analysis settings."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

from semlake.flows.jobs.base import Job, one_of_each
from semlake.flows.jobs.sweeps import SweepJob
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.study.resolved import Study
from semlake.flows.study.settings.file import AnalysisFile
from semlake.lake.contents import Contents
from semlake.lake.identity import recorded_identity, refuse_changes
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.records import Description, Model, PlanPart, Verdict
from semlake.lake.schemas.raw import REFERENCE_KINDS
from semlake.lake.sealed import Document


def blank_description(name: str) -> Description:
    return Description(name, **AnalysisFile().changeable())


def description(
    study: Study,
    jobs: Sequence[Job],
    held: Contents,
    facts: Mapping[str, Document],
    identity: Document,
    upgrades: Document,
) -> Description:
    """What the file no longer names stays described, if the lake has data of it. `facts` are the configs', by label."""
    refuse_changes(study.name, recorded_identity(study.name, held.every_stored(), upgrades), identity)
    before, settings, kinds = held.description, study.settings, one_of_each(jobs)
    stored = {shard.part for shard in held.every_stored()}
    done = held.described_as(replace(before, named=None, upgrade=Verdict())).amounts_done
    planned: Counter[PlanPart] = Counter()
    for job in jobs:
        planned[job.plan_part] += _amount(job)
    conditions = {part[1:] for part in stored}
    prompts = {(row["paradigm"], row["condition"], row["role"]): row["template"] for row in before.prompts}
    prompts = {key: template for key, template in prompts.items() if key[:2] in conditions}
    for job in (job for job in kinds if isinstance(job, TrialJob)):
        for role, template in job.subject.templates.items():
            prompts[job.part, job.subject.series.condition, role.removesuffix("_prompt")] = template
    labels = {part.model for part in stored}
    models = {label: model for label, model in before.models.items() if label in labels}
    made = {(job.kind, job.plan_part) for job in kinds}
    return replace(
        before,
        **settings.changeable(),
        before_config=None,
        file=study.file,
        vocabulary=study.vocabulary if settings.vocabulary else before.vocabulary,
        vocabulary_source=settings.vocabulary.recorded() if settings.vocabulary else before.vocabulary_source,
        models=models | _models(study, before, facts),
        revisions=before.revisions | study.revisions,
        prompts=[
            dict(zip(("paradigm", "condition", "role", "template"), (*key, prompts[key]), strict=True))
            for key in sorted(prompts, key=str)
        ],
        plan={part: size for part, size in before.plan.items() if done[part]} | dict(+planned),
        named=frozenset(map(_named, kinds)),
        identity=identity,
        upgrades=upgrades,
        # What the study file now makes in the place of a lost import is counted by its plan.
        lost=[each for each in before.lost if (each["kind"], PlanPart.of(each)) not in made],
    )


def _named(job: Job) -> PlanPart:
    return job.plan_part.as_named._replace(model=job.model.written_label if job.model else None)


def _amount(job: Job) -> int:
    """Returns what the job adds to the table `completeness`, which leaves out work that only serves other jobs."""
    if isinstance(job, SweepJob):
        return len(job.cues)
    if job.kind in REFERENCE_KINDS:
        return 1
    return job.size if job.kind in ("attempts", "option_scores", "offers", ACTIVATIONS, "surprisals") else 0


def _models(study: Study, before: Description, facts: Mapping[str, Document]) -> dict[str, Model]:
    return {
        model.label: replace(
            before.models.get(model.label) or Model(model.family),
            **facts.get(model.label, {}),
            **model.model_dump(include={"id", "adapter", "family", "step", "backend"}),
            commit=study.spec(model).commit,
            is_served=model.runs_on.is_served,
            dtype=None if model.runs_on.is_served else model.dtype,
            twin_of=trained.label if (trained := study.settings.twin_of(model)) else None,
            written_label=model.date and model.written_label,
            date=model.date,
        )
        for model in study.settings.models
    }
