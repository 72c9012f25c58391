"""The tables that say what a study was run on, and how much of its plan the lake has."""

import pyarrow as pa
import pyarrow.compute as pc

from semlake.lake.contents import Contents
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.schemas.design import DESIGN
from semlake.lake.sealed import Document


def design_tables(study: Contents) -> dict[str, pa.Table]:
    conditions = {(shard.key.get("paradigm"), shard.key.get("condition")) for shard in study.every()}
    conditions |= {(row["part"], row["condition"]) for row in study.description["plan"]}
    rows = {
        "models": model_rows(study),
        "vocabulary": [{**word, "position": place} for place, word in enumerate(study.vocabulary)],
        "prompts": [row for row in study.description["prompts"] if (row["paradigm"], row["condition"]) in conditions],
        "paradigms": study.series,
        "properties": [
            *(
                {"source": "vocabulary", "word": word["word"], **each}
                for word in study.vocabulary
                for each in word.get("properties", ())
            ),
            *(
                {"source": shard.key["reference"], **row}
                for shard in study.shards["properties"]
                for row in shard.read().to_pylist()
            ),
        ],
        "pair_ratings": [
            {"ratings": shard.key["reference"], **row}
            for shard in study.shards["ratings"]
            for row in shard.read().to_pylist()
        ],
        "surprisals": [row for shard in study.shards["surprisals"] for row in shard.read().to_pylist()],
        "directions": [row for shard in study.shards["directions"] for row in shard.read().to_pylist()],
        "completeness": study.completeness,
    }
    tables = {
        name: pa.Table.from_pylist([{**row, "study": study.name} for row in found], DESIGN[name])
        for name, found in rows.items()
    }
    for shard in study.shards["sentences"]:
        tables["sentences"] = shard.read()
    for shard in study.shards["items"]:
        tables["items"] = _with_label_columns(shard.read())
    if served := [_server_replies(shard.read()) for shard in study.shards["attempts"] if shard.notes.get("is_served")]:
        tables["server_replies"] = pa.concat_tables(served)
    return tables


def model_rows(study: Contents) -> list[Document]:
    return [{**_from_shards(study, label), **model, "model": label} for label, model in study.models.items()]


def _from_shards(study: Contents, label: str) -> Document:
    """How the model ran, and for an imported one what its states say of its shape."""
    notes = [shard.notes for shard in study.every() if shard.key.get("model") == label]
    found: Document = {
        name: "; ".join(sorted({value for each in notes for value in (each.get(name) or "").split("; ") if value}))
        or None
        for name in ("device", "path", "start_token")
    }
    for shard in study.shards[ACTIVATIONS]:
        if shard.key["model"] == label:
            return found | {"n_layers": max(shard.notes["layers"]), "hidden_size": shard.notes["hidden_size"]}
    return found


def _server_replies(attempts: pa.Table) -> pa.Table:
    said = {
        name: pc.map_lookup(attempts["details"], name, "first")
        for name in ("answered_at", "server_model", "fingerprint", "provider")
    }
    said["answered_at"] = said["answered_at"].cast(pa.timestamp("us", "UTC")).cast(pa.timestamp("us"))
    schema = DESIGN["server_replies"]
    return pa.table([said[name] if name in said else attempts[name] for name in schema.names], schema=schema)


def _with_label_columns(items: pa.Table) -> pa.Table:
    for name in dict(items["labels"][0].as_py()):
        items = items.append_column(name, pc.map_lookup(items["labels"], name, "first"))
    return items
