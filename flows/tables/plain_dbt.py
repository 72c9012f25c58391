"""Sets up semlake's own dbt project so that plain dbt runs on one study, apart from the lake."""

import shutil
from pathlib import Path

import yaml

from semlake.flows.tables.build import prepare_sources, units_of
from semlake.flows.tables.dbt import DATABASE
from semlake.flows.tables.judge import DBT_PROJECT
from semlake.flows.tables.reading import Reading
from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.sealed import Document, replace_file
from semlake.lake.storage.scratch import private_folder

PROJECT_FILE = "dbt_project.yml"
LEFT_BY_DBT = ("target", "logs", f"{DATABASE}*", ".*")


def prepare(study: Contents, folder: Path) -> None:
    """Gives `folder` the project if it is new, and a database with a copy of the study's raw data."""
    _ = study.identity  # raises if its shards disagree
    reading = Reading.of(study.description)
    if folder.resolve() != DBT_PROJECT.resolve():
        if not folder.exists() or not any(folder.iterdir()):
            shutil.copytree(DBT_PROJECT, folder, ignore=shutil.ignore_patterns(*LEFT_BY_DBT), dirs_exist_ok=True)
        _set_variables(folder / PROJECT_FILE, reading.variables)
    elif reading != Reading():
        raise SemlakeError(
            f"The study {study.name!r} has its own settings for reading answers. In {folder} they would apply to "
            "every study that semlake builds. Give a new folder, which gets a copy of the project."
        )
    with private_folder(folder / "target") as staging:
        prepare_sources(units_of(study), staging, stands_alone=True)
        (folder / f"{DATABASE}.wal").unlink(missing_ok=True)  # DuckDB would replay it on the new database
        (staging / DATABASE).replace(folder / DATABASE)


def _set_variables(path: Path, variables: Document) -> None:
    """They stand in the project's own scope, so that any other variables of the user's are kept."""
    try:
        project = yaml.safe_load(path.read_bytes())
    except (OSError, yaml.YAMLError):
        project = None
    if not isinstance(project, dict) or project.get("name") != "semlake":
        raise SemlakeError(f"{path.parent} has other files than a copy of semlake's dbt project. Give a new folder.")
    project["vars"] = (project.get("vars") or {}) | {"semlake": variables}
    replace_file(path, yaml.safe_dump(project, sort_keys=False, allow_unicode=True, width=200).encode())
