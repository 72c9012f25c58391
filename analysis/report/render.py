"""A study's report, as files in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files

import duckdb
from jinja2 import Environment, StrictUndefined

from semlake.analysis.report import completeness, published
from semlake.analysis.report.charts.style import study_palette
from semlake.analysis.report.exhibits import show
from semlake.analysis.report.finding import Finding, Told, name_withheld, tell
from semlake.analysis.report.opening import Example, lead, take_main_figure
from semlake.analysis.report.rows import Source
from semlake.analysis.report.terms import Glossary
from semlake.analysis.report.topics import figures, topics
from semlake.analysis.report.trust import DATES_IN_VIEW, EARLIER_DATES, subjects
from semlake.analysis.report.wording import count

MOST_IN_OPENING, MOST_IN_SUMMARY = 5, 8
_SIZES = """
    select
        (select count(*) from models where study = $study) as model,
        (select count(*) from vocabulary where study = $study) as word,
        $n_trials as trial,
        (select count(*) from items where study = $study) as text
    """
_REFERENCES = "select distinct reference from rsa where study = $study"
_ONLY_NEWEST = (
    f"Most findings, and the figures that go model by model, have only a watched model's newest {DATES_IN_VIEW} dates. "
    "The section “Over time” and the lake's tables have them all."
)


@dataclass(frozen=True)
class Report:
    files: dict[str, bytes]
    """The keys are `report.html`, and a PDF and a CSV for each figure under `figures/`."""
    headlines: list[str]
    """The opening findings come first, and then any warnings."""
    summary: list[dict[str, str]]


def render_report(
    sql: Callable[[str], duckdb.DuckDBPyRelation],
    study: str,
    *,
    compare_with: str | None,
    question: str | None = None,
    main_figure: str | None = None,
    n_trials: int = 0,
    notes: Sequence[str] = (),
    methods: str = "",
    example: Example | None = None,
) -> Report:
    """Reads the study's tables through `sql`, and writes nothing.

    `compare_with` names the publication whose findings stand beside ours: `paper`, `operators` or
    `narratives`. `notes` are sentences to show near the top, and `methods` is Markdown to show at the end.
    """
    source = Source(sql, study)
    publication = None if compare_with is None else published.publication(compare_with)
    verdicts = published.judge(publication, source) if publication else []
    missing = completeness.missing_parts(source)
    leading = figures().get(main_figure or "") or (publication.leading_topic if publication else None)
    told = findings(source, leading)
    main_topic, main, found, further = lead(_ranked(leading), told, MOST_IN_OPENING - bool(verdicts))
    found += [published.summary(verdicts)] if verdicts else []
    summary = told.summary[:MOST_IN_SUMMARY]

    palette = study_palette(row["reference"] for row in source.rows(_REFERENCES))
    sections = []
    for name, topic in topics().items():
        exhibits = [list(show(exhibit, source, palette, not missing)) for exhibit in topic.exhibits]
        if any(exhibits):
            sections.append((name, topic, [variants for variants in exhibits if variants]))

    shown = [one for *_, exhibits in sections for variants in exhibits for one in variants]
    html = _page(
        question=question or (topics()[main_topic].introduction if main_topic else ""),
        example=example,
        main_figure=take_main_figure(sections, main_topic, main, main_figure),
        study=study,
        sizes=[count(n, noun) for noun, n in source.rows(_SIZES, n_trials=n_trials)[0].items() if n],
        subjects=subjects(source),
        summary=told.summary,
        findings=found,
        further_findings=further,
        withheld=name_withheld(told.withheld),
        notes=[*told.warnings, *notes, *([_ONLY_NEWEST] if source.rows(EARLIER_DATES) else [])],
        methods=methods,
        missing=missing,
        publication=publication,
        verdicts=verdicts,
        sections=sections,
        glossary=Glossary(),
    )
    more = [f"The report has {count(len(further), 'more finding')}."] if further else []
    return Report(
        files={"report.html": html.encode()} | {path: data for one in shown for path, data in one.files.items()},
        headlines=found + more + told.warnings + ([completeness.warning(missing)] if missing else []),
        summary=summary,
    )


def findings(source: Source, leading_topic: str | None = None) -> Told:
    return tell(source, *(finding for _, finding in _ranked(leading_topic)))


def _ranked(leading_topic: str | None) -> list[tuple[str, Finding]]:
    every = [(name, each) for name, topic in topics().items() for each in topic.findings]
    return sorted(every, key=lambda each: (each[0] != leading_topic, each[1].rank))


def _page(**context: object) -> str:
    folder = files("semlake.analysis.report")
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    template = environment.from_string((folder / "report.html.jinja").read_text(encoding="utf-8"))
    return template.render(stylesheet=(folder / "report.css").read_text(encoding="utf-8"), **context)
