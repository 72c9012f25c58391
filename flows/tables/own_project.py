"""A user's own dbt project, kept in their folder. Its sources are the lake's tables, and its models join them."""

import json
import os
import re
import shlex
import uuid
from collections.abc import Collection, Mapping
from pathlib import Path

import yaml

from semlake.analysis.steps import result_schemas
from semlake.flows.runtime.progress import say
from semlake.flows.tables import dbt
from semlake.flows.tables.build import build_lake
from semlake.lake.catalog import Catalog
from semlake.lake.descriptions import Described, of_marts, of_schemas
from semlake.lake.errors import SemlakeError
from semlake.lake.manifest import Key, Part, publish, published_parts
from semlake.lake.schemas.design import DESIGN, LIVE
from semlake.lake.sealed import Document, checksum, digest, replace_file
from semlake.lake.sql import connect, literal
from semlake.lake.status import is_project, sources_digest, unless_overtaken, why_stale
from semlake.lake.store import Store

SOURCES, DATABASE = "models/semlake_sources.yml", "lake.duckdb"
ID = "semlake_id.txt"
"""A lake knows a project by the id in this file, since its name and its folder may change or be another's too."""
WRITTEN_BY_DBT = ("target", "logs")
STARTER = {
    "dbt_project.yml": "name: NAME\nprofile: lake\nflags:\n  send_anonymous_usage_stats: false\n"
    "models:\n  +materialized: table\n",
    "profiles.yml": f"# `semlake dbt build` makes {DATABASE} anew, with the lake's tables in its schema `semlake`.\n"
    f"lake:\n  target: lake\n  outputs:\n    lake:\n      type: duckdb\n      path: {DATABASE}\n",
    ".gitignore": f"{DATABASE}\ntarget/\nlogs/\n.user.yml\n",
    "models/responses_by_model.sql": "select study, model, paradigm, count(distinct response) as n_responses\n"
    "from {{ source('semlake', 'counts') }}\ngroup by all\n",
    "models/responses_by_model.yml": "models:\n  - name: responses_by_model\n    description: An example, "
    "to edit or delete.\n"
    "    columns:\n      - name: n_responses\n        data_tests: [not_null]\n",
}
Parts = Mapping[Key, Document]


def init(folder: Path) -> None:
    if taken := [name for name in STARTER if (folder / name).exists()]:
        raise SemlakeError(f"{folder} already has {taken[0]}. Give a new folder.")
    name = re.sub(r"\W|^(?=\d)|^(?=semlake$)", "_", folder.resolve().name, flags=re.ASCII)
    for file, text in STARTER.items():
        replace_file(folder / file, text.replace("NAME", name).encode())
    _write_own_files(folder)


def is_built(store: Store, folder: Path) -> bool:
    _name(folder)  # raises if it is no project
    parts = published_parts(store)
    if (part := parts.get(_key(folder))) is None:
        return False
    is_same = (part["fingerprint"], part["notes"]["sources"]) == (_fingerprint(folder), sources_digest(parts))
    return is_same and not any(why_stale(store, parts, study, "results") for study in part["notes"]["results_of"])


def build(store: Store, folder: Path) -> list[str]:
    """Returns the tables. They are published together, and only if all the project's tests pass."""
    return store.despite_removals(lambda now: _build(now, folder))


def _build(store: Store, folder: Path) -> list[str]:
    name = _name(folder)
    build_lake(store)
    catalog, sources = Catalog(store, result_schemas, lambda message: None), _write_own_files(folder)
    key, fingerprint = _key(folder), _fingerprint(folder)
    (folder / DATABASE).unlink(missing_ok=True)
    catalog.copy_into(folder / DATABASE, "semlake", sources.keys() & {*catalog.tables})
    dbt.run_dbt(folder.absolute(), "build", "--write-json", project=folder.absolute())
    nodes = json.loads((folder / "target/manifest.json").read_bytes())["nodes"].values()
    models, tables_read = _models(nodes, sources), _tables_read(nodes)
    read = {other: part for other, part in catalog.parts.items() if tables_read & part["files"].keys()}
    results_of = sorted({other[1] for other in read if other[0] == "results"})
    # A project that was published without an id is known by its name and its tables.
    own = {key, *(other for other in _publishing(catalog.parts, models) if other == (f"project {name}",))}

    def check(published: Parts) -> None:
        _refuse_taken({other: part for other, part in published.items() if other not in own}, models)
        unless_overtaken(store, "tables", [], {other: part["fingerprint"] for other, part in read.items()})(published)

    check(catalog.parts)
    _refuse_stale(store, catalog.parts, results_of)
    descriptions = {
        table: [node["description"], {column: each["description"] for column, each in node["columns"].items()}]
        for table, node in models.items()
    }
    notes: Document = {"name": name, "sources": sources_digest(catalog.parts)}
    notes |= {"results_of": results_of, "descriptions": descriptions}
    notes["reads"] = {table: sorted(_tables_read(_lineage(node, nodes)) & {*sources}) for table, node in models.items()}
    with store.scratch(*store.study_names()) as scratch, connect(folder / DATABASE) as connection:
        for table, node in models.items():
            options = f"format parquet, {dbt.PARQUET_OPTIONS}"
            connection.execute(f"copy (from {node['relation_name']}) to {literal(scratch / table)} ({options})")
        part = Part(key, fingerprint, {table: scratch / table for table in models}, notes=notes)
        publish(store, [part], lambda old: tuple(old["key"]) in own, check)
    say(f"Built the dbt project {name}: {', '.join(models) or 'no models'}.")
    if gone := {table for other in own & catalog.parts.keys() for table in catalog.parts[other]["files"]} - {*models}:
        say(f"These tables are no longer among its models, so they were taken out: {', '.join(sorted(gone))}.")
    return list(models)


def remove(store: Store, which: str) -> list[str]:
    """Takes out and returns the tables of the project that has this folder, or else this name or table."""
    projects = {key: part for key, part in published_parts(store.require()).items() if is_project(key)}
    if (folder := Path(which).expanduser()).joinpath(ID).is_file():
        found = [key for key in projects if key == _key(folder)]
    else:
        found = [key for key, part in projects.items() if which in (part["notes"]["name"], *part["files"])]
    if len(found) != 1:
        listed = "; ".join(f"{part['notes']['name']} ({', '.join(part['files'])})" for part in projects.values())
        raise SemlakeError(
            f"{which!r} fits {'several' if found else 'none'} of the lake's dbt projects. Give a project's folder, "
            f"its name or one of its tables. The lake has: {listed or 'none'}."
        )
    publish(store, [], lambda part: tuple(part["key"]) in found)
    return list(projects[found[0]]["files"])


def _models(nodes: Collection[Document], ours: Collection[str]) -> dict[str, Document]:
    """Returns the models that are to be published, by their tables' names."""
    models: dict[str, Document] = {}
    for node in (node for node in nodes if node["resource_type"] == "model" and node["relation_name"]):
        if (table := node["alias"].lower()) in ours:
            raise SemlakeError(
                f"semlake has a table of its own named {table}, so your model {node['original_file_path']} must be "
                "renamed. A new release of semlake can add tables, and its changelog names them."
            )
        if table in models or not re.fullmatch(r"\w+", table):
            raise SemlakeError(
                f"The model {node['original_file_path']} needs a name that no other model has, made of letters, "
                "digits and underscores. Rename it."
            )
        models[table] = node
    return models


def _tables_read(nodes: Collection[Document]) -> set[str]:
    """A model may name a lake's table through `source`, or directly by its schema."""
    text = " ".join(
        " ".join([*node["depends_on"].get("nodes", ()), node.get("compiled_code") or ""])
        for node in nodes
        if node["resource_type"] != "test"
    )
    return set(re.findall(r'(?=\bsemlake"?\s*\.\s*"?(\w+))', text.lower()))


def _lineage(node: Document, nodes: Collection[Document]) -> list[Document]:
    """Returns the model with all that it is made from, however indirectly."""
    by_id, found, pending = {each["unique_id"]: each for each in nodes}, {}, [node["unique_id"]]
    while pending:
        if (name := pending.pop()) in by_id and name not in found:
            found[name] = by_id[name]
            pending += by_id[name]["depends_on"].get("nodes", ())
    return list(found.values())


def _publishing(parts: Parts, tables: Collection[str]) -> list[Key]:
    return [key for key, part in parts.items() if is_project(key) and not part["files"].keys().isdisjoint(tables)]


def _refuse_taken(others: Parts, tables: Collection[str]) -> None:
    for key in _publishing(others, tables):
        table = min(others[key]["files"].keys() & tables)
        raise SemlakeError(
            f"Another dbt project, named {others[key]['notes']['name']}, has already published a table {table}. "
            f"Rename your model, or take that project's tables out with `semlake dbt remove {table}`."
        )


def _refuse_stale(store: Store, parts: Parts, studies: Collection[str]) -> None:
    if stale := [(study, reason) for study in studies if (reason := why_stale(store, parts, study, "results"))]:
        causes = (f"The results of the study {study!r} are out of date: {reason}." for study, reason in stale)
        raise SemlakeError(
            f"{' '.join(causes)} The dbt project reads them, so nothing was published. "
            f"Run `semlake analyze{store.option} {shlex.quote(stale[0][0])}`, and build the project again."
        )


def _key(folder: Path) -> Key:
    return (f"project {(folder / ID).read_text('utf-8').strip()}",) if (folder / ID).exists() else ()


def _name(folder: Path) -> str:
    try:
        return str(yaml.safe_load((folder / "dbt_project.yml").read_bytes())["name"])
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        raise SemlakeError(f"{folder} has no readable dbt_project.yml. `semlake dbt init` makes a project.") from None


def _fingerprint(folder: Path) -> str:
    """It covers the project's files, and the values of the environment variables that they name."""
    files = [
        path
        for path in folder.rglob("[!.]*")
        if path.suffix in (".sql", ".yml", ".yaml", ".csv", ".py", ".md")
        and path.relative_to(folder).parts[0] not in WRITTEN_BY_DBT
    ]
    texts = (path.read_text("utf-8", "replace") for path in files if path.suffix != ".csv")
    names = {name for text in texts for name in re.findall(r"""env_var\(\s*\\?["'](\w+)""", text)}
    checksums = {str(path.relative_to(folder)): checksum(path) for path in files}
    return digest([checksums, {name: os.environ.get(name) for name in sorted(names)}])


def _write_own_files(folder: Path) -> Described:
    """Gives the project an id if it has none, and declares the lake's tables as its sources."""
    if not (folder / ID).exists():
        replace_file(folder / ID, f"{uuid.uuid4().hex}\n".encode())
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
