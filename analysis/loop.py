"""Computes the parts of the results that are out of date, with each layer read once for all of them."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import methodcaller
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from semlake.analysis import limits
from semlake.analysis.facts import Facts
from semlake.analysis.layers import Layer, States
from semlake.analysis.scopes import Scope
from semlake.analysis.step import Curve, Step
from semlake.analysis.steps import STEPS, everything_read
from semlake.analysis.workspace import Bar, Workspace
from semlake.lake.contents import Contents
from semlake.lake.errors import BucketError, DamagedFileError, RemovedError, SemlakeError
from semlake.lake.manifest import Key, Part, outdated, publish, stage_tables, unwanted
from semlake.lake.schemas.raw import TRIAL_KINDS
from semlake.lake.sealed import Document
from semlake.lake.status import stamp, unless_overtaken


def analyze_study(study: Contents, bar: Bar, say: Callable[[str], None]) -> dict[str, str]:
    """Publishes the results of every step that works, and returns the cause of each other one's failure by its name.

    The study's tables must have been built from these same contents.
    """
    facts = Facts.of(study)
    limits.check_settings(facts)
    limits.check_memory(facts)
    if not any(study.every(*TRIAL_KINDS, "activations", "surprisals", "patched_scores")):
        raise SemlakeError(f"The study {study.name!r} has neither trials nor states to analyse.")
    with study.store.scratch(study.name) as scratch:
        work = Workspace(study, facts, limits.spare_matrices(facts), scratch, bar, say)
        steps: dict[Key, Step] = {
            ("results", study.name, kind.__name__, *scope.key): kind(work.within(scope))
            for kind in STEPS
            for scope in kind.scopes(work)
        }
        wanted = {key: step.work.fingerprint(type(step)) for key, step in steps.items()}
        stale = outdated(published := work.tables.parts, wanted)
        built = stamp(study.name, "tables", study.description, study.data)
        kept = {key: wanted[key] for key in wanted.keys() - stale} | {built.key: built.fingerprint}
        check = unless_overtaken(study.store, "results", [study.description], kept)
        check(published)
        files = [
            path for each in everything_read() for path in each.outside_files(each.own_settings(facts.settings), work)
        ]
        _run(work, [step for key, step in steps.items() if key in stale])

        parts, notes = [], {"is_complete": all(part["is_complete"] for part in study.completeness)}
        for number, (key, step) in enumerate(steps.items()):
            # A part whose numbers still hold is only marked anew when the plan becomes complete, or incomplete.
            if not step.failure and (key in stale or published[key]["notes"] != notes):
                tables = step.finished if key in stale else _read(study, published[key])
                marked = _filled(tables, {"study": study.name, **notes})
                parts.append(Part(key, wanted[key], stage_tables(scratch / str(number), marked), notes=notes))
        failed = {type(step).__name__: step.failure for step in steps.values() if step.failure}
        done = stamp(study.name, "results", study.description, study.data, files, failed=failed)
        working = {key for key, step in steps.items() if not step.failure}
        publish(study.store, [*parts, done], unwanted(study.name, ["results"], working), check)
    if not failed:
        work.checkpoints.clear()
    return failed


def _run(work: Workspace, steps: Sequence[Step]) -> None:
    _check_words(work.within(Scope((), frozenset().union(*(step.work.scope.models for step in steps)))))
    takers: dict[States, dict[Step, Sequence[int]]] = {states: {} for states in work.states}

    def start(step: Step) -> None:
        step.start()
        for states in (
            step.read("states") if "states" in step.reads and type(step).on_layer is not Step.on_layer else ()
        ):
            if (step.crosses_models or step.covers(states.model)) and step.wants(states) and step.layers(states):
                step.read_all()
                takers[states][step] = step.layers(states)

    _each(steps, start)
    if n_layers := sum(len({*itertools.chain(*layers.values())}) for layers in takers.values()):
        with work.bar("Analysing", n_layers, "layers") as advance:
            for subject, own in itertools.groupby(work.states, lambda states: states.subject):
                for states in own:
                    _take_layers(work, states, takers[states], advance)
                    states.remembered.clear()
                subject.remembered.clear()
    _each(steps, methodcaller("finish"))


def _take_layers(
    work: Workspace, states: States, layers: Mapping[Step, Sequence[int]], advance: Callable[[float], None]
) -> None:
    keys = {
        (step, number): [step.work.fingerprint(type(step)), step.work.scope.key, states.key, number]
        for step, numbers in layers.items()
        for number in numbers
    }
    saved = {each: found for each, key in keys.items() if (found := work.checkpoints.load(key))}

    def take(step: Step) -> None:
        earlier, step.rows = step.rows, []
        points = list(step.on_layer(layer) or ())
        for row in (row for _, row in step.rows if row.get("reason") and states.is_of_words):
            row["reason"] = layer.cosines.why_empty or row["reason"]
        saved[step, layer.number], step.rows = [step.rows, points], earlier
        work.checkpoints.save(keys[step, layer.number], saved[step, layer.number])

    def join(step: Step) -> None:
        curves: dict[Any, Curve] = defaultdict(dict)
        for number in layers[step]:
            rows, points = saved[step, number]
            step.rows += rows
            for columns, value in points:
                curves[tuple(columns.items())][number] = value
        for columns, curve in curves.items():
            step.on_curve(states, states.key | dict(columns), curve)

    left = [each for each in keys if each not in saved]
    _each(dict.fromkeys(step for step, _ in left), methodcaller("prepare", states))
    for number in sorted({number for _, number in keys}):
        layer = Layer(states, number)
        _each([step for step, wanted in left if wanted == number], take)
        layer.release()
        advance(1)
    _each(layers, join)


def _each(steps: Iterable[Step], action: Callable[[Step], None]) -> None:
    """A step's error ends only that step. Trouble with the lake or the disk, and an interrupt, end them all."""
    for step in (step for step in steps if not step.failure):
        try:
            action(step)
        except (OSError, DamagedFileError, BucketError, RemovedError, duckdb.IOException):
            raise
        except MemoryError:
            step.failure = "The machine ran out of memory. With max_words under [analysis], fewer words are analysed"
        except Exception as error:
            if str(error) == "Query interrupted":  # which is all that DuckDB leaves of Ctrl-C
                raise KeyboardInterrupt from None
            step.failure = str(error) if isinstance(error, SemlakeError) else f"{type(error).__name__}: {error}"


def _read(study: Contents, part: Document) -> dict[str, pa.Table]:
    store = study.store
    paths = {
        name: store.storage.checked(store.root / each["path"], each["sha256"]) for name, each in part["files"].items()
    }
    return {name: pq.ParquetFile(path).read() for name, path in paths.items()}


def _filled(tables: Mapping[str, pa.Table], values: Document) -> dict[str, pa.Table]:
    return {
        name: pa.table(
            [pa.repeat(values[each], len(table)) if each in values else table[each] for each in table.column_names],
            schema=table.schema,
        )
        for name, table in tables.items()
    }


def _check_words(work: Workspace) -> None:
    """After `verify --repair` has set a study's description aside, it may not cover all the raw data."""
    seen = work.read("trials").sql("select distinct model, cue from trials where cue is not null").fetchall()
    seen += [
        (states.model, word) for states in work.read("states") if states.is_of_words for word in states.stored.items
    ]
    known = set(work.facts.words)
    if lost := [model for model, word in seen if word not in known]:
        raise SemlakeError(
            f"The lake has data of {lost[0]} that the study's description does not cover. "
            "Run a study file that names that model."
        )
