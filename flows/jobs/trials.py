"""Jobs that collect a block of cues by a range of runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

from semlake.extract.backends.protocol import Backend, Progress
from semlake.extract.paradigms.asking import ask
from semlake.extract.paradigms.forced_choice import ForcedChoice
from semlake.extract.paradigms.protocol import Paradigm
from semlake.extract.paradigms.scored_choice import ScoredChoice
from semlake.extract.paradigms.trials import Series, shuffled
from semlake.flows import host
from semlake.flows.jobs.base import Job, Shards, origin, prefixed
from semlake.flows.judge import judge
from semlake.flows.settings.models import ModelSettings
from semlake.flows.settings.paradigms import ForcedChoiceSettings
from semlake.flows.study import Study
from semlake.lake.schemas.raw import DEFAULT_CONDITION, RETEST_RUN
from semlake.lake.sealed import Document

RUNS_PER_SHARD = {"forced_choice": 8, "free_association": 128, "scored_choice": 32}
NOT_IDENTITY = {"runs", "shuffles", "conditions", "prompt", "corrective_prompt"}


@dataclass(frozen=True)
class TrialJob(Job):
    model: ModelSettings
    condition: str
    block: int
    cues: tuple[str, ...]
    runs: range

    kind = "attempts"
    unit = "trials"

    @cached_property
    def paradigm(self) -> Paradigm:
        return self.study.paradigm(self.part, self.condition, self.model)

    @property
    def series(self) -> Series:
        return Series(self.study.name, self.model.label, self.part, self.condition)

    @property
    def is_retest(self) -> bool:
        return self.runs.start == RETEST_RUN

    @property
    def key(self) -> dict[str, str]:
        """Named by its first run alone, so that two shards which would overlap collide."""
        runs = "retest" if self.is_retest else f"run{self.runs.start:04}"
        return {**vars(self.series), "shard": f"cues{self.block:04}-{runs}"}

    @property
    def size(self) -> int:
        return len(self.cues) * len(self.runs) * self.paradigm.trials_per_run

    @property
    def templates(self) -> dict[str, str]:
        if isinstance(self.paradigm, ForcedChoice):
            return {"prompt": self.paradigm.prompt, "corrective_prompt": self.paradigm.corrective_prompt}
        return {"prompt": self.study.settings.paradigms[self.part].wordings[self.condition].prompt}

    @property
    def identity(self) -> Document:
        settings, asks_again = self.study.settings, self.part == "forced_choice"
        wording = self.part if self.condition == DEFAULT_CONDITION else f"{self.part}.conditions.{self.condition}"
        left_out = NOT_IDENTITY if self.is_retest else NOT_IDENTITY | {"retest_cues"}
        retries = ["retry_temperature", "retry_top_p"] * asks_again
        return {
            **self.study.words_identity,
            "seed": settings.seed,
            "cues_per_shard": self.study.cues_per_shard,
            **({"reask_on": settings.reask_on} if asks_again else {}),
            **prefixed(self.part, settings.paradigms[self.part].model_dump(mode="json", exclude=left_out)),
            **prefixed(wording, self.templates),
            **self.study.model_identity(self.model, "backend", "system_prompt", "stop", *retries),
            **origin(self.model.label, self.part, "collected"),
        }

    @property
    def notes(self) -> Document:
        runs = [self.runs.start, self.runs.stop]
        return {"block": self.block, "runs": runs, "trials": self.size, "is_retest": self.is_retest}

    def remaining(self, shards: Shards) -> list[Job]:
        """The stretches of its runs that no shard covers."""
        series = vars(self.series).items()
        found = [s for s in shards[self.kind] if s.notes.get("block") == self.block and series <= s.key.items()]
        done = {run for shard in found for run in range(*shard.notes["runs"])}
        starts = [run for run in self.runs if run not in done and (run == self.runs.start or run - 1 in done)]
        stops = [run + 1 for run in self.runs if run not in done and (run + 1 == self.runs.stop or run + 1 in done)]
        return [replace(self, runs=range(start, stop)) for start, stop in zip(starts, stops, strict=True)]

    def backend(self) -> Backend:
        return host.backend(self.model.backend, self.study.spec(self.model), self.study.needs(self.model))

    def run(self, progress: Progress) -> None:
        settings, trials = self.study.settings, self.paradigm.plan(self.cues, self.runs)
        is_compliant = partial(judge, reading=settings.reask_on)
        attempts = ask(self.paradigm, self.series, trials, self.backend(), is_compliant, settings.seed, progress)
        self.study.store.write(self.kind, self.key, attempts, self.identity, self.notes)


@dataclass(frozen=True)
class OfferJob(TrialJob):
    """Scored choice's candidate lists. They need no model, so more shuffles cost nothing."""

    kind = "offers"

    def run(self, progress: Progress) -> None:
        offers = self.series.table(self.paradigm.plan(self.cues, self.runs), self.paradigm.n_asked)
        self.study.store.write(self.kind, self.key, offers, self.identity, self.notes)
        progress(self.size)


@dataclass(frozen=True)
class ScoreJob(TrialJob):
    kind = "log_probabilities"
    unit = "cues"

    @property
    def size(self) -> int:
        return len(self.cues)

    def run(self, progress: Progress) -> None:
        assert isinstance(self.paradigm, ScoredChoice)
        scores = self.paradigm.log_probabilities(self.series, self.cues, self.backend(), progress)
        self.study.store.write(self.kind, self.key, scores, self.identity, self.notes)


def trial_jobs(study: Study, model: ModelSettings) -> Iterator[TrialJob]:
    for name, settings in study.settings.paradigms.items():
        step, n_runs = RUNS_PER_SHARD[name], settings.n_runs
        ranges = [range(start, min(start + step, n_runs)) for start in range(0, n_runs, step)]
        for condition in settings.wordings:
            if name == "scored_choice":
                yield from _by_block(ScoreJob, study, model, name, condition, study.words, [range(1)])
            kind = OfferJob if name == "scored_choice" else TrialJob
            yield from _by_block(kind, study, model, name, condition, study.words, ranges)
            if isinstance(settings, ForcedChoiceSettings) and n_runs == 1:
                drawn = shuffled(len(study.words), study.settings.seed, "retest")[: settings.retest_cues]
                cues = tuple(study.words[index] for index in sorted(drawn))
                yield from _by_block(kind, study, model, name, condition, cues, [range(RETEST_RUN, 0)])


def _by_block(
    kind: type[TrialJob],
    study: Study,
    model: ModelSettings,
    name: str,
    condition: str,
    cues: tuple[str, ...],
    ranges: list[range],
) -> Iterator[TrialJob]:
    for runs in ranges:
        for block, start in enumerate(range(0, len(cues), study.cues_per_shard)):
            yield kind(study, model, name, condition, block, cues[start : start + study.cues_per_shard], runs)
