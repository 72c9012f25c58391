"""Jobs that collect a block of cues by a range of runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from semlake.extract.backends.architecture import generates
from semlake.extract.backends.chat import MESSAGE, check_chat_template
from semlake.extract.backends.journal import Journaled
from semlake.extract.backends.kinds import BackendKind
from semlake.extract.backends.presentation import Presentation
from semlake.extract.backends.protocol import ModelSpec, Progress
from semlake.extract.backends.tokenizer import load_tokenizer, stop_tokens
from semlake.extract.paradigms.trials import shuffled
from semlake.flows.jobs.base import Inspected, Job, check_spelling, origin
from semlake.flows.jobs.directions import Intervening
from semlake.flows.runtime import host
from semlake.flows.study.paradigms.base import Paradigm, Work
from semlake.flows.study.paradigms.reading import CountTokens, Subject
from semlake.flows.study.resolved import Study
from semlake.flows.study.settings.interventions import AppliedIntervention
from semlake.flows.study.settings.models import ModelSettings
from semlake.flows.tables.judge import judge
from semlake.flows.tables.reading import Reading
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.records import RETEST, PlanPart
from semlake.lake.removal import series_of
from semlake.lake.schemas.raw import RETEST_RUN
from semlake.lake.sealed import Document
from semlake.lake.upgrade import journal_name

LEAST_BYTES_PER_TOKEN = 2
"""It stands in for a hosted model's tokenizer. Even rare words seldom have shorter tokens."""
REPEATED_TRIALS = 200
"""So many greedy trials of a watched model are asked twice. Servers do not quite repeat, and drift must exceed that."""


@dataclass(frozen=True)
class TrialJob(Job):
    stage = "collect"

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
        """This is the subject with the room that its answers need."""
        is_kept = {"model": self.model.written_label, "paradigm": self.part} in self.study.kept_token_limits
        if is_kept or not self.paradigm.stages(self.subject):
            return self.subject
        spec = None if self.runs_on.is_served else self.study.spec(self.model)
        needed = self.paradigm.reader.tokens_needed(self.subject, _token_counter(spec))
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
    def key(self) -> dict[str, str]:
        """A shard is named by its first run alone, so that two shards which would overlap collide."""
        runs = "retest" if self.is_retest else f"run{self.work.runs.start:04}"
        return {**vars(self.subject.series), "shard": f"cues{self.block:04}-{runs}"}

    @property
    def size(self) -> int:
        per_run = self.subject.items.per_run if self.unit == "trials" else 1
        size = len(self.work.cues) * len(self.work.runs) * per_run
        return min(size, REPEATED_TRIALS) if self.kind == "repeats" else size

    @property
    def identity(self) -> Document:
        work = ["trials", "prompts", *["retries"] * self.paradigm.asks_again, *["retest"] * self.is_retest]
        return {
            **(self.study.words_identity if self.subject.items.is_of_words else self.study.texts_identity),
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
    def runs_on(self) -> BackendKind:
        return self.model.runs_on

    @property
    def plan_part(self) -> PlanPart:
        return PlanPart(self.model.label, self.part + RETEST * self.is_retest, self.subject.series.condition)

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
        yield from check_spelling(self.model.label, model.tokenizer, self.subject.items.answer_words)
        yield from self.paradigm.check(self.subject, model.tokenizer)

    def remaining(self, held: Contents) -> list[Job]:
        """Returns the stretches of its runs that no shard covers."""
        runs, covered = self.work.runs, [range(*shard.notes.runs) for shard in held.of_block(self.kind, self.key)]
        done = {run for each in covered for run in range(max(each.start, runs.start), min(each.stop, runs.stop))}
        starts = [run for run in runs if run not in done and (run == runs.start or run - 1 in done)]
        stops = [run + 1 for run in runs if run not in done and (run + 1 == runs.stop or run + 1 in done)]
        return [replace(self, work=self.work._replace(runs=range(*ends))) for ends in zip(starts, stops, strict=True)]

    @property
    def reading(self) -> Reading:
        return Reading.of(self.study.settings)

    @property
    def judged_with(self) -> Document:
        """These settings decide which of its answers are asked again, beyond those of its identity.

        They are not part of it, because answers that are all in may be read again under other values.
        """
        if self.study.settings.reask_on == "strict" or len(self.paradigm.stages(self.subject)) < 2:
            return {}
        of_free_words = {"non_answers": sorted(self.reading.non_answers)}
        rules = {"language": self.reading.language, "skip_repairs": list(self.reading.skip_repairs)}
        return rules | (of_free_words if self.row["answer_kind"] == "phrases" else {})

    @property
    def wording(self) -> str:
        """The judge tells an echo of the prompt by these templates."""
        return "\n".join(self.subject.templates.values())

    def judge(self, attempts: pa.Table) -> np.ndarray:
        return judge(attempts, self.row, self.study.settings.reask_on, self.reading, self.wording)

    def run(self, progress: Progress) -> None:
        subject, identity, store = self.sized_subject, self.identity, self.study.store
        if self.intervening and self.applied and self.spec:
            subject = replace(subject, intervene=self.intervening.applied(self.applied))
            identity |= self.intervening.stored_identity()
        journal = self._journal(identity)

        def backend() -> Any:
            opened = host.backend(self.runs_on, self.study.spec(self.model), self.study.needs(self.model))
            return Journaled(opened, journal, *self.study.served_as(self.model)) if self.runs_on.is_served else opened

        try:
            if self.kind == "repeats":
                trials = _sample(subject.items.trials(self.work.cues, self.work.runs), subject.seed)
                table = self.paradigm.reader.collect(subject, trials, backend(), self.judge, progress)
            else:
                table = self.paradigm.collect(subject, self.work, backend, self.judge, progress)
        finally:
            if journal.exists() and store.removals.has_taken(self.study.name, series_of(self.key)):
                journal.unlink(missing_ok=True)
        said = _said_by_server(table) if self.runs_on.is_served else {}
        if name := said.get("server_model"):
            # As part of the identity, it also keeps apart the shards of workers that met different models.
            identity |= {f"models.{self.model.label}.server_model": name}
        stages = self.paradigm.stages(subject)
        store.write(
            self.kind,
            self.key,
            table,
            identity,
            trials=self.size,
            paradigm=self.row | self._around_prompts(),
            block=self.block,
            runs=[self.work.runs.start, self.work.runs.stop],
            is_retest=self.is_retest,
            raised_token_limit=None
            if stages == self.paradigm.stages(self.subject)
            else stages[0].decoding.max_new_tokens,
            judged_with=self.judged_with,
            is_served=self.runs_on.is_served,
            provider=said.get("provider"),
            **(backend().how_it_ran if self.spec else {}),
        )
        journal.unlink(missing_ok=True)

    def _around_prompts(self) -> Document:
        """Returns what stands around each prompt, so that a trial can be shown in full without the tokenizer."""
        model, is_chat = self.model, self.paradigm.is_chat
        if is_chat and self.runs_on.is_served:
            return {}
        shown = Presentation(is_chat, model.system_prompt, bool(model.thinking))
        before, _, after = _framed(shown, self.study.spec(model) if is_chat else None).partition(MESSAGE)
        return {"before_prompt": before, "after_prompt": after}

    def _journal(self, identity: Document) -> Path:
        """Returns the file of its paid answers. Each removal of them changes the name, so that none ever returns.

        A removal cannot reach such a file on another machine, nor tell whose an earlier release's is.
        """
        store, study, series = self.study.store, self.study.name, series_of(self.key)
        name, n_removals = journal_name(self.kind, self.key, identity), store.removals.count(study, series)
        folder, earlier = store.layout.paid_answers(study, series), store.layout.paid_answers(study) / name
        paths = [earlier, *(folder / f"{name}-{number}" for number in range(n_removals + 1))]
        if not n_removals and earlier.exists():
            return earlier
        for path in paths[:-1]:
            path.unlink(missing_ok=True)
        return paths[-1]


def trial_jobs(study: Study, model: ModelSettings) -> Iterator[TrialJob]:
    for paradigm, subject in study.subjects(model):
        name, stages = subject.series.paradigm, paradigm.stages(subject)
        applied = paradigm.wordings[subject.series.condition].intervention
        intervening = Intervening(study, model, applied.name) if applied else None
        if model.date and stages and not stages[0].decoding.temperature:
            work = Work("repeats", _sample(subject.items.cues, subject.seed), range(1))
            yield TrialJob(study, model, name, paradigm, replace(subject, most_stages=1), 0, work, intervening)
        for work in paradigm.work(subject):
            size = study.cues_per_shard * subject.items.cues_per_word
            for block, start in enumerate(range(0, len(work.cues), size)):
                own = work._replace(cues=work.cues[start : start + size])
                yield TrialJob(study, model, name, paradigm, subject, block, own, intervening)


def _sample(items: Sequence[Any], seed: int) -> tuple[Any, ...]:
    return tuple(items[place] for place in sorted(shuffled(len(items), seed, "repeat")[:REPEATED_TRIALS]))


def _said_by_server(attempts: pa.Table) -> dict[str, str]:
    return {name: value for details in attempts["details"].to_pylist() for name, value in details or ()}


@lru_cache(maxsize=4)
def _framed(shown: Presentation, spec: ModelSpec | None) -> str:
    return shown.render(spec and load_tokenizer(spec), [MESSAGE])[0]


@lru_cache(maxsize=4)
def _token_counter(spec: ModelSpec | None) -> CountTokens:
    """Returns the same function for the same model, so that its counts are remembered from shard to shard."""
    if spec is None:
        return lambda texts: [-(-len(text.encode()) // LEAST_BYTES_PER_TOKEN) for text in texts]
    return lambda texts: list(map(len, load_tokenizer(spec)(texts, add_special_tokens=False)["input_ids"]))
