"""Assembles a methods section in Markdown, from what the jobs, imports and steps say of the data in the lake."""

import re
from collections.abc import Iterator
from importlib import import_module
from pkgutil import iter_modules

from semlake.analysis.report.methods import GATE, GATE_CITES, has_findings, steps_described
from semlake.analysis.report.rows import Source
from semlake.analysis.steps import result_schemas
from semlake.flows import importing, jobs
from semlake.flows.prose import SECTIONS, Passage, code, listed
from semlake.lake.contents import Contents
from semlake.lake.runs import read_runs
from semlake.lake.sql import Snapshot
from semlake.lake.status import FAILED, why_stale

Paragraph = tuple[str, str, tuple[str, ...]]
"""It has its section, its text, and the works that it may cite."""


def write_methods(study: Contents) -> str:
    found = [(each.section, text, each.cites) for each in _passages() for text in each.paragraphs(study)]
    found += [*_analysis(study), *(("Software and dates", text, ()) for text in _software(study))]
    if works := sorted({work for _, text, cites in found for work in cites if _is_cited(work, text)}, key=str.casefold):
        found.append(("References", "\n".join(f"- {work}" for work in works), ()))
    parts = [f"# Methods of the study {code(study.name)}"]
    if study.withheld:
        parts.append(
            "Some data of an earlier release enters no result, and is not described here. `semlake run` names it."
        )
    elif not all(row["is_complete"] for row in study.completeness):
        parts.append("The study is incomplete. Only the data that the lake has are described here.")
    for title in SECTIONS:
        parts += [f"## {title}", *own] if (own := [text for section, text, _ in found if section == title]) else []
    return "\n\n".join(parts) + "\n"


def _passages() -> list[Passage]:
    files = (each for folder in (jobs, importing) for each in iter_modules(folder.__path__, f"{folder.__name__}."))
    found = (each for file in files for each in vars(import_module(file.name)).values() if isinstance(each, Passage))
    return sorted(found, key=lambda each: each.place)


def _is_cited(work: str, text: str) -> bool:
    """A text cites a work by its first author's name, outside users' own text."""
    author = re.split(r",| and | \(| et al", work, maxsplit=1)[0]
    return bool(re.search(rf"\b{re.escape(author)}\b", re.sub(r"(?s)(`+).*?\1", "", text)))


def _analysis(study: Contents) -> Iterator[Paragraph]:
    tables, settings = Snapshot.of_study(study.store, study.name, result_schemas), study.description.analysis
    if (reason := why_stale(study.store, tables.parts, study.name, "results")) and not reason.startswith(FAILED):
        yield "Analysis", "The study has no current results. After `semlake analyze`, their methods stand here.", ()
        return
    source = Source(tables.sql, study.name)
    if 0 < (n_words := settings.get("max_words") or 0) < len(study.words):
        yield "Analysis", f"The analyses of words used a random sample of {n_words:,} of them.", ()
    for method, text, used in steps_described(source, settings):
        yield "Analysis", text + listed(used), method.cites
    if has_findings(source):
        yield "Analysis", GATE, GATE_CITES


def _software(study: Contents) -> Iterator[str]:
    if not any(study.every()):
        return
    days: dict[str, list[str]] = {}
    for run in read_runs(study.store, study.name):
        if run["command"].startswith(("run", "collect", "extract", "import")) and run["outcome"] != "refused":
            versions = {"semlake": run["semlake_version"], **run["versions"]}
            days.setdefault(", ".join(map(" ".join, versions.items())), []).append(run["started_at"][:10])
    if not days or study.description.upgrades:
        yield "Some of the data come from semlake 0.1, which recorded no dates or versions."
    for software, dates in days.items():
        when = f"on {dates[0]}" if min(dates) == max(dates) else f"from {min(dates)} to {max(dates)}"
        yield f"The commands that collect or import data ran {when} (UTC), with {software}."
