"""What each table and column means, from where they are declared."""

import re
from collections.abc import Iterable, Mapping
from functools import cache

import pyarrow as pa
import yaml

from semlake.lake.sql import literal, quoted
from semlake.lake.status import PACKAGE

Meaning = tuple[str, dict[str, str]]
"""It says what one row of a table is, and the meaning of each column."""
Described = dict[str, Meaning]
MODELS = PACKAGE / "dbt/models"
OWN_LABEL = "A label of the texts, from your own column of this name."


def of_schemas(schemas: Mapping[str, pa.Schema]) -> Described:
    return {
        name: (schema.metadata[b"description"].decode(), {f.name: f.metadata[b"description"].decode() for f in schema})
        for name, schema in schemas.items()
    }


@cache
def of_marts() -> Described:
    blocks = "".join(path.read_text("utf-8") for path in MODELS.rglob("*.md"))
    shared = dict(re.findall(r"{% docs (\w+) %}(.*?){% enddocs %}", blocks, re.DOTALL))

    def text(declared: dict[str, str]) -> str:
        filled = re.sub(r"""{{ doc\(['"](\w+)['"]\) }}""", lambda doc: shared[doc[1]], declared["description"])
        return " ".join(filled.split())

    return {
        model["name"]: (text(model), {column["name"]: text(column) for column in model["columns"]})
        for path in sorted(MODELS.glob("marts/*.yml"))
        for model in yaml.safe_load(path.read_text("utf-8"))["models"]
    }


def of_columns(table: str, meaning: Meaning, columns: Iterable[str]) -> dict[str, str | None]:
    """Returns the meanings of the columns that a table really has. A user's YAML may spell them in another case."""
    known = {name.lower(): text for name, text in meaning[1].items()}
    return {name: known.get(name.lower(), OWN_LABEL if table == "items" else None) or None for name in columns}


def comments(kind: str, place: str, table: str, meaning: Meaning, columns: Iterable[str]) -> str:
    """Returns the statements that describe a `table` or a `view`, whose full name in SQL is `place`."""
    texts = {f"column {place}.{quoted(name)}": text for name, text in of_columns(table, meaning, columns).items()}
    texts[f"{kind} {place}"] = meaning[0]
    return "".join(f"comment on {what} is {literal(text)};" for what, text in texts.items() if text)
