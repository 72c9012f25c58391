"""The dbt project, run by dbt itself."""

import itertools
import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pytest
import yaml

from semlake.flows.tables import dbt, plain_dbt
from semlake.flows.tables.judge import DBT_PROJECT, reading_sql
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import ATTEMPTS
from semlake.lake.sql import connect
from semlake.lake.store import Store


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """`dbt build` on empty sources, which also runs the unit tests."""
    folder = tmp_path_factory.mktemp("dbt")
    dbt.prepare_sources(folder, {}, {})
    dbt.run_dbt(folder, "build")
    return folder


def test_unit_tests_pass_and_every_model_and_column_is_described(built):
    with connect(built / dbt.DATABASE) as connection:
        for path in DBT_PROJECT.glob("models/*/*.sql"):
            [model] = yaml.safe_load(path.with_suffix(".yml").read_text(encoding="utf-8"))["models"]
            assert model["description"]
            described = {column["name"] for column in model["columns"] if column["description"]}
            assert described == set(connection.table(path.stem).columns), path.stem


def test_the_build_reads_as_the_rules_do_without_any_shortcut(tmp_path):
    """Flawless choices never meet the rules, and a small shard comes by another way than a large one."""
    words = ["cat", "Cat", "leash", "dog", "sure", "nurse", "assistant"]
    lists = [", ".join(each) for size in (1, 2, 3) for each in itertools.product(words, repeat=size)]
    outputs = [f"{label}{text}{end}" for text in lists for label in ("", "output: ") for end in ("", ".")]
    kinds = {"forced_choice": "choice", "free_association": "words"}
    store, shards, series, prompts = Store(tmp_path / "lake"), [], [], []
    for paradigm, endings in zip(kinds, (["stop", "length", "content_filter"], ["stop"]), strict=True):
        key = {"study": "s", "model": "m", "paradigm": paradigm, "condition": "default"}
        trial = key | {"cue": "dog", "n_asked": 2, "attempt": 1, "run": 0, "stage": "initial"}
        trial["candidates"] = ["cat", "leash", "dog", "sure", "assistant"] if kinds[paradigm] == "choice" else None
        rows = [
            trial | {"trial_id": f"{paradigm} {ending} {output}", "output": output, "finish_reason": ending}
            for output in outputs
            for ending in endings
        ]
        shards.append(store.write("attempts", key | {"shard": "0"}, pa.Table.from_pylist(rows, ATTEMPTS), {}))
        series.append(key | {"answer_kind": kinds[paradigm], "is_imported": False})
        prompts.append(key | {"role": "prompt", "template": "doctor: Nurse, leash.\n{cue}:"})
    assert shards[0].notes.rows > dbt.SMALL_SHARD_ROWS > shards[1].notes.rows
    dbt.prepare_sources(folder := tmp_path / "dbt", {"attempts": shards}, {"s": "repaired"}, series, prompts)
    dbt.run_dbt(folder, "run", "--select=+int_read_attempts")
    plain = reading_sql(
        "(select stg_attempts.*, template as prompt from stg_attempts join raw.prompts using (paradigm))",
        shortcut=False,
    )
    query = "select trial_id, repair, columns('^(strict|repaired)_') from {} order by trial_id"
    with connect(folder / dbt.DATABASE) as connection:
        built, expected = (
            connection.sql(query.format(rows)).to_arrow_table().to_pylist()
            for rows in ("int_read_attempts", f"({plain})")
        )
    assert built == expected and len(built) == 4 * len(outputs)
    assert [row["repaired_failure"] for row in built if row["trial_id"] == "free_association stop nurse, leash"] == [
        "echo"
    ]


@pytest.mark.parametrize(
    "commands", [["build"], pytest.param(["build", "test", "docs generate"], marks=pytest.mark.slow)], ids="+".join
)
def test_plain_dbt_gives_the_published_rows_and_leaves_the_lake_alone(semlake_, add_people, tmp_path, commands):
    settings = {"keep_case": True, "non_answers": ["nothing"], "skip_repairs": ["separator"]}
    Store(semlake_.lake).update_study("s", lambda study: replace(study, **settings))
    semlake_("build")
    assert semlake_.value("select count(*) from responses where reject_reason = 'non_answer'")
    published = {table: semlake_.rows(f"from {table} order by all") for table in dbt.MARTS}
    before, folder = semlake_.files(), tmp_path / "our dbt"
    for _ in ("makes the folder", "renews it"):
        semlake_("dbt", "prepare", "s", folder)
    assert semlake_.files() == before
    shutil.rmtree(semlake_.lake)
    for command in map(str.split, commands):
        done = subprocess.run([Path(sys.executable).with_name("dbt"), *command], cwd=folder, capture_output=True)
        assert done.returncode == 0 and b"WARNING" not in done.stdout, done.stdout.decode()
    if "docs generate" in commands:
        assert "model.semlake.counts" in json.loads((folder / "target/catalog.json").read_bytes())["nodes"]
    with connect(folder / dbt.DATABASE) as connection:
        assert {table: connection.sql(f"from {table} order by all").fetchall() for table in dbt.MARTS} == published


def test_preparing_changes_neither_other_files_nor_the_project_that_builds_every_study(
    semlake_, add_people, tmp_path, monkeypatch
):
    with pytest.raises(SemlakeError, match="has other files"):
        semlake_("dbt", "prepare", "s", tmp_path)
    monkeypatch.setattr(plain_dbt, "DBT_PROJECT", checkout := shutil.copytree(DBT_PROJECT, tmp_path / "dbt"))
    semlake_("dbt", "prepare", "s", checkout)
    assert (checkout / dbt.DATABASE).exists()
    Store(semlake_.lake).update_study("s", lambda study: replace(study, keep_case=True))
    with pytest.raises(SemlakeError, match="its own settings"):
        semlake_("dbt", "prepare", "s", checkout)
    assert (checkout / "dbt_project.yml").read_bytes() == (DBT_PROJECT / "dbt_project.yml").read_bytes()
