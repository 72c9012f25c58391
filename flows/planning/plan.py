"""From a study file to the jobs that are left. Nothing here writes to the lake."""

from collections.abc import Iterator
from dataclasses import dataclass

from semlake.extract.digests import Content
from semlake.flows.jobs.base import Job, one_of_each
from semlake.flows.jobs.directions import Intervening
from semlake.flows.jobs.patches import Patching, PatchJob
from semlake.flows.jobs.readings import readings_jobs
from semlake.flows.jobs.references import shared_jobs
from semlake.flows.jobs.states import states_jobs
from semlake.flows.jobs.surprisal import SurprisalJob
from semlake.flows.jobs.sweeps import intervention_jobs
from semlake.flows.jobs.trials import trial_jobs
from semlake.flows.planning.description import description
from semlake.flows.planning.remaking import examined
from semlake.flows.study.resolved import Study, StudySource, Warn, resolve
from semlake.flows.study.settings.models import ModelSettings
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import TRIAL_KINDS
from semlake.lake.sealed import Document
from semlake.lake.store import Store


@dataclass(frozen=True)
class Plan:
    study: Study
    held: Contents
    """This is what the lake has, under the description that this study file gives it."""
    jobs: list[Job]
    """These are all of the study's jobs, done or not, in a fixed order."""

    @property
    def identity(self) -> Document:
        return self.held.description.identity

    def select(self, stage: str | None = None, model: str | None = None, share: tuple[int, int] = (0, 1)) -> list[Job]:
        """Returns what is left of one stage, model and share. Shares are dealt from the whole plan, done or not."""
        labels = {name: each.label for each in self.study.settings.models for name in (each.label, each.written_label)}
        if model is not None and model not in labels:
            raise SemlakeError(f"The study has no model labelled {model!r}. Its models: {', '.join(labels)}.")
        index, n_shares = share
        return [
            rest
            for number, job in enumerate((job for job in self.jobs if stage is None or job.is_for(stage)), start=1)
            if (number - index) % n_shares == 0 or job.is_for_every_share
            if model is None or not job.model or job.model.label == labels[model]
            for rest in job.remaining(self.held)
        ]


def make_plan(study_file: StudySource, store: Store, offline: Warn | None = None) -> Plan:
    study, held = resolve(study_file, store, offline)
    jobs = [*shared_jobs(study), *readings_jobs(study)]
    jobs += (job for model in study.settings.models for job in _jobs_of(study, model))
    identity = {setting: value for job in one_of_each(jobs) for setting, value in job.identity.items()}
    held = examined(held, {model.label: study.spec(model) for model in study.settings.models}, identity)
    held = held.described_as(description(study, jobs, held, {}, identity, find_upgrades(held, identity)))
    _refuse_fewer_runs(study, held)
    return Plan(study, held, jobs)


def _jobs_of(study: Study, model: ModelSettings) -> Iterator[Job]:
    trials, texts = list(trial_jobs(study, model)), study.settings.texts
    yield from (job for job in trials if not job.applied)
    if not model.runs_on.is_served:
        if texts and texts.surprisal and model.weights == "trained":
            yield from SurprisalJob.in_shards(study, model)
        yield from states_jobs(study, model)
    # An intervention's vectors come from the states, so all that applies one comes after those.
    for name, settings in study.settings.interventions.items():
        if model.is_among(settings.models) and settings.kind == "patch":
            yield from PatchJob.in_shards(Patching(study, model, name))
        elif model.is_among(settings.models):
            yield from intervention_jobs(Intervening(study, model, name))
    yield from (job for job in trials if job.applied)


def find_upgrades(held: Contents, identity: Document) -> dict[str, list[str]]:
    """Files that still match format 1's sampled digest are known by their whole one from then on."""
    found = {
        setting: [held.identity[setting], value]
        for setting, value in identity.items()
        if isinstance(value, Content) and held.identity.get(setting, value) != value
        if held.identity[setting] in value.earlier()
    }
    return held.description.upgrades | found


def _refuse_fewer_runs(study: Study, held: Contents) -> None:
    paradigms = study.settings.paradigms
    for shard in filter(held.is_named, held.every_stored(*TRIAL_KINDS)):
        name, n_done = shard.key["paradigm"], shard.notes.runs[1]
        if (paradigm := paradigms.get(name)) and n_done > paradigm.n_runs:
            raise SemlakeError(
                f"{name}.{paradigm.runs_setting} is {paradigm.n_runs}, and the study {study.name!r} already has "
                f"{n_done}. It can only grow. Put it back, or give the study a new name."
            )
