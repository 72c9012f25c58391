"""What `semlake plan` says: the size of a study, its prompts, and where answers may not fit."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from semlake.extract.backends import hub
from semlake.extract.backends.tokenizer import load_tokenizer
from semlake.extract.paradigms.asking import answer_lead, render
from semlake.extract.paradigms.forced_choice import ForcedChoice
from semlake.extract.states.contexts import framed
from semlake.flows.jobs.states import WordStatesJob
from semlake.flows.jobs.texts import TextStatesJob
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.planning import Plan
from semlake.flows.preflight import disk_bytes
from semlake.lake.errors import SemlakeError


@dataclass
class Estimate:
    plan: Plan
    warnings: list[str]
    shapes: dict[str, tuple[int, int]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        study = self.plan.study
        for model in study.settings.models:
            if model.backend == "http":
                continue
            if study.commits[model.label]:
                config = hub.load_config(study.spec(model))
                self.shapes[model.label] = config.num_hidden_layers, config.hidden_size
                tokenizer = load_tokenizer(study.spec(model))
                self.warnings += [
                    text for job in self._first_trial_jobs(model.label) for text in _limit_warnings(job, tokenizer)
                ]
            elif model.shape:
                self.shapes[model.label] = model.shape
            else:
                raise SemlakeError(next(text for text in self.warnings if model.id in text))

    def table(self) -> pa.Table:
        rows: dict[tuple[str, str], dict[str, int]] = defaultdict(lambda: defaultdict(int))
        for job in self.plan.jobs:
            is_retest = isinstance(job, TrialJob) and job.is_retest
            row = rows[job.part + " (reliability)" * is_retest, "answers" if job.kind == "encodings" else job.unit]
            left = job.remaining(self.plan.shards)
            row["planned"] += job.size
            row["done"] += job.size - sum(rest.size for rest in left)
            row["to do"] += sum(rest.size for rest in left)
            row["bytes"] += disk_bytes(job, self.shapes)
            row["bytes to do"] += sum(disk_bytes(rest, self.shapes) for rest in left)
        return pa.Table.from_pylist([{"part": part, "unit": unit, **row} for (part, unit), row in rows.items()])

    def prompts(self) -> dict[str, str]:
        study, found = self.plan.study, {}
        for job in self._first_trial_jobs(study.settings.models[0].label):
            [trial, *_] = job.paradigm.plan(job.cues[:1], range(1))
            found[f"{job.part}, {job.condition}"] = job.paradigm.first_prompt(trial)
            if isinstance(job.paradigm, ForcedChoice) and job.paradigm.greedy_retries + job.paradigm.sampled_retries:
                again = render(job.paradigm.corrective_prompt, trial, job.paradigm.n_asked, "(its latest answer)")
                found[f"{job.part}, {job.condition}, asked again"] = again
        for other in self.plan.jobs:
            if isinstance(other, WordStatesJob) and other.part != "averaged":
                found[other.part] = framed(other.frame, study.words[:1])[0][0].text
            elif isinstance(other, TextStatesJob):
                found[other.part] = other.rows[0]["text"] + other.ending(other.rows[0])
        return found

    def _first_trial_jobs(self, label: str) -> list[TrialJob]:
        jobs = (job for job in self.plan.jobs if isinstance(job, TrialJob) and job.model.label == label)
        return [job for job in jobs if job.block == 0 and job.runs.start == 0]


def _limit_warnings(job: TrialJob, tokenizer: Any) -> Iterator[str]:
    """From well-formed answers made of the study's own words, each with its end token."""
    if not job.paradigm.stages:
        return
    stage, words, n_asked = job.paradigm.stages[0], job.study.words, job.paradigm.n_asked
    answers = [
        answer_lead(stage) + ", ".join(words[(start + 7 * place) % len(words)] for place in range(n_asked))
        for start in range(len(words))
    ]
    lengths = [len(ids) + 1 for ids in tokenizer(answers, add_special_tokens=False)["input_ids"]]
    if n_cut := sum(length > stage.decoding.max_new_tokens for length in lengths):
        yield (
            f"{job.part}.max_new_tokens = {stage.decoding.max_new_tokens} would cut about "
            f"{n_cut / len(lengths):.1%} of {job.model.label}'s well-formed answers. "
            f"The longest needs {max(lengths)} tokens."
        )
