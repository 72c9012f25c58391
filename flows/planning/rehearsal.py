"""What `semlake check` does: a little of each job, on a lake that is thrown away."""

import itertools
import resource
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from semlake.extract.backends.architecture import Architecture
from semlake.extract.backends.protocol import ModelSpec, ignore_progress
from semlake.flows.jobs.base import Job
from semlake.flows.jobs.sweeps import SweepJob
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.planning.plan import Plan
from semlake.flows.runtime import host
from semlake.lake.records import Description
from semlake.lake.sealed import Document

SECONDS_FOR_A_MODEL = 45
LARGEST_SAMPLES = {"trials": 128, "cues": 4, "words": 64, "texts": 16, "prompts": 16}
"""Larger ones would tell no more on a CPU. A GPU needs `GPU_FACTOR` times as much to fill its batches."""
GPU_FACTOR = 64
TOKENS = {"trials": 15, "lists": 30, "words": 3, "sentences": 20, "texts": 100, "prompts": 50}
"""The model reads and writes about so many for each, beside the beginning that a batch's prompts share."""
FEWEST_TRIALS = 16
"""With fewer, the time would be mostly that of their shared beginning, and of reading the weights at each step."""


class Rehearsal(NamedTuple):
    model: Document
    """It says how the model loaded, and how it did in the self-check."""
    parts: list[Document]
    """They give the rate of each kind of work, and the time for what is left of it."""


def rehearse(plan: Plan) -> Iterator[Rehearsal]:
    """Rehearses each model that semlake runs itself."""
    local = [job for job in plan.jobs if job.spec and job.runs_on.is_own_engine]
    try:
        for spec, jobs in itertools.groupby(local, lambda job: job.spec):
            assert spec
            yield _rehearse_model(plan, spec, list(jobs))
    finally:
        host.release()


def _rehearse_model(plan: Plan, spec: ModelSpec, jobs: Sequence[Job]) -> Rehearsal:
    import torch

    with host.local_model(spec) as backend, tempfile.TemporaryDirectory() as folder:
        model, parts = backend.model, []
        study = replace(plan.study, lake=folder)
        study.store.update_study(study.name, lambda _: Description(study.name))
        if sentences := plan.held.shards["sentences"]:
            study.store.write("sentences", sentences[0].key, sentences[0].read(), {})
        gpus = [device for device in model.devices if device.type == "cuda"]
        for gpu in gpus:
            torch.cuda.reset_peak_memory_stats(gpu)
        kinds = {key: list(alike) for key, alike in itertools.groupby(jobs, lambda job: (job.title, job.unit))}
        tokens_a_second = _flops(model.device, spec.dtype) / (2 * Architecture.of(spec).n_parameters)
        for (title, unit), alike in kinds.items():
            rate = None
            if alike[0].part != "averaged" or sentences:
                n_tokens = tokens_a_second * SECONDS_FOR_A_MODEL / len(kinds)
                sample = _sample(replace(alike[0], study=study), n_tokens, on_cpu=model.device.type == "cpu")
                start = time.perf_counter() - model.paths.seconds_checking
                sample.run(ignore_progress)
                rate = sample.size / (time.perf_counter() - model.paths.seconds_checking - start)
            to_do = sum(rest.size for job in alike for rest in job.remaining(plan.held))
            parts.append(
                {"work": title, "unit": unit, "per second": rate, "to do": to_do, "seconds": rate and to_do / rate}
            )
        in_process = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        facts = {
            **backend.how_it_ran,
            "name": jobs[0].model.label if jobs[0].model else jobs[0].part,
            "dtype": spec.dtype,
            "differences": model.paths.differences,
            "peak_bytes": max(map(torch.cuda.max_memory_allocated, gpus), default=in_process),
        }
    return Rehearsal(facts, parts)


def _flops(device: Any, dtype: str) -> float:
    """Returns the device's best rate in a few products of matrices, which take most of a model's time."""
    import torch

    size, seconds = 512 if device.type == "cpu" else 4096, []
    matrix = torch.ones(size, size, dtype=getattr(torch, dtype), device=device)
    for _ in range(4):
        start = time.perf_counter()
        torch.nn.functional.linear(matrix, matrix)[0, 0].item()
        seconds.append(time.perf_counter() - start)
    return 2 * size**3 / min(seconds)


def _sample(job: Job, n_tokens: float, *, on_cpu: bool) -> Job:
    """Returns as much of the job as takes about so many tokens."""
    size = min(int(n_tokens / _tokens_each(job)), LARGEST_SAMPLES[job.unit] * (1 if on_cpu else GPU_FACTOR))
    size = max(size, FEWEST_TRIALS if job.unit == "trials" else 1)
    sample = _shortened(job, size)
    if isinstance(sample, TrialJob) and job.unit == "trials" and sample.size > size:
        # Even one cue has too many trials, so it gets fewer runs, and then fewer words to choose from.
        runs = sample.work.runs[: max(1, len(sample.work.runs) * size // sample.size)]
        sample = replace(sample, work=sample.work._replace(runs=runs))
        if sample.size > size:
            items = sample.subject.items
            others = [word for word in items.words if word not in sample.work.cues]
            words = (*sample.work.cues, *others[: len(others) * size // sample.size])
            sample = replace(sample, subject=replace(sample.subject, items=replace(items, words=words)))
    return sample


def _shortened(job: Job, size: int) -> Job:
    if not isinstance(job, TrialJob | SweepJob):
        items = job.study.items and job.study.items[:size]
        return replace(job, study=replace(job.study, vocabulary=job.study.vocabulary[:size], items=items))
    cues = job.work.cues if isinstance(job, TrialJob) else job.cues
    cues = cues[: max(1, size * len(cues) // job.size)]
    if isinstance(job, SweepJob):
        return replace(job, cues=cues, intervening=replace(job.intervening, is_rehearsal=True))
    intervening = job.intervening and replace(job.intervening, is_rehearsal=True)
    return replace(job, work=job.work._replace(cues=cues), intervening=intervening)


def _tokens_each(job: Job) -> int:
    if job.unit == "cues":
        return len(job.study.words)
    if job.part == "averaged" and job.study.settings.sentences:
        return TOKENS["sentences"] * job.study.settings.sentences.per_word
    offers_lists = isinstance(job, TrialJob) and job.subject.items.per_run > 1
    return TOKENS["lists" if offers_lists else job.unit]
