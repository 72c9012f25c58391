"""The tables that say what a study was run on, and how much of its plan the lake has."""

from collections import Counter
from collections.abc import Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from semlake.lake.layout import ACTIVATIONS
from semlake.lake.schemas.design import DESIGN
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard

Shards = Mapping[str, Sequence[Shard]]


def design_tables(description: Document, shards: Shards) -> dict[str, pa.Table]:
    rows = {
        "models": [
            {**_shape(label, shards), **model, "model": label} for label, model in description["models"].items()
        ],
        "vocabulary": [{**word, "position": place} for place, word in enumerate(description["vocabulary"])],
        "prompts": description["prompts"],
        "completeness": completeness(description, shards),
    }
    tables = {
        name: pa.Table.from_pylist([{**row, "study": description["name"]} for row in found], DESIGN[name])
        for name, found in rows.items()
    }
    for shard in shards["sentences"]:
        tables["sentences"] = shard.read()
    for shard in shards["items"]:
        tables["items"] = _with_label_columns(shard.read())
    return tables


def completeness(description: Document, shards: Shards) -> list[Document]:
    done = amounts_done(shards)
    rows = [{**part, "done": done[part["model"], part["part"], part["condition"]]} for part in description["plan"]]
    return [{**row, "is_complete": row["done"] >= row["planned"]} for row in rows]


def amounts_done(shards: Shards) -> Counter[tuple[str | None, str, str | None]]:
    """Trials or items in the lake, by model, part of the plan and condition."""
    done: Counter[tuple[str | None, str, str | None]] = Counter()
    scored = {(s.key["model"], s.key["condition"], s.notes["block"]) for s in shards["log_probabilities"]}
    offers = [s for s in shards["offers"] if (s.key["model"], s.key["condition"], s.notes["block"]) in scored]
    for shard in (*shards["attempts"], *offers):
        part = shard.key["paradigm"] + (" retest" if shard.notes.get("is_retest") else "")
        done[shard.key["model"], part, shard.key["condition"]] += shard.notes["trials"]
    for shard in shards[ACTIVATIONS]:
        done[shard.key["model"], shard.key["strategy"], None] += shard.notes["rows"]
    for shard in (*shards["vectors"], *shards["norms"], *shards["ratings"]):
        done[None, shard.key["reference"], None] = 1
    return done


def _shape(label: str, shards: Shards) -> Document:
    """What an imported model's states say of it."""
    for shard in shards[ACTIVATIONS]:
        if shard.key["model"] == label:
            return {"n_layers": max(shard.notes["layers"]), "hidden_size": shard.notes["hidden_size"]}
    return {}


def _with_label_columns(items: pa.Table) -> pa.Table:
    for name in dict(items["labels"][0].as_py()):
        items = items.append_column(name, pc.map_lookup(items["labels"], name, "first"))
    return items
