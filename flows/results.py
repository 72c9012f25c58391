"""The stages that need no model: the analysis and the report. Each builds on what is current."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from hashlib import sha256
from pathlib import Path

from semlake.analysis import limits
from semlake.analysis.facts import Facts
from semlake.analysis.loop import analyze_study
from semlake.analysis.steps import STEPS, result_schemas
from semlake.flows.planning.remaking import examined, say_what_is_left_out, withheld_notes
from semlake.flows.runtime.progress import bar, say
from semlake.flows.study.leftovers import leftovers
from semlake.flows.study.settings.file import AnalysisFile, load_analysis_file
from semlake.flows.tables.build import build
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.manifest import Key, publish, published_parts
from semlake.lake.records import Description, PlanPart
from semlake.lake.runs import mark_stale_report, recorded_run
from semlake.lake.sealed import Document
from semlake.lake.sql import Snapshot
from semlake.lake.status import FAILED, failed_steps, refuse_replaced, stamp, unless_overtaken, why_stale
from semlake.lake.store import Store

MOST_SHORT_ANSWERS = 0.2


@dataclass(frozen=True)
class Outcome:
    study: str
    """This is the study's name in the lake."""
    headlines: list[str]
    """These sentences give the findings."""
    report: Path
    """This is the HTML file, or for a lake in a bucket a local copy of it."""
    summary: list[dict[str, str]] = field(default_factory=list)
    """The report opens with a small table of these rows."""


def is_current(store: Store, name: str, stage: str) -> bool:
    return not why_stale(store, published_parts(store), name, stage)


def analyze(store: Store, name: str, config: Path | None = None) -> None:
    """Does `semlake analyze`. The settings of `config` stay with the study, until another file replaces them."""
    stored, changes = Contents.load(store, name), load_analysis_file(config) if config else {}
    held = examined(stored)
    say_what_is_left_out(held)
    verdict: Document = {} if held is stored else {"upgrade": held.description.upgrade}
    wanted = _configured(held.description, changes)
    if replace(wanted, before_config=None) == stored.description and is_current(store, name, "results"):
        say("The results are up to date.")
        return
    limits.check_settings(facts := Facts.of(held.described_as(wanted)))
    limits.check_memory(facts)
    with recorded_run(store, name, "analyze"):
        ours = _update(store, name, lambda then: _configured(replace(then, **verdict), changes))
        refuse_replaced(ours, (now := Contents.load(store, name)).description, "report")
        build(store, [now])
        failed = analyze_study(now, bar, say)
        if ours.before_config:
            _update(store, name, lambda then: replace(ours, before_config=None) if then == ours else then)
        if failed:
            raise SemlakeError(" ".join([*failure_notes(failed), "The other results are in the lake."]))


def _update(store: Store, name: str, change: Callable[[Description], Description]) -> Description:
    """`store.study` refuses a study that was removed meanwhile, so its description is not written again."""
    return store.update_study(name, lambda then: change(then or store.study(name)))


def _configured(description: Description, changes: Document) -> Description:
    """A file builds on the last analysis that ended, and not on one that was stopped or is still going."""
    changeable = (*AnalysisFile.model_fields, "boundary", "reading_settings")
    before = description.before_config or {each: getattr(description, each) for each in changeable}
    return replace(description, **before | changes, before_config=before) if changes else description


def failure_notes(failed: Mapping[str, str]) -> list[str]:
    """Steps that fail on one input have one cause, so they share their sentences."""
    steps = defaultdict(list)
    for step in (step for step in STEPS if step.__name__ in failed):
        steps[failed[step.__name__].rstrip(".")].append(step)
    return [
        f"The analysis failed in the step {' and in '.join(step.__name__ for step in own)}, so rows are missing from "
        f"{', '.join(dict.fromkeys(table for step in own for table in step.tables))}. The cause: {cause}."
        for cause, own in steps.items()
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


def report(store: Store, name: str, begun_with: Contents | None = None) -> Outcome:
    """A run passes the contents that it analysed, so that it never reports what another command's settings gave."""
    with store.removals.guarding(name):
        return _report(store, name, begun_with)


def _report(store: Store, name: str, begun_with: Contents | None) -> Outcome:
    held, tables = Contents.load(store, name), Snapshot.of_study(store, name, result_schemas)
    refuse_replaced((begun_with or held).description, held.description, "report")
    if (reason := why_stale(store, tables.parts, name, "results")) and not reason.startswith(FAILED):
        raise SemlakeError(f"The results of {name!r} are out of date: {reason}. Run `semlake analyze` first.")
    if outcome := _written_report(store, tables.parts, name):
        return outcome
    from semlake.analysis.report.render import render_report
    from semlake.flows.example import first_example
    from semlake.flows.methods import write_methods

    query = "select model, n_short, n_items from text_audit where study = ? and n_short > ? * n_items order by all"
    failed, results = failed_steps(tables.parts, name), tables.parts[key := ("stamp", name, "results")]
    warnings = failure_notes(failed) + [
        f"Warning: {n_short} of the {n_items} answers of {model} ended early, so a probe has little to read. An "
        'instruction-tuned model needs style = "chat" under [texts]; otherwise, lower `generated_tokens`.'
        for model, n_short, n_items in tables.sql(query, [name, MOST_SHORT_ANSWERS]).fetchall()
    ]
    rendered = render_report(
        tables.sql,
        name,
        compare_with=held.description.compare_with,
        question=held.description.question,
        main_figure=held.description.main_figure,
        n_trials=sum(held.n_trials(PlanPart(row["model"], row["paradigm"], row["condition"])) for row in held.series),
        notes=warnings + leftovers(held) + withheld_notes(held),
        methods=write_methods(held),
        example=first_example(held),
    )
    notes = {"headlines": rendered.headlines + warnings, "summary": rendered.summary, "failed": failed}
    notes["files"] = {file: sha256(content).hexdigest() for file, content in rendered.files.items()}
    done = stamp(name, "report", held.description, held.data, [*map(Path, results["notes"]["watched"])], **notes)
    # The stamp goes first, so that a command which was overtaken writes no page over the newer one.
    publish(store, [done], check=unless_overtaken(store, "report", [held.description], {key: results["fingerprint"]}))
    folder = store.write_report(name, rendered.files)
    mark_stale_report(store, name)
    return Outcome(name, rendered.headlines + warnings, folder / "report.html", rendered.summary)
