"""The stages that need no model: the analysis and the report. Each builds on what is current."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from semlake.analysis import limits
from semlake.analysis.facts import Facts
from semlake.analysis.loop import analyze_study
from semlake.analysis.steps import STEPS, result_schemas
from semlake.flows.jobs.remaking import examined, withheld_notes
from semlake.flows.methods import write_methods
from semlake.flows.runtime.progress import bar, say
from semlake.flows.study.leftovers import leftovers
from semlake.flows.study.settings.file import load_analysis_file
from semlake.flows.tables.build import build
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.manifest import Key, publish, published_parts
from semlake.lake.runs import recorded_run
from semlake.lake.sealed import Document, checksum
from semlake.lake.sql import Snapshot
from semlake.lake.status import FAILED, failed_steps, stamp, why_stale
from semlake.lake.store import Store

MOST_SHORT_ANSWERS = 0.2


@dataclass(frozen=True)
class Outcome:
    study: str
    """Its name in the lake."""
    headlines: list[str]
    """The findings, as sentences."""
    report: Path
    """The HTML file. For a lake in a bucket, a local copy of it."""
    summary: list[dict[str, str]] = field(default_factory=list)
    """The rows of the small table that the report opens with."""


def is_current(store: Store, name: str, stage: str) -> bool:
    return not why_stale(store, published_parts(store), name, stage)


def analyze(store: Store, name: str, config: Path | None = None) -> None:
    """The command. The settings of `config` stay with the study, until another file replaces them."""
    stored, changes = Contents.load(store, name), load_analysis_file(config) if config else {}
    held = examined(stored)
    changes |= {"upgrade": held.description["upgrade"]} if held is not stored else {}
    for sentence in leftovers(held) + withheld_notes(held):
        say(sentence)
    if changes.items() <= stored.description.items() and is_current(store, name, "results"):
        say("The results are up to date.")
        return
    facts = Facts.of(held, held.description | changes)
    limits.check_settings(facts)
    limits.check_memory(facts)
    with recorded_run(store, name, "analyze"):
        store.update_study(name, lambda description: (description or held.description) | changes)
        held = Contents.load(store, name)
        build(store, [held])
        if failed := analyze_study(held, bar, say):
            raise SemlakeError(" ".join([*failure_notes(failed), "The other results are in the lake."]))


def failure_notes(failed: Mapping[str, str]) -> list[str]:
    """Returns a sentence for each failed step, which names the tables that lack its rows."""
    tables = {step.__name__: ", ".join(step.tables) for step in STEPS}
    return [
        f"The step {name} of the analysis failed, so its rows are missing from {tables[name]}. "
        f"The cause: {cause.rstrip('.')}."
        for name, cause in failed.items()
    ]


def current_report(store: Store, name: str) -> Outcome | None:
    parts = published_parts(store)
    return None if why_stale(store, parts, name, "results") else _written_report(store, parts, name)


def _written_report(store: Store, parts: Mapping[Key, Document], name: str) -> Outcome | None:
    if why_stale(store, parts, name, "report"):
        return None
    notes = parts["stamp", name, "report"]["notes"]
    folder = store.whole_report(name, notes["files"])
    return Outcome(name, notes["headlines"], folder / "report.html", notes["summary"]) if folder else None


def report(store: Store, name: str) -> Outcome:
    held, tables = Contents.load(store, name), Snapshot(store, result_schemas)
    if (reason := why_stale(store, tables.parts, name, "results")) and not reason.startswith(FAILED):
        raise SemlakeError(f"The results of {name!r} are out of date: {reason}. Run `semlake analyze` first.")
    if outcome := _written_report(store, tables.parts, name):
        return outcome
    from semlake.analysis.report.render import render_report

    query = "select model, n_short, n_items from text_audit where study = ? and n_short > ? * n_items order by all"
    short = [
        f"Warning: {n_short} of the {n_items} answers of {model} ended early, so a probe has little to read. An "
        'instruction-tuned model needs style = "chat" under [texts]; otherwise, lower `generated_tokens`.'
        for model, n_short, n_items in tables.sql(query, [name, MOST_SHORT_ANSWERS]).fetchall()
    ]
    failed = failed_steps(tables.parts, name)
    short = failure_notes(failed) + short
    rendered = render_report(
        tables.sql,
        name,
        compare_with=held.description["compare_with"],
        notes=short + leftovers(held) + withheld_notes(held),
        methods=write_methods(held),
    )
    folder, headlines = store.write_report(name, rendered.files), rendered.headlines + short
    files = {file: checksum(folder / file) for file in rendered.files}
    watched = [Path(path) for path in tables.parts["stamp", name, "results"]["notes"]["watched"]]
    notes = {"headlines": headlines, "summary": rendered.summary, "files": files, "failed": failed}
    publish(store, [stamp(name, "report", held.description, held.data, watched, **notes)])
    return Outcome(name, headlines, folder / "report.html", rendered.summary)
