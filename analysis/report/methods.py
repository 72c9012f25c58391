"""The methods of the analysis: the paragraphs of the steps that gave results, and the settings behind those."""

from collections.abc import Iterator
from typing import Any

from semlake.analysis.report.gate import LEAST_UNITS
from semlake.analysis.report.rows import Source
from semlake.analysis.report.topics import Method, topics
from semlake.analysis.step import Input
from semlake.analysis.steps import STEPS
from semlake.lake.sealed import Document

GATE = (
    f"A result entered a finding only if it had enough data (as a rule, {LEAST_UNITS} independent words, texts or "
    "groups), and if the answers or cosines behind it were reliable. It was called clear only if its test, or the "
    "p-value that its 95% interval implies, passed at 0.05 after the false discovery rate was controlled "
    "among the results that the finding chose from (Benjamini and Hochberg, 1995)."
)
GATE_CITES = (
    'Benjamini and Hochberg (1995). "Controlling the False Discovery Rate: A Practical and Powerful Approach to '
    'Multiple Testing". Journal of the Royal Statistical Society B, 57(1), 289–300.',
)
_VALUES_USED = {
    "neighbors": "select k from neighbor_overlap",
    "svd_dimensions": "select dimensions from rsa_variants",
    "probes.features": "select features from probes",
    **dict.fromkeys(("probes.classifiers", "probes.tested"), "select probe from probes"),
}
"""A step skips the values that do not suit the study, so these lists are cut to what the results hold."""
_NEEDS_ROWS = {
    "budgets": "reliability where layer is not null",
    "choice_trials": "choice_fits where n_choices >= $value",
    "alignment_items": "layer_alignment where n_items >= $value",
    "alignment_permutations": "layer_alignment where p_value is not null",
    **dict.fromkeys(("comparison_cues", "drift_cues"), "vocabulary where position >= $value"),
    **dict.fromkeys(("seeds", "test_share"), "regression where seed is not null"),
}
"""Each of these settings had an effect only if there is such a row."""
_UNSAID = ("wordnet", "example_cues", "controls", "specificity", "strata", "separation.mds")
"""These name a folder of the machine, choose what is shown, or are put in words by their paragraph."""


def steps_described(source: Source, analysis: Document) -> Iterator[tuple[Method, str, Document]]:
    """Yields each paragraph with its settings. A setting stands once, with the step that is nearest to it."""
    methods = [each for topic in topics().values() for each in topic.methods if _has_run(source, each)]
    written = [(each, text) for each in methods if (text := each.write(source))]
    places: dict[str, int] = {}
    readers: list[list[type[Input]]] = [[each.step] for each, _ in written]
    while any(readers):
        for place, own in enumerate(readers):
            for name in (name for reader in own for name in reader.Settings.__annotations__):
                places.setdefault(name, place)
        readers = [[each for reader in own for each in reader.reads if not isinstance(each, str)] for own in readers]
    for place, (method, text) in enumerate(written):
        own_settings = {name: analysis.get(name) for name in places if places[name] == place}
        yield method, text, dict(_used(source, own_settings))


def has_findings(source: Source) -> bool:
    return any(source.rows(each.queries[0]) for topic in topics().values() for each in topic.findings if each.evidence)


def _has_run(source: Source, method: Method) -> bool:
    """A table that several steps fill counts only for a step that has no other."""
    own = [table for table in method.step.tables if sum(table in step.tables for step in STEPS) == 1]
    return any(source.rows(f"from {table} where study = $study limit 1") for table in own or method.step.tables)


def _used(source: Source, settings: Document, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields the settings by their full names, without those that are off or had no effect."""
    for own_name, value in settings.items():
        if (name := prefix + own_name) in _VALUES_USED:
            held = source.table(f"select distinct * from ({_VALUES_USED[name]} where study = $study)")[0].to_pylist()
            value = [each for each in value or () if each in held]
        if not value or name in _UNSAID or (own_name == "max_folds" and not settings["held_out"]):
            continue
        if isinstance(value, dict):
            yield from _used(source, value, f"{name}.")
        elif isinstance(value, list) and isinstance(value[0], dict):
            yield name, [{key: own for key, own in each.items() if own} for each in value]
        elif name not in _NEEDS_ROWS or source.rows(
            f"from {_NEEDS_ROWS[name]} and study = $study limit 1", value=value if isinstance(value, int) else None
        ):
            yield name, value
