"""Analyses a study and publishes all its results together, unless they are up to date."""

from collections.abc import Callable
from functools import cache
from pathlib import Path

import pyarrow as pa

from semlake.analysis.steps.words import Bar, WordAnalysis
from semlake.analysis.steps.workspace import Workspace
from semlake.lake.errors import SemlakeError
from semlake.lake.manifest import Part, publish, published_fingerprints, stage_tables
from semlake.lake.schemas.raw import MASKED, TEXT_STRATEGIES
from semlake.lake.schemas.results import RESULTS
from semlake.lake.sealed import checksum, digest
from semlake.lake.store import Store


@cache
def _code_fingerprint() -> str:
    """An upgrade that corrects a statistic must not leave the old numbers standing."""
    root = Path(__file__).parents[1]
    return digest([checksum(path) for path in sorted([*root.glob("*.py"), *root.glob("st*/*.py")])])


def results_fingerprint(store: Store, study: str) -> str:
    """Of the whole study: through the consensus, each model's results depend on all the others."""
    built = [
        value for key, value in published_fingerprints(store).items() if key[0] != "results" and key[1:2] == (study,)
    ]
    shards = [shard.fingerprint for found in store.study_shards(study).values() for shard in found]
    return digest([_code_fingerprint(), store.study(study), built, shards])


def analyze_study(store: Store, study: str, bar: Bar, say: Callable[[str], None]) -> bool:
    """Returns whether there was anything to do."""
    fingerprint = results_fingerprint(store, study)
    if published_fingerprints(store).get(("results", study)) == fingerprint:
        return False
    shards = store.study_shards(study)
    if not any(shards[kind] for kind in ("attempts", "offers", "activations")):
        raise SemlakeError(f"The study {study!r} has neither trials nor states to analyse.")
    with store.scratch() as scratch:
        work = Workspace(store, study, scratch)
        of_texts = [key for key in work.states if key[1].removesuffix(MASKED) in TEXT_STRATEGIES]
        if work.words:
            WordAnalysis(work, [key for key in work.states if key not in of_texts], bar, say).run()
        if of_texts:
            from semlake.analysis.steps.texts import analyze_texts

            with bar("Probing", sum(len(work.states[key].layers) for key in of_texts), "layers") as advance:
                for model, strategy in of_texts:
                    analyze_texts(work, model, strategy, advance)
        query = "select coalesce(bool_and(is_complete), true) from completeness where study = ?"
        common = {"study": study, "is_complete": work.tables.sql(query, [study]).fetchall()[0][0]}
        tables = {
            name: pa.Table.from_pylist([row | common for row in rows], RESULTS[name])
            for name, rows in work.rows.items()
        }
        inputs = [shard.folder for found in shards.values() for shard in found]
        publish(store, [Part(("results", study), fingerprint, stage_tables(scratch / "results", tables), inputs)])
    return True
