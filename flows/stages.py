"""The stages of a study, as plain functions. The single-stage commands call them without Prefect."""

from dataclasses import dataclass
from pathlib import Path

from semlake.analysis.settings import AnalysisSettings
from semlake.analysis.steps.checks import check_settings
from semlake.flows.build import build
from semlake.flows.design_tables import completeness
from semlake.flows.progress import bar, say
from semlake.flows.settings.study import load_analysis_file
from semlake.lake.errors import SemlakeError
from semlake.lake.manifest import published_fingerprints
from semlake.lake.sql import Snapshot
from semlake.lake.store import Store


@dataclass(frozen=True)
class Outcome:
    study: str
    """Its name in the lake."""
    headlines: list[str]
    """The findings, as sentences."""
    report: Path
    """The HTML file."""


def analyze(store: Store, name: str) -> None:
    from semlake.analysis.steps.analyze import analyze_study

    if not analyze_study(store, name, bar, say):
        say("The results are up to date.")


def analyze_with(store: Store, name: str, config: Path | None) -> None:
    """The settings of `config` stay with the study, until another file replaces them."""
    before = store.study(name)
    if config:
        changes = load_analysis_file(config)
        words, items = [row["word"] for row in before["vocabulary"]], store.read("items", study=name)
        vectors = {shard.key["reference"] for shard in store.shards("vectors", study=name)}
        settings = AnalysisSettings.model_validate(changes.get("analysis", {}))
        check_settings(settings, words, items, before["models"], vectors)
        store.update_study(name, lambda description: {**(description or before), **changes})
    build(store, [name])
    analyze(store, name)


def report(store: Store, name: str) -> Outcome:
    from semlake.analysis.report.render import render_report
    from semlake.analysis.steps.analyze import results_fingerprint

    description = store.study(name)
    if published_fingerprints(store).get(("results", name)) != results_fingerprint(store, name):
        raise SemlakeError(f"The study {name!r} has no results for its present data. Run `semlake analyze` first.")
    rendered = render_report(Snapshot(store).sql, name, compare_with=description["compare_with"])
    return Outcome(name, rendered.headlines, store.write_report(name, rendered.files) / "report.html")


def raise_for_failures(store: Store, name: str, failures: dict[str, str], ending: str = "") -> None:
    if not failures:
        return
    lines = [f"{what} failed: {why}" for what, why in failures.items()]
    for part in completeness(store.study(name), store.study_shards(name)):
        if not part["is_complete"]:
            what = " ".join(filter(None, (part["model"], part["part"], part["condition"])))
            lines.append(f"Missing: {what}, {part['planned'] - part['done']:,} of {part['planned']:,}.")
    raise SemlakeError("\n".join([*lines, "Repeat the command to do what is missing.", ending]).strip())
