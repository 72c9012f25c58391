"""The study's findings as plain sentences. Each is computed, and says no more than its test supports."""

from semlake.analysis.report.findings.associations import behaviour_only, difference, match, ridge, specificity
from semlake.analysis.report.findings.questions import cautions, layers, people
from semlake.analysis.report.findings.texts import probes, separation
from semlake.analysis.report.rows import Source


def findings(source: Source, *, separation_first: bool) -> list[str]:
    """The first sentence is the main finding."""
    texts = (separation, probes) if separation_first else (probes, separation)
    parts = (match, difference, ridge, specificity, behaviour_only, people, layers, *texts)
    found = [sentence for part in parts for sentence in part(source)] or ["This study has no results yet."]
    return found + cautions(source)
