"""What each table and column means, from where they are declared."""

import re
from collections.abc import Mapping

import pyarrow as pa
import yaml

from semlake.flows.tables.judge import DBT_PROJECT

Described = dict[str, tuple[str, dict[str, str]]]
"""It says for each table what one row is, and the meaning of each column."""


def of_schemas(schemas: Mapping[str, pa.Schema]) -> Described:
    return {
        name: (schema.metadata[b"description"].decode(), {f.name: f.metadata[b"description"].decode() for f in schema})
        for name, schema in schemas.items()
    }


def of_marts() -> Described:
    shared = dict(
        re.findall(r"{% docs (\w+) %}(.*?){% enddocs %}", (DBT_PROJECT / "models/columns.md").read_text("utf-8"))
    )
    marts = {}
    for path in sorted(DBT_PROJECT.glob("models/marts/*.yml")):
        [model] = yaml.safe_load(path.read_text("utf-8"))["models"]
        columns = {
            c["name"]: re.sub(r"{{ doc\('(\w+)'\) }}", lambda doc: shared[doc[1]], c["description"])
            for c in model["columns"]
        }
        marts[model["name"]] = model["description"], columns
    return marts
