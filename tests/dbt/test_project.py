"""The dbt project, run by dbt itself."""

import pytest
import yaml

from semlake.flows.tables import dbt
from semlake.flows.tables.judge import DBT_PROJECT
from semlake.lake.sql import connect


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
