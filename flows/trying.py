"""Puts a few trials of a study to a model and keeps nothing, for working on a prompt."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from semlake.extract.backends.architecture import Architecture
from semlake.extract.backends.presentation import Presentation
from semlake.extract.backends.protocol import Backend, Decoding, Request, ignore_progress, plain_opening
from semlake.extract.backends.tokenizer import load_tokenizer
from semlake.extract.paradigms.asking import render
from semlake.extract.paradigms.trials import Trial
from semlake.flows.jobs.base import Inspected
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.runtime import host
from semlake.flows.study.paradigms.base import Work
from semlake.flows.study.resolved import Study, Warn, resolve
from semlake.flows.study.settings.file import load_study_file
from semlake.flows.tables.judge import readings
from semlake.lake.errors import SemlakeError
from semlake.lake.store import Store

FREE_TOKENS = 4
"""Beside the options' probabilities, the model writes so many tokens of its own."""


class Tried(NamedTuple):
    title: str
    prompt: str
    """This is all that the model gets, with its chat template and system prompt."""
    written: str
    options: dict[str, float]
    """Each has its probability as a whole answer. There are none if the answer is read as text."""
    counted: Sequence[str] = ()
    failure: str | None = None


def try_study(
    study_file: str, lake: str | None, n_items: int, model: str | None, paradigm: str | None, warn: Warn
) -> Iterator[Tried]:
    """Asks each paradigm's first items once, of the first model that takes part in it."""
    jobs = _first_jobs(_resolved(study_file, lake), n_items, model, paradigm, warn)
    tokenizers = {job.model.label: _checked_tokenizer(job, warn) for job in jobs}
    try:
        for job in jobs:
            yield from _try(job, tokenizers[job.model.label])
    finally:
        # Our own engine ends with the process, which is quicker.
        if not all(job.runs_on.is_own_engine for job in jobs):
            host.release()


def _resolved(study_file: str, lake: str | None) -> Study:
    """The lake is read only for texts or ratings that were imported."""
    settings = load_study_file(study_file)
    references = {each.reference for each in settings.own_paradigms.values() if each.reference}
    has_imported_texts = settings.texts and not (settings.texts.file or settings.texts.url or settings.texts.design)
    if has_imported_texts or references - {file.name for file in settings.ratings}:
        return resolve(study_file, Store(lake), None)[0]
    with tempfile.TemporaryDirectory() as nothing:
        return resolve(study_file, Store(nothing), None)[0]


def _first_jobs(study: Study, n_items: int, label: str | None, name: str | None, warn: Warn) -> list[TrialJob]:
    models, paradigms = study.settings.models, study.settings.paradigms
    if not paradigms:
        raise SemlakeError(f"The study {study.name!r} has no paradigm to try. `semlake plan` shows its texts.")
    if name and name not in paradigms:
        raise SemlakeError(f"The study has no paradigm {name!r}. Its paradigms: {', '.join(paradigms)}.")
    found: dict[tuple[str, str], TrialJob] = {}
    for model in (each for each in models if label in (None, each.label, each.written_label)):
        for paradigm, subject in study.subjects(model):
            series, work = subject.series, Work(paradigm.reader.shard_kind, subject.items.cues[:n_items], range(1))
            job = TrialJob(study, model, series.paradigm, paradigm, replace(subject, most_stages=1), 0, work)
            if name in (None, series.paradigm):
                found.setdefault((series.paradigm, series.condition), job)
    if not found:
        labels = ", ".join(each.label for each in models)
        raise SemlakeError(f"No model labelled {label!r} takes part in that. The study's models: {labels}.")
    for job in (job for job in found.values() if job.applied):
        warn(f"{job.title} is left out, since its intervention needs the states of a run.")
    return [job for job in found.values() if not job.applied]


def _checked_tokenizer(job: TrialJob, warn: Warn) -> Any:
    if job.runs_on.is_served:
        return None
    tokenizer = load_tokenizer(spec := job.study.spec(job.model))
    job.runs_on.check_files(spec)
    for warning in job.check(Inspected(Architecture.of(spec), tokenizer)):
        warn(warning)
    return tokenizer


def _try(job: TrialJob, tokenizer: Any) -> Iterator[Tried]:
    subject, paradigm, model = job.sized_subject, job.paradigm, job.model
    trials = [subject.items.trials([cue], job.work.runs)[0] for cue in job.work.cues]
    prompts = [render(subject.templates["prompt"], trial, paradigm.n_asked) for trial in trials]
    if tokenizer is None:
        shown = [plain_opening(model.system_prompt) + prompt for prompt in prompts]
    else:
        shown = Presentation(paradigm.is_chat, model.system_prompt, bool(model.thinking)).render(tokenizer, prompts)
    backend = host.backend(job.runs_on, job.study.spec(model), job.study.needs(model))
    table = paradigm.reader.collect(subject, trials, backend, job.judge, ignore_progress)
    titles = [f"{model.label}, {job.part}, {subject.series.condition}: {_name(trial)}" for trial in trials]
    if paradigm.stages(subject):
        read = readings(table, job.row, job.study.settings.count_with, job.reading, job.wording).to_pylist()
        for title, prompt, output, row in zip(titles, shown, table["output"].to_pylist(), read, strict=True):
            yield Tried(title, prompt, output, {}, row["words"] or (), row["failure"])
        return
    rows = zip(titles, shown, _rather_said(backend, prompts, paradigm.is_chat), table.to_pylist(), strict=True)
    for title, prompt, said, row in rows:
        yield Tried(title, prompt, said, dict(zip(row["options"], np.exp(row["log_probabilities"]), strict=True)))


def _rather_said(backend: Backend, prompts: Sequence[str], is_chat: bool) -> list[str]:
    # As with the options, a plain prompt's last spaces belong to what follows.
    requests = [Request(prompt if is_chat else prompt.rstrip(" "), 0) for prompt in prompts]
    return [answer.text for answer in backend.generate(requests, Decoding(is_chat, FREE_TOKENS))]


def _name(trial: Trial) -> str:
    return trial.item or trial.cue or ", ".join(trial.candidates or ())
