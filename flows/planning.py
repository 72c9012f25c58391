"""From a study file to the jobs that are left. Nothing here writes to the lake."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from semlake.extract.backends.hub import resolve_commit
from semlake.flows.environment import quiet_libraries
from semlake.flows.identity import recorded_identity, refuse_changes
from semlake.flows.jobs.base import Job, Shards
from semlake.flows.jobs.references import shared_jobs
from semlake.flows.jobs.states import WordStatesJob
from semlake.flows.jobs.texts import text_jobs
from semlake.flows.jobs.trials import TrialJob, trial_jobs
from semlake.flows.settings.models import ModelSettings
from semlake.flows.settings.sources import VocabularySettings
from semlake.flows.settings.study import StudyFile, load_study_file
from semlake.flows.sources import DownloadError, load_texts, load_vocabulary
from semlake.flows.study import Study
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import TEXT_STRATEGIES
from semlake.lake.sealed import Document
from semlake.lake.store import Store

Warn = Callable[[str], None]


@dataclass(frozen=True)
class Plan:
    study: Study
    jobs: list[Job]
    """All of the study's, done or not, in a fixed order."""
    shards: Shards

    def remaining(self, jobs: list[Job] | None = None) -> list[Job]:
        return [rest for job in (self.jobs if jobs is None else jobs) for rest in job.remaining(self.shards)]


def make_plan(study_file: str | os.PathLike[str], store: Store, offline: Warn | None = None) -> Plan:
    """With `offline`, what cannot be downloaded is reported to it and stood in for, to size the study."""
    quiet_libraries()
    settings = load_study_file(study_file)
    shards = store.study_shards(settings.name)
    recorded = recorded_identity(settings.name, shards)
    study = _resolve(settings, store, recorded, offline)
    jobs = list(shared_jobs(study))
    for model in settings.models:
        jobs += [*trial_jobs(study, model), *_states_jobs(study, model)]
    wanted: Document = {}
    for job in jobs:
        wanted |= job.identity
    refuse_changes(study.name, recorded, wanted)
    _refuse_fewer_runs(settings, shards)
    return Plan(study, jobs, shards)


def _resolve(settings: StudyFile, store: Store, recorded: Document, offline: Warn | None) -> Study:
    described = store.find_study(settings.name) or {}

    def commit(setting: str, model_id: str, revision: str | None) -> str | None:
        """Once resolved, a revision is read from the lake, so later runs need no network."""
        asked = described.get("revisions", {}).get(setting)
        known = recorded.get(f"{setting}.revision") or (asked and asked["commit"])
        is_same = not asked or [asked["id"], asked["revision"]] == [model_id, revision]
        if known and is_same and not Path(model_id).is_dir():
            return known
        try:
            return resolve_commit(model_id, revision)
        except SemlakeError as error:
            if offline is None:
                raise
            offline(str(error))
            return known

    items = settings.texts and load_texts(settings.texts)
    if settings.texts and items is None:
        items = store.read("items", study=settings.name)
        if not len(items):
            raise SemlakeError(
                f"The study {settings.name!r} has no texts. Name a `file` under [texts], or run `semlake import texts`."
            )
    return Study(
        settings,
        store.root,
        _vocabulary(settings.vocabulary, described, offline) if settings.vocabulary else [],
        items,
        {
            model.label: model.revision
            if model.backend == "http"
            else commit(f"models.{model.label}", model.id, model.revision)
            for model in settings.models
        },
        commit("bert", settings.bert.id, settings.bert.revision) if settings.bert else None,
    )


def _vocabulary(settings: VocabularySettings, described: Document, offline: Warn | None) -> list[Document]:
    if settings.url and described.get("vocabulary_source") == settings.model_dump(mode="json", exclude={"file"}):
        return described["vocabulary"]
    try:
        vocabulary = load_vocabulary(settings)
    except DownloadError as error:
        if offline is None or not settings.size:
            raise
        offline(str(error))
        return [{"word": f"word{number}"} for number in range(1, settings.size + 1)]
    if lost := set(described.get("imported_words", ())) - {row["word"] for row in vocabulary}:
        raise SemlakeError(
            f"The study has imported data on {len(lost)} words that its vocabulary lacks, such as {min(lost)!r}."
        )
    return vocabulary


def _refuse_fewer_runs(settings: StudyFile, shards: Shards) -> None:
    for shard in (*shards["attempts"], *shards["offers"]):
        name, n_done = shard.key["paradigm"], shard.notes.get("runs", [0, 0])[1]
        if name in settings.paradigms and n_done > settings.paradigms[name].n_runs:
            setting = f"{name}.{'runs' if name == 'free_association' else 'shuffles'}"
            raise SemlakeError(
                f"{setting} is {settings.paradigms[name].n_runs}, and the study {settings.name!r} already has "
                f"{n_done}. It can only grow. Put it back, or give the study a new name."
            )


def select(plan: Plan, stage: str | None, model: str | None = None, share: tuple[int, int] = (0, 1)) -> list[Job]:
    """What is left of one stage, model and share. Shares are dealt from the whole plan, done or not."""
    labels = [settings.label for settings in plan.study.settings.models]
    if model is not None and model not in labels:
        raise SemlakeError(f"The study has no model labelled {model!r}. Its models: {', '.join(labels)}.")
    jobs = [job for job in plan.jobs if stage is None or isinstance(job, TrialJob) == (stage == "collect")]
    index, n_shares = share
    mine = [
        job
        for number, job in enumerate(jobs, start=1)
        # Every share needs the texts and the sentences.
        if (number - index) % n_shares == 0 or job.kind in ("items", "sentences")
    ]
    return plan.remaining([job for job in mine if model is None or not job.model or job.model.label == model])


def _states_jobs(study: Study, model: ModelSettings) -> Iterator[Job]:
    if model.backend == "http":
        return
    for strategy in dict.fromkeys(study.settings.states.strategies):
        if strategy in TEXT_STRATEGIES:
            yield from text_jobs(study, model, strategy)
        else:
            yield WordStatesJob(study, model, strategy)
