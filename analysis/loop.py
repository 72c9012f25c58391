"""Runs the steps whose results are out of date, with each layer read once for all of them."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from semlake.analysis import limits
from semlake.analysis.facts import Facts
from semlake.analysis.layers import States
from semlake.analysis.step import Step
from semlake.analysis.steps import STEPS, everything_read
from semlake.analysis.workspace import Bar, Workspace
from semlake.lake.contents import Contents
from semlake.lake.errors import BucketError, DamagedFileError, SemlakeError
from semlake.lake.manifest import Key, Part, outdated, publish, stage_tables, unwanted
from semlake.lake.schemas.raw import TRIAL_KINDS
from semlake.lake.sealed import digest
from semlake.lake.status import stamp


def analyze_study(study: Contents, bar: Bar, say: Callable[[str], None]) -> dict[str, str]:
    """Publishes the results of every step that works, and returns the cause of each other one's failure by its name.

    The study's tables must have been built from these same contents.
    """
    facts = Facts.of(study, study.description)
    limits.check_settings(facts)
    limits.check_memory(facts)
    if not any(study.every(*TRIAL_KINDS, "activations", "surprisals")):
        raise SemlakeError(f"The study {study.name!r} has neither trials nor states to analyse.")
    with study.store.scratch() as scratch:
        work = Workspace(study, facts, limits.spare_matrices(facts), scratch, bar, say)
        published, built = work.read("trials").parts, stamp(study.name, "tables", study.description, study.data)
        if outdated(published, {built.key: built.fingerprint}):
            raise SemlakeError(f"Another command has changed the study {study.name!r} meanwhile. Repeat this one.")
        watched = [
            path for each in everything_read() for path in each.outside_files(each.own_settings(facts.settings), work)
        ]
        common = {"study": study.name, "is_complete": all(part["is_complete"] for part in study.completeness)}
        kinds: dict[Key, type[Step]] = {("results", study.name, kind.__name__): kind for kind in STEPS}
        wanted = {key: digest([work.fingerprint(kind), common]) for key, kind in kinds.items()}
        if stale := sorted(outdated(published, wanted), key=list(kinds).index):
            _check_words(work)
        failed: dict[str, str] = {}
        steps, parts = {}, []
        for key in stale:
            with _guarded(key[-1], failed):
                steps[key] = kinds[key](work)
        _take_layers(work, list(steps.values()), failed)
        for key, step in steps.items():
            with _guarded(key[-1], failed):
                if key[-1] not in failed:
                    parts.append(Part(key, wanted[key], _finish(step, common, scratch / key[-1])))
        done = stamp(study.name, "results", study.description, study.data, watched, failed=failed)
        kept = [key for key in wanted if key[-1] not in failed]
        publish(study.store, [*parts, done], unwanted(study.name, ["results"], kept))
        if not failed:
            work.checkpoints.clear()
        return failed


@contextmanager
def _guarded(step: str, failed: dict[str, str]) -> Iterator[None]:
    try:
        yield
    except (OSError, MemoryError, DamagedFileError, BucketError, duckdb.IOException):
        raise
    except Exception as error:
        failed.setdefault(step, str(error) if isinstance(error, SemlakeError) else f"{type(error).__name__}: {error}")


def _take_layers(work: Workspace, steps: Sequence[Step], failed: dict[str, str]) -> None:
    takers: dict[States, list[Step]] = {}
    for states, step in itertools.product(work.states, steps):
        with _guarded(type(step).__name__, failed):
            if step.wants(states):
                takers.setdefault(states, []).append(step)
    if takers:
        with work.bar(
            "Analysing",
            sum(len({n for step in each for n in step.layers(states)}) for states, each in takers.items()),
            "layers",
        ) as advance:
            for states, wanting in takers.items():
                _take_layers_of(work, states, wanting, advance, failed)


def _take_layers_of(
    work: Workspace, states: States, steps: Sequence[Step], advance: Callable[[float], None], failed: dict[str, str]
) -> None:
    keys = {
        (step, number): [work.fingerprint(type(step)), states.key, number]
        for step in steps
        for number in step.layers(states)
    }
    saved = {each: found for each, key in keys.items() if (found := work.checkpoints.load(key))}
    left = sorted({number for _, number in keys.keys() - saved.keys()})
    advance(len({number for _, number in keys}) - len(left))

    def working() -> list[Step]:
        return [step for step in steps if type(step).__name__ not in failed]

    for step in working():
        if any((step, number) not in saved for number in step.layers(states)):
            with _guarded(type(step).__name__, failed):
                step.prepare(states)
    for layer in states.each_layer(left):
        for step in working():
            if (each := (step, layer.number)) in keys and each not in saved:
                with _guarded(type(step).__name__, failed):
                    earlier, step.rows = step.rows, []
                    carried = step.on_layer(layer)
                    saved[each], step.rows = [step.rows, carried], earlier
                    work.checkpoints.save(keys[each], saved[each])
        layer.release()
        advance(1)
    for step in working():
        step.rows += [(table, row) for number in step.layers(states) for table, row in saved[step, number][0]]
        if step.layers(states):
            with _guarded(type(step).__name__, failed):
                step.after_layers(states, {number: saved[step, number][1] for number in step.layers(states)})
    states.remembered.clear()


def _finish(step: Step, common: dict[str, object], folder: Path) -> dict[str, Path]:
    step.end()
    tables = {
        name: pa.Table.from_pylist([row | common for table, row in step.rows if table == name], schema)
        for name, schema in step.tables.items()
    }
    return stage_tables(folder, tables)


def _check_words(work: Workspace) -> None:
    """After `verify --repair` has set a study's description aside, it may not cover all the raw data."""
    seen = (
        work.read("trials")
        .sql("select distinct model, cue from trials where study = ? and cue is not null", [work.name])
        .fetchall()
    )
    seen += [(states.model, word) for states in work.read("word states") for word in states.stored.items]
    known = set(work.facts.words)
    if lost := [model for model, word in seen if word not in known]:
        raise SemlakeError(
            f"The lake has data of {lost[0]} that the description of {work.name!r} does not cover. "
            "Run a study file that names that model."
        )
