"""Puts trials to a back end, and asks again where the judge is not satisfied."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from semlake.extract.backends.protocol import Backend, Change, Choice, Decoding, Progress, Request, ignore_progress
from semlake.extract.paradigms.trials import CANDIDATE_SLOTS, Series, Trial, attempt_seed
from semlake.extract.stimuli.templates import fill, fill_row
from semlake.lake.schemas.raw import ATTEMPTS, DEFAULT_CONDITION

Judge = Callable[[pa.Table], np.ndarray]
"""A judge says whether each row of an `ATTEMPTS` table is compliant."""
Intervene = Callable[[str | None], Change]
"""This gives the change for a trial with this cue, before it is known where the cue stands."""


@dataclass(frozen=True)
class Stage:
    """A stage is one way of asking. A trial goes through its paradigm's stages until an answer is compliant."""

    name: str
    template: str
    decoding: Decoding
    is_constrained: bool = False


def render(template: str, trial: Trial, n_asked: int, latest_answer: str = "") -> str:
    if trial.values is not None:
        return fill_row(template, {"answer": latest_answer.strip(), **trial.values}).text
    slots = {
        "cue": trial.cue,
        "candidates": ", ".join(trial.candidates or ()),
        **dict(zip(trial.slots, trial.candidates or (), strict=False)),
    }
    return fill(template, **slots, n=n_asked, answer=latest_answer.strip())


def prompt_of(template: str, items: str, row: Mapping[str, Any], latest_answer: str = "") -> str:
    """Fills a template again from a stored trial, as it was filled when the trial was asked."""
    trial = Trial(row["cue"], row["run"], row["candidate_group"], row["candidates"], CANDIDATE_SLOTS.get(items, ()))
    if row.get("item") is not None:
        trial = trial._replace(values=dict(row["slot_values"]))
    return render(template, trial, row["n_asked"], latest_answer)


def cue_spans(template: str, trial: Trial, n_asked: int, latest_answer: str = "") -> tuple[tuple[int, int], ...]:
    """Returns where the rendered prompt's slots {cue} were filled, and no other mention of the word."""
    parts = template.split("{cue}")[:-1] if trial.cue else []
    ends = itertools.accumulate(len(render(part + "{cue}", trial, n_asked, latest_answer)) for part in parts)
    return tuple((end - len(trial.cue or ""), end) for end in ends)


def change_for(
    intervene: Intervene | None, template: str, trial: Trial, n_asked: int, latest_answer: str = ""
) -> Change | None:
    return intervene and replace(intervene(trial.cue), spans=cue_spans(template, trial, n_asked, latest_answer))


def answer_lead(stage: Stage) -> str:
    """Returns what a well-formed answer has before its first word."""
    return "output: " if stage.decoding.chat else " "


def ask(
    stages: Sequence[Stage],
    n_asked: int,
    series: Series,
    trials: Sequence[Trial],
    backend: Backend,
    judge: Judge,
    study_seed: int,
    progress: Progress = ignore_progress,
    intervene: Intervene | None = None,
) -> pa.Table:
    """Returns every attempt of `trials`. Each stage takes all that are still open as one batch."""
    table, latest, attempts = series.table(trials, n_asked), [""] * len(trials), []
    n_stages = len(stages)
    for number, stage in enumerate(stages, start=1):
        # Under an intervention a trial draws as it does without, so that its answer differs by the intervention alone.
        ids = (
            replace(series, condition=DEFAULT_CONDITION).trial_ids(trials)
            if intervene
            else table["trial_id"].to_pylist()
        )
        seeds = [attempt_seed(study_seed, trial_id, number) for trial_id in ids]
        requests = [
            Request(
                render(stage.template, trial, n_asked, answer),
                seed,
                Choice(trial.candidates or (), n_asked, answer_lead(stage)) if stage.is_constrained else None,
                change_for(intervene, stage.template, trial, n_asked, answer),
            )
            for trial, answer, seed in zip(trials, latest, seeds, strict=True)
        ]
        answers = backend.generate(requests, stage.decoding, lambda count: progress(count / n_stages))
        columns = {
            **dict(zip(table.column_names, table.columns, strict=True)),
            "attempt": [number] * len(table),
            "stage": [stage.name] * len(table),
            "output": [answer.text for answer in answers],
            "parsed": [None] * len(table),
            "n_tokens": [answer.n_tokens for answer in answers],
            "finish_reason": [answer.finish_reason for answer in answers],
            "seed": seeds,
            "slot_values": [trial.values for trial in trials],
            "participant": [None] * len(table),
            "details": [
                answer.served if answer.thoughts is None else {"thoughts": answer.thoughts} for answer in answers
            ],
        }
        attempts.append(pa.table(columns, schema=ATTEMPTS))
        still_open = np.flatnonzero(~judge(attempts[-1])).tolist() if number < n_stages else []
        # Each stage is an equal part of a trial's progress, and a settled trial skips the rest.
        progress((len(trials) - len(still_open)) * (n_stages - number) / n_stages)
        if not still_open:
            break
        table, trials = table.take(still_open), [trials[row] for row in still_open]
        latest = [answers[row].text for row in still_open]
    return pa.concat_tables(attempts)
