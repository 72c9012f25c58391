"""Jobs that collect a block of cues by a range of runs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from semlake.extract.backends.architecture import generates
from semlake.extract.backends.chat import check_chat_template
from semlake.extract.backends.journal import Journaled
from semlake.extract.backends.protocol import Backend, ModelSpec, Progress
from semlake.extract.backends.tokenizer import load_tokenizer, stop_tokens
from semlake.extract.paradigms.trials import shuffled
from semlake.flows.jobs.base import Inspected, Job, Shapes, check_spelling, origin
from semlake.flows.jobs.directions import Intervening
from semlake.flows.runtime import host
from semlake.flows.study.paradigms.base import Paradigm, Subject, Work
from semlake.flows.study.resolved import Study
from semlake.flows.study.settings.interventions import AppliedIntervention
from semlake.flows.study.settings.models import ModelSettings
from semlake.flows.tables.judge import judge
from semlake.flows.tables.reading import Reading
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import RETEST_RUN, rating_name
from semlake.lake.sealed import Document
from semlake.lake.upgrade import is_paid, journal_name

BYTES_PER_SCORE, BYTES_PER_TOKEN = 6, 4
LEAST_BYTES_PER_TOKEN = 2
"""Stands in for a hosted model's tokenizer. Even rare words seldom have shorter tokens."""
REPEATED_TRIALS = 200


@dataclass(frozen=True)
class TrialJob(Job):
    stage = "collect"
    most_stages: ClassVar[int | None] = None

    model: ModelSettings
    paradigm: Paradigm
    subject: Subject
    block: int
    work: Work
    intervening: Intervening | None = None

    @property
    def applied(self) -> AppliedIntervention | None:
        return self.paradigm.wordings[self.subject.series.condition].intervention

    @property
    def sized_subject(self) -> Subject:
        """The subject with the room that its answers need."""
        is_kept = {"model": self.model.written_label, "paradigm": self.part} in self.study.kept_token_limits
        if is_kept or not self.paradigm.stages(self.subject):
            return self.subject
        spec = None if self.backend_kind == "http" else self.study.spec(self.model)
        needed = self.paradigm.tokens_needed(self.subject, lambda texts: _count_tokens(spec, tuple(texts)))
        return replace(self.subject, tokens_needed=needed)

    @property
    def title(self) -> str:
        return super().title + (f" {self.subject.series.condition}" if self.applied else "")

    @property
    def kind(self) -> str:
        return self.work.kind

    @property
    def unit(self) -> str:
        return "cues" if self.kind == "log_probabilities" else "trials"

    @property
    def is_retest(self) -> bool:
        return self.work.runs.start == RETEST_RUN

    @property
    def row(self) -> Document:
        row, how = self.paradigm.row(self.subject.series.condition), self.applied
        return (
            row | {"intervention": how.name, "intervention_layer": how.layer, "intervention_strength": how.strength}
            if how
            else row
        )

    @property
    def provides(self) -> list[str]:
        is_property = (self.row["items"], self.row["answer_kind"]) == ("words", "number")
        return [rating_name(self.part, self.subject.series.condition)] * is_property

    @property
    def key(self) -> dict[str, str]:
        """Named by its first run alone, so that two shards which would overlap collide."""
        runs = "retest" if self.is_retest else f"run{self.work.runs.start:04}"
        return {**vars(self.subject.series), "shard": f"cues{self.block:04}-{runs}"}

    @property
    def size(self) -> int:
        per_run = self.paradigm.trials_per_run(self.subject) if self.unit == "trials" else 1
        return len(self.work.cues) * len(self.work.runs) * per_run

    @property
    def identity(self) -> Document:
        work = ["trials", "prompts", *["retries"] * self.paradigm.asks_again, *["retest"] * self.is_retest]
        return {
            **self.study.words_identity,
            **self.study.settings.identity("", *work),
            "cues_per_shard": self.study.cues_per_shard,
            **self.paradigm.identity(self.part, *work),
            **self.paradigm.subject_identity(self.subject),
            **self.study.model_identity(self.model, *work),
            **(self.intervening.identity() if self.intervening else {}),
            **origin(self.model.label, self.part, "collected"),
        }

    @property
    def spec(self) -> ModelSpec | None:
        return None if self.kind == "offers" else super().spec

    @property
    def backend_kind(self) -> str:
        return self.model.backend

    @property
    def row_in_plan(self) -> tuple[str, str]:
        return self.part + " (reliability)" * self.is_retest, self.unit

    @property
    def planned(self) -> dict[tuple[str | None, str, str | None], int]:
        key = (self.model.label, self.part + " retest" * self.is_retest, self.subject.series.condition)
        return {key: self.size} if self.unit == "trials" else {}

    @property
    def templates(self) -> dict[tuple[str, str, str], str]:
        condition = self.subject.series.condition
        templates = self.paradigm.templates(condition).items()
        return {(self.part, condition, role.removesuffix("_prompt")): template for role, template in templates}

    @property
    def floor_series(self) -> object | None:
        return (
            self.subject.series if self.kind == "attempts" and self.work.runs.start == 0 and not self.applied else None
        )

    @property
    def hosted_cost(self) -> dict[str, int]:
        if self.backend_kind != "http" or not (stages := self.paradigm.stages(self.sized_subject)):
            return {}
        prompt = (self.model.system_prompt or "") + self.paradigm.samples(self.subject)[""]
        return {
            "requests": self.size,
            "input tokens": round(self.size * len(prompt.encode()) / BYTES_PER_TOKEN),
            "output tokens": self.size * stages[0].decoding.max_new_tokens,
            "most requests": self.size * len(stages[: self.most_stages]),
        }

    def samples(self) -> dict[str, str]:
        title = f"{self.part}, {self.subject.series.condition}"
        return {title + more: prompt for more, prompt in self.paradigm.samples(self.subject).items()}

    def disk_bytes(self, shapes: Shapes) -> int:
        each = self.paradigm.bytes_per_trial if self.unit == "trials" else BYTES_PER_SCORE * len(self.study.words)
        return self.size * each

    def check(self, model: Inspected) -> Iterator[str]:
        if not generates(model.architecture.config):
            raise SemlakeError(f"{self.model.label} cannot generate text, and the study asks it to.")
        if self.paradigm.is_chat:
            way_out = 'Set style = "few_shot" for its paradigms.'
            check_chat_template(
                self.model.label, model.tokenizer, self.model.system_prompt, bool(self.model.thinking), way_out
            )
        stop_tokens(model.tokenizer, self.model.stop)
        if self.intervening and self.applied:
            self.intervening.stored_layer(self.applied.layer, model.architecture.config.num_hidden_layers)
            if not self.paradigm.is_chat:
                self.intervening.check_prompt(model, self.paradigm.wordings[self.subject.series.condition].prompt)
        yield from check_spelling(self.model.label, model.tokenizer, self.study.words)
        yield from self.paradigm.check(self.subject, model.tokenizer)

    def shortened(self, size: int) -> Job:
        n_cues = max(1, size * len(self.work.cues) // self.size)
        intervening = self.intervening and replace(self.intervening, is_rehearsal=True)
        return replace(self, work=self.work._replace(cues=self.work.cues[:n_cues]), intervening=intervening)

    def remaining(self, held: Contents) -> list[Job]:
        """The stretches of its runs that no shard covers."""
        series, runs = vars(self.subject.series).items(), self.work.runs
        paid = [each.shard for each in held.withheld if each.kind == self.kind and is_paid(each.shard)]
        found = [
            s
            for s in (*held.shards[self.kind], *paid)
            if s.notes.get("block") == self.block and series <= s.key.items()
        ]
        done = {run for shard in found for run in range(*shard.notes["runs"])}
        starts = [run for run in runs if run not in done and (run == runs.start or run - 1 in done)]
        stops = [run + 1 for run in runs if run not in done and (run + 1 == runs.stop or run + 1 in done)]
        return [replace(self, work=self.work._replace(runs=range(*ends))) for ends in zip(starts, stops, strict=True)]

    @property
    def reading(self) -> Reading:
        return Reading.of(self.study.settings.changeable())

    @property
    def judged_with(self) -> Document:
        """The settings that decide which of its answers are asked again, beyond those of its identity.

        They are not part of it, because answers that are all in may be read again under other values.
        """
        if self.study.settings.reask_on == "strict" or len(self.paradigm.stages(self.subject)) < 2:
            return {}
        of_free_words = {"non_answers": sorted(self.reading.non_answers)}
        return {"language": self.reading.language} | (of_free_words if self.row["answer_kind"] == "phrases" else {})

    def judge(self, attempts: pa.Table) -> np.ndarray:
        return judge(attempts, self.row, self.study.settings.reask_on, self.reading)

    def run(self, progress: Progress) -> None:
        subject, identity, store = self.sized_subject, self.identity, self.study.store
        if self.intervening and self.applied and self.spec:
            subject = replace(subject, intervene=self.intervening.applied(self.applied))
            identity |= self.intervening.stored_identity()
        journal = store.layout.paid_answers(self.study.name) / journal_name(self.kind, self.key, identity)

        def backend() -> Any:
            opened = host.backend(self.model.backend, self.study.spec(self.model), self.study.needs(self.model))
            return (
                Journaled(opened, journal, *self.study.served_as(self.model))
                if self.model.backend == "http"
                else opened
            )

        table = self.collect(subject, backend, progress)
        said = _said_by_server(table) if self.model.backend == "http" else {}
        if name := said.get("server_model"):
            # As part of the identity, it also keeps apart the shards of workers that met different models.
            identity |= {f"models.{self.model.label}.server_model": name}
        stages = self.paradigm.stages(subject)
        notes = {
            "raised_token_limit": None
            if stages == self.paradigm.stages(self.subject)
            else stages[0].decoding.max_new_tokens,
            "provider": said.get("provider"),
            "block": self.block,
            "runs": [self.work.runs.start, self.work.runs.stop],
            "trials": self.size,
            "is_retest": self.is_retest,
            "paradigm": self.row,
            "judged_with": self.judged_with,
            **(backend().how_it_ran if self.spec else {}),
        }
        store.write(self.kind, self.key, table, identity, notes | {"is_served": self.model.backend == "http"})
        journal.unlink(missing_ok=True)

    def collect(self, subject: Subject, backend: Callable[[], Backend], progress: Progress) -> pa.Table:
        return self.paradigm.collect(subject, self.work, backend, self.judge, progress)


@dataclass(frozen=True)
class RepeatJob(TrialJob):
    """Asks a sample of greedy trials a second time. Servers are not quite repeatable, and drift must exceed that."""

    most_stages = 1

    @property
    def size(self) -> int:
        return min(REPEATED_TRIALS, super().size)

    @property
    def row_in_plan(self) -> tuple[str, str]:
        return f"{self.part} (asked twice)", self.unit

    @property
    def planned(self) -> dict[tuple[str | None, str, str | None], int]:
        return {}

    def collect(self, subject: Subject, backend: Callable[[], Backend], progress: Progress) -> pa.Table:
        trials = _sample(self.paradigm.trials(subject, self.work.cues, self.work.runs), subject.seed)
        return self.paradigm.ask(subject, trials, backend(), self.judge, progress, self.most_stages)


def trial_jobs(study: Study, model: ModelSettings) -> Iterator[TrialJob]:
    for paradigm, subject in study.subjects(model):
        name, stages = subject.series.paradigm, paradigm.stages(subject)
        applied = paradigm.wordings[subject.series.condition].intervention
        intervening = Intervening(study, model, applied.name) if applied else None
        if model.date and stages and not stages[0].decoding.temperature:
            cues = _sample(next(paradigm.work(subject)).cues, subject.seed)
            yield RepeatJob(study, model, name, paradigm, subject, 0, Work("repeats", cues, range(1)), intervening)
        for work in paradigm.work(subject):
            size = study.cues_per_shard * paradigm.cues_per_word
            for block, start in enumerate(range(0, len(work.cues), size)):
                own = work._replace(cues=work.cues[start : start + size])
                yield TrialJob(study, model, name, paradigm, subject, block, own, intervening)


def _sample(items: Sequence[Any], seed: int) -> tuple[Any, ...]:
    return tuple(items[place] for place in sorted(shuffled(len(items), seed, "repeat")[:REPEATED_TRIALS]))


def _said_by_server(attempts: pa.Table) -> dict[str, str]:
    return {name: value for details in attempts["details"].to_pylist() for name, value in details or ()}


@lru_cache(maxsize=4)
def _count_tokens(spec: ModelSpec | None, texts: tuple[str, ...]) -> list[int]:
    if spec is None:
        return [-(-len(text.encode()) // LEAST_BYTES_PER_TOKEN) for text in texts]
    return [len(ids) for ids in load_tokenizer(spec)(list(texts), add_special_tokens=False)["input_ids"]]
