"""A user's own dbt project."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from semlake.flows.tables import own_project
from semlake.lake.errors import SemlakeError
from semlake.lake.manifest import Part, publish, published_parts
from semlake.lake.status import is_project
from semlake.lake.store import Store
from support.models import WORDS


@pytest.fixture
def project(semlake_, add_people, tmp_path):
    def make(folder, **models):
        semlake_("dbt", "init", folder := tmp_path / folder)
        for path in folder.glob("models/responses_by_model.*"):
            path.unlink()
        for name, text in models.items():
            (folder / f"models/{name}.sql").write_text(text)
        return folder

    return make


def own_tables(semlake_):
    parts = published_parts(Store(semlake_.lake))
    return sorted(table for key, part in parts.items() if is_project(key) for table in part["files"])


def test_projects_of_one_name_stay_apart_and_can_be_renamed_and_removed(semlake_, project, tmp_path):
    alice, bob = project("alice/marts", of_alice="select 1 as n"), project("bob/marts", of_bob="select 2 as n")
    semlake_("dbt", "build", alice)
    semlake_("dbt", "build", bob)
    assert semlake_.rows("from of_alice, of_bob") == [(1, 2)]
    with pytest.raises(SemlakeError, match="fits several"):
        semlake_("dbt", "remove", "marts")

    moved = alice.rename(tmp_path / "paper")
    (moved / "dbt_project.yml").write_text((moved / "dbt_project.yml").read_text().replace("marts", "paper"))
    (moved / "models/of_alice.sql").write_text("select 3 as n")
    (moved / "models/of_bob.sql").write_text("select 4 as n")
    with pytest.raises(SemlakeError, match="`semlake dbt remove of_bob`"):
        semlake_("dbt", "build", moved)
    assert semlake_.rows("from of_alice, of_bob") == [(1, 2)]
    shutil.rmtree(bob)
    semlake_("dbt", "remove", "of_bob")
    assert own_tables(semlake_) == ["of_alice"]
    semlake_("dbt", "build", moved)
    assert semlake_.rows("from of_alice, of_bob") == [(3, 4)]
    semlake_("dbt", "remove", moved)
    assert own_tables(semlake_) == []


def test_a_project_that_was_published_without_an_id_is_replaced(semlake_, project, tmp_path):
    folder, store = project("marts", mine="select 2 as n"), Store(semlake_.lake)
    (folder / own_project.ID).unlink()
    pq.write_table(pa.table({"n": [1]}), tmp_path / "old")
    publish(store, [Part(("project marts",), "", {"mine": tmp_path / "old"}, notes={"name": "marts", "sources": ""})])
    assert not own_project.is_built(store, folder)
    semlake_("dbt", "build", folder)
    assert semlake_.rows("from mine") == [(2,)] and own_project.is_built(store, folder)


def test_a_model_with_the_name_of_one_of_ours_must_be_renamed(semlake_, project):
    with pytest.raises(SemlakeError, match=r"own named rsa, so your model models/RSA\.sql must be renamed"):
        semlake_("dbt", "build", project("marts", RSA="select 1 as n"))


def test_nothing_is_published_from_results_that_are_out_of_date(semlake_, project, add_people, tmp_path):
    np.savez(tmp_path / "x.npz", words=WORDS, states=np.random.default_rng(0).normal(size=(len(WORDS), 2, 8)))
    semlake_("import", "activations", tmp_path / "x.npz", "--study", "s", "--model", "m", "--strategy", "meaning")
    semlake_("analyze", "s")
    folder, store = project("marts", table_one="from {{ source('semlake', 'rsa_means') }}"), Store(semlake_.lake)
    semlake_("dbt", "build", folder)
    assert own_project.is_built(store, folder)
    store.update_study("s", lambda study: replace(study, analysis={"permutations": 99}))
    assert not own_project.is_built(store, folder)
    with pytest.warns(UserWarning, match="out of date"):
        assert semlake_.rows("from table_one")
    add_people("p3")
    for text in ("from {{ source('semlake', 'rsa_means') }}", "from semlake.rsa_means"):
        (folder / "models/table_one.sql").write_text(text)
        with pytest.raises(SemlakeError, match=r"'s' are out of date.*nothing was published.*semlake analyze"):
            semlake_("dbt", "build", folder)
    (folder / "models/table_one.sql").write_text("select count(*) from {{ source('semlake', 'trials') }}")
    semlake_("dbt", "build", folder)
    assert semlake_.value("from table_one") == 3 * len(WORDS)


def test_a_project_keeps_its_variables_and_descriptions_and_reports_no_usage(semlake_, project, monkeypatch):
    text = "select '{{ env_var('DBT_LAB', 'none') }}' as lab, {{ flags.SEND_ANONYMOUS_USAGE_STATS }} as reports"
    folder = project("marts", labs=text + ", count(*) from {{ source('semlake', 'trials') }}")
    (folder / "dbt_project.yml").write_text("name: marts\nprofile: lake\n")
    described = "models: [{name: labs, description: A lab., columns: [{name: lab, description: Its name.}]}]"
    (folder / "models/labs.yml").write_text(described)
    monkeypatch.setenv("DBT_LAB", "ours")
    options = {"DBT_EMPTY": "true", "DBT_ENGINE_TARGET": "warehouse", "DO_NOT_TRACK": "0"}
    command = semlake_.start("dbt", "build", folder, env=os.environ | options)
    assert "Error" not in command.communicate()[1]
    assert semlake_.rows("from labs") == [("ours", False, 2 * len(WORDS))]
    [part] = (part for key, part in published_parts(Store(semlake_.lake)).items() if is_project(key))
    assert part["notes"]["descriptions"] == {"labs": ["A lab.", {"lab": "Its name."}]}
    assert own_project.is_built(Store(semlake_.lake), folder)
    monkeypatch.setenv("DBT_LAB", "theirs")
    assert not own_project.is_built(Store(semlake_.lake), folder)
