"""Whether analysis settings fit a study's words or texts. They are checked before any model runs."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from semlake.analysis.settings import AnalysisSettings
from semlake.lake.errors import SemlakeError

MIN_WORDS = 10


def check_known(setting: str, names: Collection[str], known: Collection[str], what: str) -> None:
    if unknown := [name for name in names if name not in known]:
        listed = f" They are: {', '.join(known) or 'none'}." if len(known) <= 20 else ""
        raise SemlakeError(f"analysis.{setting} names {unknown[0]!r}, which is not one of the {what}.{listed}")


def check_settings(
    settings: AnalysisSettings,
    words: Sequence[str],
    items: pa.Table | None,
    models: Collection[str],
    vectors: Collection[str],
) -> None:
    if 0 < len(words) < MIN_WORDS:
        raise SemlakeError(f"The study has too few words: {len(words)}, and the analysis needs at least {MIN_WORDS}.")
    check_known("test_words", settings.test_words, set(words), "study's words")
    check_known("consensus", settings.consensus, models, "study's models")
    check_known("lexical", settings.lexical or [], vectors, "study's vectors")
    if items:
        _check_labels(settings, items)


def _check_labels(settings: AnalysisSettings, items: pa.Table) -> None:
    from semlake.analysis.steps.labellings import Labels

    labels = Labels(items, settings, [row["item"] for row in items.to_pylist() if row["text"].strip()])
    if settings.probes:
        labels.probe_plan(labels.labelled(settings.probes.label))
    for label in settings.separation.labels if settings.separation else ():
        labels.separation_plan(label, labels.labelled(label))
