"""The descriptions, the functions `state` and `similarity`, and a study as a DuckDB file."""

import subprocess
import sys

import duckdb
import numpy as np
import pytest

import semlake
from semlake import functions
from semlake.lake import database, manifest
from semlake.lake.activations import Activations
from semlake.lake.status import sources_digest
from semlake.lake.store import Store
from support import plain
from support.models import WORDS

UNDESCRIBED = """
    select table_name from duckdb_columns() where not internal and comment is null
    union select view_name from duckdb_views() where not internal and comment is null
    union select table_name from duckdb_tables() where comment is null"""
MANY = [f"w{number}" for number in range(300)]


def import_states(run, folder, model="m", study="s", words=MANY, seed=0):
    states = 5 + np.random.default_rng(seed).normal(size=(len(words), 4, 8)).astype(np.float32)
    np.savez(folder / "states.npz", words=np.array(words), states=states)
    run("import", "activations", folder / "states.npz", "--study", study, "--model", model, "--strategy", "meaning")
    return states


def publish_project(store):
    with store.scratch() as scratch:
        tables = {"mine": "select unnest(['tiny', 'other']) as study, 1 as N", "totals": "select 1 as n"}
        files = manifest.stage_tables(scratch, {name: duckdb.sql(q).to_arrow_table() for name, q in tables.items()})
        notes = {"name": "lab", "sources": sources_digest(manifest.published_parts(store))}
        notes["reads"] = {"mine": ["counts"], "totals": []}
        notes["descriptions"] = {"mine": ["The lab's own.", {"study": "Whose.", "n": "How many."}]}
        manifest.publish(store, [manifest.Part(("project lab",), "", files, notes=notes)])


def test_every_table_and_column_says_what_it_means(copied, semlake_):
    lake = semlake.Lake(semlake_.lake)
    lake.sql("from counts where study = 'tiny'"), lake.sql("from studies")
    assert lake.sql(UNDESCRIBED).fetchall() == lake.connect().sql(UNDESCRIBED).fetchall() == []
    publish_project(Store(semlake_.lake))
    assert lake.sql(UNDESCRIBED).fetchall() == [("totals",)]
    query = "select column_comment from information_schema.columns where table_name = 'mine' order by ordinal_position"
    assert semlake_("sql", query, "--format=csv") == "COLUMN_COMMENT\nWhose.\nHow many.\n"
    listed = {line.split()[0]: line.split(maxsplit=2)[1:] for line in semlake_("tables").splitlines()}
    assert listed["vocabulary"][0] == "24" and listed["mine"][1].strip() == "The lab's own." and "swaps" not in listed
    assert int(listed["counts"][0]) == semlake_.value("select count(*) from counts")
    assert "0 is the embedding" in semlake_("tables", "swaps") + semlake_("tables", "rsa")


def test_similarity_equals_the_matrix_of_every_kind_of_source(copied, semlake_, tmp_path):
    import_states(semlake_, tmp_path, "other", "tiny", WORDS)
    (tmp_path / "v.vec").write_text("".join(f"{word} {place} 1 {place % 5}\n" for place, word in enumerate(WORDS[1:])))
    semlake_("import", "vectors", tmp_path / "v.vec", "--study", "tiny", "--name", "v")
    lake, words = semlake.Lake(semlake_.lake), {"words": WORDS}
    query = """select similarity('tiny', 'llama', $source, $layer, a, b, strategy := 'meaning')
        from unnest($words) with ordinality x(a, i), unnest($words) with ordinality y(b, j) order by i, j"""
    with pytest.warns(UserWarning, match="tables of the study 'tiny' are out of date"):
        for source, layer in [("meaning", 2), ("scored_choice", None), ("consensus", None), ("v", None)]:
            found = lake.sql(query, {"source": source, "layer": layer, **words}).fetchall()
            matrix = lake.similarity("tiny", "llama", source, layer=layer).loc[WORDS, WORDS].to_numpy()
            assert [value for (value,) in found] == [None if np.isnan(value) else value for value in matrix.flat]
    assert found.count((None,)) == 47
    with pytest.warns(UserWarning, match="out of date"):
        lake.sql("select similarity('tiny', 'llama', 'scored_choice', null, 'dog', 'cat')").fetchall()


def test_many_layers_in_one_query_equal_the_plain_way_and_are_each_read_once(semlake_, tmp_path, monkeypatch):
    states, reads = import_states(semlake_, tmp_path), []
    monkeypatch.setattr(functions, "LAYER_BYTES", 0)
    monkeypatch.setattr(functions, "BLOCK_BYTES", 0)
    read = Activations._read
    monkeypatch.setattr(Activations, "_read", lambda self, *asked: reads.append(asked[0]) or read(self, *asked))
    lake = semlake.Lake(semlake_.lake)
    query = "select similarity('s', 'm', 'meaning', range % 4, 'w' || range // 4 % 300, 'w299') from range(6000)"
    found = np.reshape(lake.sql(query).fetchall(), (5, 300, 4))
    assert sorted(reads) == [0, 1, 2, 3]
    for layer in range(4):
        expected = plain.cosines(states[:, layer] - states[:, layer].mean(axis=0))[299]
        np.testing.assert_allclose(found[4, :299, layer], expected[:299], atol=1e-5)
        assert (found[0, :, layer] == lake.similarity("s", "m", "meaning", layer=layer).loc[MANY, "w299"]).all()
    query = "select state('s', 'm', 'meaning', range % 4, 'w' || range // 4 % 300) from range(2400)"
    np.testing.assert_array_equal(np.reshape(lake.sql(query).fetchall(), (2, 300, 4, 8))[1], states)


def test_the_functions_give_null_for_what_is_missing_refuse_mistakes_and_follow_the_lake(semlake_, tmp_path):
    import_states(semlake_, tmp_path, words=WORDS[1:])
    lake, pair = semlake.Lake(semlake_.lake), f"select similarity('s', 'm', 'meaning', 1, '{WORDS[1]}', '{WORDS[2]}')"
    before = lake.sql(pair).fetchall()
    import_states(semlake_, tmp_path, "full", words=WORDS)
    for call in ("state('s', 'm', 'meaning', 1, ?)", "similarity('s', 'm', 'meaning', 1, 'cat', ?)"):
        assert lake.sql(f"select {call}", [WORDS[0]]).fetchall() == [(None,)]
        for unknown in (None, "catt"):
            assert lake.sql(f"select {call}", [unknown]).fetchall() == [(None,)]
        for right, wrong, message in [
            ("'s'", "'z'", "no study named 'z'"),
            ("'m'", "'n'", "It has: full"),
            ("'meaning'", "'maening'", "It has: .*meaning"),
            ("1", "9", "There is no layer 9"),
        ]:
            with pytest.raises(semlake.SemlakeError, match=message):
                semlake_("sql", f"select {call}".replace("?", "'cat'").replace(right, wrong))
    with pytest.raises(duckdb.Error, match="give the layer"):
        lake.sql(pair.replace(" 1,", " null,")).fetchall()
    semlake_("remove", "s", "--yes")
    import_states(semlake_, tmp_path, words=WORDS, seed=1)
    with pytest.warns(UserWarning, match="out of date"):
        connection = lake.connect()
    assert before != lake.sql(pair).fetchall() == connection.cursor().sql(pair).fetchall()


def test_a_query_imports_only_what_it_uses(finished):
    script = f"""import semlake, sys
lake = semlake.Lake({str(finished[1].lake)!r})
for query in ("from counts where study = 'tiny'", "select similarity('tiny', 'llama', 'meaning', 1, 'dog', 'cat')"):
    lake.sql(query).fetchall()
    print(*(name for name in ("zarr", "scipy", "pandas", "yaml", "semlake.analysis.steps") if name in sys.modules))"""
    first, second = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert first == "" and set(second.split()) <= {"zarr", "yaml"}


def test_a_study_becomes_one_file_that_stands_alone(copied, semlake_, tmp_path):
    import_states(semlake_, tmp_path, study="other")
    semlake_("build")
    publish_project(Store(semlake_.lake))
    assert "totals is left out, because it has no column `study`" in semlake_(
        "export", "tiny", tmp_path / "x.duckdb", "--identified"
    )
    with pytest.raises(semlake.SemlakeError, match="already exists"):
        semlake_("export", "other", tmp_path / "x.duckdb")
    lake = semlake.Lake(semlake_.lake)
    with duckdb.connect(tmp_path / "x.duckdb", read_only=True, config={"enable_external_access": False}) as file:
        tables = [name for (name,) in file.sql("select table_name from duckdb_tables()").fetchall()]
        assert {"counts", "rsa", "runs", "studies", "mine", "swaps"} <= {*tables}
        for table in {*tables} - {"readme"}:
            own = lake.sql(f"from {table} where study = 'tiny'").fetchall()
            assert sorted(map(repr, file.sql(f"from {table}").fetchall())) == sorted(map(repr, own))
        assert file.sql(UNDESCRIBED).fetchall() == []
    assert (tmp_path / "x.duckdb").read_bytes()[8:20] == b"DUCK" + (64).to_bytes(8, "little")  # that of DuckDB 1.0


def test_an_export_has_nothing_out_of_date_and_leaves_nothing_half_written(copied, semlake_, tmp_path, monkeypatch):
    (out := tmp_path / "out").mkdir()
    publish_project(Store(semlake_.lake))
    import_states(semlake_, tmp_path, "more", "tiny", WORDS)
    import_states(semlake_, tmp_path, study="new")
    with pytest.raises(semlake.SemlakeError, match=r"out of date: its data has changed. Run `semlake analyze"):
        semlake_("export", "tiny", out / "x.duckdb")
    with monkeypatch.context() as patch, pytest.raises(semlake.SemlakeError, match="could not be written"):
        patch.setattr(database, "_contents", lambda *_: ({"runs": "select 1", "rsa": "select error('full')"}, []))
        semlake_("export", "new", out / "x.duckdb")
    assert not list(out.iterdir())
    printed = semlake_("export", "new", out / "x.duckdb")
    assert "has not been analysed" in printed and "mine is left out, because it is out of date" in printed
    with duckdb.connect(out / "x.duckdb") as file:
        assert file.sql("select count(*) from vocabulary").fetchall() == [(300,)]
