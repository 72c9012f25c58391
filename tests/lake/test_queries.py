"""What a query reads of a lake of several studies, and how its result is printed."""

import csv
import io
import json
import warnings

import duckdb
import pyarrow as pa
import pytest

import semlake
from semlake.lake import manifest, sealed
from semlake.lake.export import to_csv
from semlake.lake.records import Description
from semlake.lake.status import data_digest, shard_records, stamp
from semlake.lake.storage.folder import Folder
from semlake.lake.store import Store
from support.studies import Commands

STUDIES = ["01", "1", "A", "b", "it's"]
NARROW = [
    "from counts where study = 'b'",
    'select \'é€\', n from "COUNTS" as "c d" where n > 0 and \'b\' = "c d".Study',
    "select counts.n from counts where study in ('b', 'nobody', '') order by n desc limit 1",
    "select trials.n as trials, word from counts join trials using (study, word) where study = 'b'",
    "from counts c left join trials t using (study) where t.study = 'b'",
    "from (values ('x')) mine(word) left join counts using (word) where study = 'b'",
    "with own as (from counts where study = 'b') from own union all from trials where study = 'b'",
    "select (select sum(n) from counts where study = 'b') as total",
    "from rsa where study = 'b'",
    "from studies where study = 'b'",
    "describe from counts where study = 'b'",
]
TRICKY = [
    "from counts where study = 'b' or n = 1",
    "from counts where not study = 'b'",
    "from counts where study not in ('b')",
    "from counts where study = 'B'",
    "from counts where study = 'a' collate nocase",
    "from counts where study collate nocase = 'a'",
    "from counts where study = 'it''s'",
    "from counts where study = 'b' and study = 'A'",
    "from counts where word = 'x' -- and study = 'b'",
    "from counts where study in ('b', study)",
    "from counts c(word, study) where study = 'x'",
    "select n, 'b' as study from counts where study = 'b'",
    "from (select n, 'b' as study from counts) where study = 'b'",
    "with counts as (select 'b' as study, n from trials) from counts where study = 'b'",
    "select n, (select count(*) from counts) from counts where study = 'b'",
    "select (select count(*) from counts where study = 'b')",
    "from counts a, counts b where a.study = 'b'",
    "from counts a join trials using (word) where a.study = 'b'",
    "from counts a join trials b using (study) join counts c on true where study = 'b'",
    "from counts a left join trials b on b.study = 'b'",
    "from counts a full join trials b using (study) where study = 'b'",
    "from counts a anti join trials b on a.n = b.n + 1 where study = 'b'",
    "from counts a positional join trials b where b.study = 'b'",
    "from counts a asof join trials b on a.n > b.n where b.study = 'b'",
    "from counts a where exists (from trials where a.study = 'b' and trials.n > a.n)",
    "select study, count(*) over () from counts qualify study = 'b'",
    "from (from counts limit 2) where study = 'b'",
    "from counts where study = 'b' using sample reservoir(3 rows) repeatable (1)",
    "from c: counts where c.study = 'b'",
    "from main.counts where study = 'b'",
    "select main.counts.n from counts where study = 'b'",
    "from query_table('trials') a, counts b where b.study = 'b'",
    "select\u00a0n from\u00a0counts where study = 'b'",
    "from items where study = 'b'",
    "select only_of_A from items where study = 'b'",
    "from items where study = 'nobody'",
]


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "lake")


@pytest.fixture
def lake(store):
    for number, study in enumerate(STUDIES):
        described = store.update_study(study, lambda _, study=study: Description(study))
        rows = pa.table({"study": [study] * 2, "word": ["x", "y"], "n": [2 * number, 2 * number + 1]})
        tables = {"counts": rows, "trials": rows, "items": rows.rename_columns({"n": f"only_of_{study}"})}
        data = data_digest(shard_records(store, study))
        with store.scratch() as scratch:
            part = manifest.Part(("design", study), study, manifest.stage_tables(scratch, tables))
            manifest.publish(store, [part, *(stamp(study, stage, described, data) for stage in ("tables", "results"))])
    return semlake.Lake(store.root)


def shown(relation):
    return relation.columns, relation.types, sorted(relation.fetchall(), key=repr)


def test_reading_only_some_studies_changes_no_result(lake):
    whole = lake.connect()
    for query in NARROW + TRICKY:
        assert shown(lake.sql(query)) == shown(whole.sql(query)), query
    assert lake.sql("from counts where study = 'b'").join(lake.sql("from trials"), "word").shape[0] == 10
    with pytest.raises(duckdb.ConversionException):
        lake.sql("from counts where study = ?", [1]).fetchall()
    with pytest.raises(duckdb.BinderException, match="nope"):
        lake.sql("select nope from counts where study = 'b'")
    lake.sql("set default_collation = 'nocase'")
    assert lake.sql("select distinct study from counts where study = 'a'").fetchall() == [("A",)]


def test_a_query_on_one_study_touches_no_other(lake, store, monkeypatch):
    touched, parsed = [], []
    for name in ("read", "checked", "find"):
        real = getattr(Folder, name)
        monkeypatch.setattr(Folder, name, lambda *given, real=real: touched.append(given[1]) or real(*given))
    monkeypatch.setattr(manifest, "_by_key", lambda found, real=manifest._by_key: parsed.append(1) or real(found))
    lake.sql("select 1")
    assert set(touched) == {store.layout.manifest}
    for query in NARROW:
        lake.sql(query).fetchall()
    assert len(lake.sql("from counts where study = ? and n > ?", ["b", 0]).fetchall()) == 2
    assert len(lake.sql("from counts where study = $Name", {"name": "b"}).fetchall()) == 2
    assert len(parsed) == 1
    own = {store.root / manifest.published_parts(store)["design", "b"]["files"]["counts"]["path"]}
    own |= {store.root / manifest.published_parts(store)["design", "b"]["files"]["trials"]["path"]}
    own |= {store.layout.manifest, store.layout.runs("b"), *map(store.layout.study_file, ["b", "nobody"])}
    assert set(touched) == own


def test_warnings_and_checksums_are_those_of_what_is_read(lake, store):
    own, others = "from counts where study = 'b'", ["from counts where study = 'A'", "from counts"]
    with warnings.catch_warnings(action="error"):
        for query in (own, *others):
            lake.sql(query)
        rating = pa.table({"word1": ["x"], "word2": ["y"], "rating": [1.0]})
        store.write("ratings", {"study": "A", "reference": "r", "shard": "all"}, rating, {})
        lake.sql(own)
    for query in others:
        with pytest.warns(UserWarning, match="tables of the study 'A' are out of date: its data has changed"):
            lake.sql(query)
    assert lake.sql("select study from studies where not is_current").fetchall() == [("A",)]
    (store.root / manifest.published_parts(store)["design", "A"]["files"]["counts"]["path"]).write_text("damaged")
    assert len(lake.sql(own).fetchall()) == 2
    for query in others:
        with pytest.raises(semlake.SemlakeError, match="does not match its checksum"):
            lake.sql(query)
    store.layout.manifest.write_bytes(store.layout.manifest.read_bytes().replace(b'"rows": 2', b'"rows": 22', 1))
    with pytest.raises(semlake.SemlakeError, match=r"manifest\.json does not match its checksum"):
        lake.sql(own)


def test_a_manifest_that_does_not_measure_its_files_gives_the_same(lake, store):
    queries = ["from items where study = 'b'", "select n_bytes from studies"]
    expected, listed = [shown(lake.sql(query)) for query in queries], Commands(store.root)("tables")
    document = manifest.read_manifest(store)
    for part in document["parts"]:
        part["files"] = {name: {key: file[key] for key in ("path", "sha256")} for name, file in part["files"].items()}
    sealed.write_document(store.layout.manifest, document)
    assert [shown(lake.sql(query)) for query in queries] == expected
    assert Commands(store.root)("tables") == listed


def test_a_users_table_is_never_mixed_with_one_of_the_same_name(lake, store):
    with store.scratch() as scratch:
        files = manifest.stage_tables(scratch, {"counts": pa.table({"study": ["b"], "n": [99]})})
        manifest.publish(store, [manifest.Part(("project 1",), "", files, notes={"name": "lab", "sources": ""})])
    with pytest.warns(UserWarning, match=r"dbt project lab has a model counts.*Rename"):
        assert lake.sql("select max(n) from counts where study = 'b'").fetchall() == [(7,)]


def test_an_unknown_table_brings_only_the_near_names(lake, store):
    run = Commands(store.root)
    for ask in (lambda: lake.sql("from count"), lambda: run("sql", "from count"), lambda: run("tables", "count")):
        with pytest.raises(semlake.SemlakeError, match=r"no table 'count'. Did you mean 'counts'\? `semlake tables`"):
            ask()
    with pytest.raises(duckdb.CatalogException, match="'rsa_means'") as refusal:
        lake.sql("from rsa_mean where study = 'b'")
    assert "vocabulary" not in str(refusal.value)


def test_every_type_is_printed_as_duckdb_writes_it(lake, store):
    run = Commands(store.root)
    query = """select interval 2 minute as took, -interval 26 hour as back, 'infinity'::date as day, 'a'::blob as bytes,
        [interval 1 day] as several, {'at': time '01:02', 'r': ['nan'::double, 0.5]} as nested, 1 as n, 2 as n"""
    texts = ["00:02:00", "-26:00:00", "infinity", "a", '["1 day"]', '{"at": "01:02:00", "r": [null, 0.5]}', "1", "2"]
    assert list(csv.reader(io.StringIO(run("sql", query, "--format=csv"))))[1] == texts
    assert run("sql", query).splitlines()[-1].split() == " ".join(texts).split()
    [found] = json.loads(run("sql", query, "--format=json"))
    assert list(found.values()) == [*texts[:4], *map(json.loads, texts[4:])] and "n_1" in found
    for form in ("table", "csv", "json"):
        printed = run("sql", "select * exclude (large_enum) from test_all_types()", f"--format={form}")
        assert str(2**128 - 1) in printed and "83 years 3 months 999 days 00:16:39.999999" in printed
        assert not any(sign in printed for sign in ("MonthDayNano", "Decimal(", "datetime.", "b'"))


def test_a_csv_marks_formulas_and_leaves_signed_values_alone():
    values = ["-3", "+2", "-0.5", "-.5", "-1,5", "-1e-05", "-20%", "-00:02:00", "-1 day -02:00:00"]
    formulas = ["-1+1", "-2-3", "-A1", "+cmd|x", "-1\n=1", "@x", "=1", "-1 day+A1"]
    written = [cell for (cell,) in csv.reader(io.StringIO(to_csv(pa.table({"text": values + formulas}))))]
    assert written[1:] == values + [f"'{formula}" for formula in formulas]
