"""A user's own dbt project, kept in their folder. Its sources are the lake's tables, and its models join them."""

import json
import re
from pathlib import Path

import yaml

from semlake.analysis.steps import result_schemas
from semlake.flows.runtime.progress import say, warn
from semlake.flows.tables import dbt
from semlake.flows.tables.descriptions import Described, of_marts, of_schemas
from semlake.lake.catalog import Catalog
from semlake.lake.errors import SemlakeError
from semlake.lake.manifest import Part, publish, published_parts
from semlake.lake.schemas.design import DESIGN, LIVE
from semlake.lake.sealed import checksum, digest, replace_file
from semlake.lake.sql import connect, literal
from semlake.lake.status import is_project, sources_digest
from semlake.lake.store import Store

SOURCES, DATABASE = "models/semlake_sources.yml", "lake.duckdb"
WRITTEN_BY_DBT = ("target", "logs")
STARTER = {
    "dbt_project.yml": "name: NAME\nprofile: NAME\nflags:\n  send_anonymous_usage_stats: false\n"
    "models:\n  NAME:\n    +materialized: table\n",
    "profiles.yml": f"# `semlake dbt build` makes {DATABASE} anew, with the lake's tables in its schema `semlake`.\n"
    f"NAME:\n  target: lake\n  outputs:\n    lake:\n      type: duckdb\n      path: {DATABASE}\n",
    ".gitignore": f"{DATABASE}\ntarget/\nlogs/\n.user.yml\n",
    "models/responses_by_model.sql": "select study, model, paradigm, count(distinct response) as n_responses\n"
    "from {{ source('semlake', 'counts') }}\ngroup by all\n",
    "models/responses_by_model.yml": "models:\n  - name: responses_by_model\n    description: An example, "
    "to edit or delete.\n"
    "    columns:\n      - name: n_responses\n        data_tests: [not_null]\n",
}


def init(folder: Path) -> None:
    if taken := [name for name in STARTER if (folder / name).exists()]:
        raise SemlakeError(f"{folder} already has {taken[0]}. Give a new folder.")
    name = re.sub(r"\W|^(?=\d)|^(?=semlake$)", "_", folder.resolve().name, flags=re.ASCII)
    for file, text in STARTER.items():
        replace_file(folder / file, text.replace("NAME", name).encode())
    _write_sources(folder)


def is_built(store: Store, folder: Path) -> bool:
    key, fingerprint = (f"project {_name(folder)}",), _fingerprint(folder)
    parts = published_parts(store)
    return key in parts and (parts[key]["fingerprint"], parts[key]["notes"]["sources"]) == (
        fingerprint,
        sources_digest(parts),
    )


def build(store: Store, folder: Path) -> list[str]:
    """Returns the tables. They are published together, and only if all the project's tests pass."""
    name, catalog = _name(folder), Catalog(store, result_schemas, lambda message: None)
    key, sources = (f"project {name}",), _write_sources(folder)
    fingerprint = _fingerprint(folder)
    for study, reason in catalog.stale("results").items():
        warn(f"The results of the study {study!r} are out of date ({reason}), and the project reads them as they are.")
    (folder / DATABASE).unlink(missing_ok=True)
    catalog.copy_into(folder / DATABASE, "semlake", sources.keys() & {*catalog.tables})
    with store.scratch() as scratch:
        dbt.run_dbt(folder.absolute(), "build", "--write-json", project=folder.absolute())
        nodes = json.loads((folder / "target/manifest.json").read_bytes())["nodes"].values()
        models = {
            n["alias"].lower(): n["relation_name"]
            for n in nodes
            if n["resource_type"] == "model" and n["relation_name"]
        }
        others = {
            table
            for other, part in catalog.parts.items()
            if other != key and is_project(other)
            for table in part["files"]
        }
        if taken := [
            table for table in models if table in sources or table in others or not re.fullmatch(r"\w+", table)
        ]:
            raise SemlakeError(
                f"The model {taken[0]} needs a plain name that no other table of the lake has. Rename it."
            )
        with connect(folder / DATABASE) as connection:
            for table, relation in models.items():
                connection.execute(
                    f"copy (from {relation}) to {literal(scratch / table)} (format parquet, {dbt.PARQUET_OPTIONS})"
                )
        notes = {"name": name, "sources": sources_digest(catalog.parts)}
        publish(store, [Part(key, fingerprint, {table: scratch / table for table in models}, notes=notes)])
    say(f"Built the dbt project {name}: {', '.join(models) or 'no models'}.")
    return list(models)


def _name(folder: Path) -> str:
    try:
        return str(yaml.safe_load((folder / "dbt_project.yml").read_bytes())["name"])
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        raise SemlakeError(f"{folder} has no readable dbt_project.yml. `semlake dbt init` makes a project.") from None


def _fingerprint(folder: Path) -> str:
    files = (
        path.relative_to(folder)
        for path in folder.rglob("[!.]*")
        if path.suffix in (".sql", ".yml", ".yaml", ".csv", ".py")
    )
    return digest({str(path): checksum(folder / path) for path in files if path.parts[0] not in WRITTEN_BY_DBT})


def _write_sources(folder: Path) -> Described:
    tables = of_schemas(LIVE | DESIGN) | of_marts() | of_schemas(result_schemas())
    listed = [
        {
            "name": name,
            "description": one_row,
            "columns": [{"name": c, "description": text} for c, text in columns.items()],
        }
        for name, (one_row, columns) in tables.items()
    ]
    source = {"name": "semlake", "description": "The lake's published tables, of all studies.", "tables": listed}
    text = "# Written by `semlake dbt build`, which will write it again.\n" + yaml.safe_dump(
        {"sources": [source]}, sort_keys=False, allow_unicode=True
    )
    replace_file(folder / SOURCES, text.encode())
    return tables
