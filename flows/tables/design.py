"""The tables that say what a study was run on, and how much of its plan the lake has."""

from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from semlake.lake import surprisals
from semlake.lake.contents import Contents
from semlake.lake.items import item_columns
from semlake.lake.records import Notes
from semlake.lake.schemas.design import DESIGN
from semlake.lake.sealed import Document
from semlake.lake.spelling import places_among


def design_tables(study: Contents) -> dict[str, pa.Table]:
    rows = {
        "models": model_rows(study),
        "vocabulary": [{**word, "position": place} for place, word in enumerate(study.vocabulary)],
        "prompts": study.prompts,
        "paradigms": paradigm_rows(study),
        "properties": [
            *(
                {"source": "vocabulary", "word": word["word"], **each}
                for word in study.vocabulary
                for each in word.get("properties", ())
            ),
            *(
                {"source": name, **row}
                for name, table in study.references("properties").items()
                for row in table.to_pylist()
            ),
        ],
        "pair_ratings": [
            {"ratings": name, **row} for name, table in study.references("ratings").items() for row in table.to_pylist()
        ],
        "directions": [row for shard in study.shards["directions"] for row in shard.read().to_pylist()],
        "completeness": study.completeness,
    }
    tables = {
        name: pa.Table.from_pylist([{**row, "study": study.name} for row in found], DESIGN[name])
        for name, found in rows.items()
    }
    tables |= {
        "surprisals": surprisals.by_text(study.shards["surprisals"]),
        "word_surprisals": surprisals.by_word(study.shards["surprisals"]),
        "region_surprisals": surprisals.by_region(study.shards["surprisals"]),
    }
    for shard in study.shards["sentences"] if any(part.part == "averaged" for part in study.plan) else ():
        tables["sentences"] = shard.read()
    for shard in study.shards["readings"]:
        means = shard.read().drop_columns("halves")
        known = [pa.repeat(value, len(means)) for value in (study.name, shard.key["reference"])]
        own = pa.table([*known, *means.columns], schema=DESIGN["word_readings"])
        tables["word_readings"] = pa.concat_tables([tables.get("word_readings", own[:0]), own])
    if norms := [_norm_responses(study, *each) for each in study.references("norms").items()]:
        tables["norm_responses"] = pa.concat_tables(norms)
    for shard in study.shards["items"]:
        tables["items"] = _with_label_columns(shard.read())
    return tables


def _norm_responses(study: Contents, name: str, norms: pa.Table) -> pa.Table:
    norms = norms.filter(pc.field("n") > 0)
    cues, responses = (norms[column].combine_chunks().dictionary_encode() for column in ("cue", "response"))
    n, rows, columns = norms["n"].to_numpy(), cues.indices.to_numpy(), responses.indices.to_numpy()
    ppmi = np.maximum(0, np.log(n * n.sum() / (np.bincount(rows, n)[rows] * np.bincount(columns, n)[columns])))
    places = pa.array(places_among(study.words, cues.dictionary.to_pylist()), pa.int32())
    own = pa.table({"cue": pa.array(study.words, pa.string()), "place": places}).join(
        pa.table({"place": rows, "response": norms["response"], "n": n, "ppmi": ppmi}), "place", join_type="inner"
    )
    own = own.drop_columns("place").sort_by([("cue", "ascending"), ("response", "ascending")])
    known = [pa.repeat(value, len(own)) for value in (study.name, name)]
    return pa.table([*known, *own.columns], schema=DESIGN["norm_responses"])


def paradigm_rows(study: Contents) -> list[Document]:
    """An attempt does not record that it was constrained, but its shard's identity does."""
    constrained = {
        shard.part
        for shard in study.shards["attempts"]
        if shard.identity.get(f"{shard.part.part}.constrain") == "always"
    }
    return [
        row | {"is_constrained": (row["model"], row["paradigm"], row["condition"]) in constrained}
        for row in study.series
    ]


def model_rows(study: Contents) -> list[Document]:
    notes = defaultdict(list)
    for shard in study.every():
        notes[shard.key.get("model")].append(shard.notes)
    return [{**_from_notes(notes[label]), **model.document(), "model": label} for label, model in study.models.items()]


def _from_notes(notes: list[Notes]) -> Document:
    """Returns how a model ran, and for an imported one what its states say of its shape."""
    found: Document = {
        name: "; ".join(sorted({value for each in notes for value in (getattr(each, name) or "").split("; ") if value}))
        or None
        for name in ("device", "path", "start_token")
    }
    shapes = ({"n_layers": max(each.layers), "hidden_size": each.hidden_size} for each in notes if each.layers)
    return found | next(shapes, {})


def server_replies(attempts: pa.Table) -> pa.Table:
    said = {
        name: pc.map_lookup(attempts["details"], name, "first")
        for name in ("answered_at", "server_model", "fingerprint", "provider")
    }
    said["answered_at"] = said["answered_at"].cast(pa.timestamp("us", "UTC")).cast(pa.timestamp("us"))
    schema = DESIGN["server_replies"]
    return pa.table([said[name] if name in said else attempts[name] for name in schema.names], schema=schema)


def _with_label_columns(items: pa.Table) -> pa.Table:
    for name, values in item_columns(items).items():
        if name not in DESIGN["items"].names:
            items = items.append_column(name, values)
    return items
