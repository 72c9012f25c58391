"""An export identifies nobody by default, and still gives the study's numbers."""

import csv
import random
import shutil

import duckdb
import pytest

import semlake
from semlake.lake import transfer
from semlake.lake.store import Store
from support.models import WORDS
from support.search import holders
from support.studies import Commands

IDS = [f"5f3a9c0de1b2a30017made{number:02}" for number in (7, 3, 11, 5)]
SECRETS = (*IDS, "@example.org", "192.0.2.", "ipaddress", "postcode")
COMPARED = ("counts", "responses", "trials", "rsa", "reliability", "rating_correlations", "properties", "mine")


def save(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *rows])
    return path


@pytest.fixture(scope="module")
def lab(finished, tmp_path_factory):
    """The finished study, with people's associations, ratings of pairs and of words, and a dbt project."""
    folder, rng = tmp_path_factory.mktemp("alice"), random.Random(0)
    run = Commands(shutil.copytree(finished[1].lake, folder / "lake"))
    who = [(id_, f"{id_[-2:]}@example.org", f"192.0.2.{id_[-2:]}") for id_ in IDS]
    header, study = "PROLIFIC_PID,email,IPAddress", ("--study", "tiny")
    rows = [[*each, f"{each[0]}-{cue}", cue, rng.choice(WORDS)] for each in who for cue in WORDS]
    people = save(folder / "people.csv", f"{header},trial,cue,response", rows)
    run("import", "trials", people, *study, "--model", "people", "--paradigm", "free_association")
    pairs = [[*each, *WORDS[at : at + 2], rng.randint(1, 7)] for each in who[1:] for at in range(len(WORDS) - 1)]
    run(
        "import",
        "ratings",
        save(folder / "pairs.csv", f"{header},word1,word2,rating", pairs),
        *study,
        "--name",
        "alike",
    )
    sizes = [[*each[:2], "90210", word, rng.randint(1, 7)] for each in who[:2] for word in WORDS]
    run("import", "properties", save(folder / "sizes.csv", "PROLIFIC_PID,email,postcode,word,size", sizes), *study)
    run("analyze", "tiny")
    run("report", "tiny")
    run("dbt", "init", project := folder / "marts")
    models = {
        "mine": "select study, model, sum(n) as n from {{ source('semlake', 'counts') }} group by all",
        "shouted": "select study, upper(participant) as who from {{ source('semlake', 'participant_trials') }}",
        "downstream": "select study, lower(who) as name from {{ ref('shouted') }}",
    }
    for name, query in models.items():
        (project / f"models/{name}.sql").write_text(query)
    run("dbt", "build", project)
    return run


@pytest.fixture(scope="module")
def private(lab, tmp_path_factory):
    """All that must stay behind. The study's model is a folder among the tests' files."""
    found = (*SECRETS, str(tmp_path_factory.getbasetemp()))
    assert {text for texts in holders(lab.lake, *found).values() for text in texts} == set(found)
    return found


def test_a_lake_is_exported_with_the_same_numbers_and_no_id_column_or_path(lab, private, tmp_path):
    shared = Commands(tmp_path / "shared")
    printed = lab("export", "tiny", shared.lake)
    assert holders(shared.lake, *private, *map(str.upper, IDS)) == {}
    assert "shouted is left out" in printed and "downstream is left out" in printed
    assert "are sound" in shared("verify") and shared.value("select is_current from studies")
    assert (shared.lake / "reports/tiny/report.html").is_file()
    assert "participants' ids are replaced" in (shared.lake / "README.md").read_text()
    query = "select participant, min(run) from participant_trials group by all order by all"
    assert shared.rows(query) == [(f"anon{run + 1}", run) for run in range(4)]
    assert [run for _, run in lab.rows(query)] == [0, 1, 2, 3]
    for table in COMPARED:
        assert shared.rows(f"from {table} order by all") == lab.rows(f"from {table} order by all") != [], table
    lab("export", "tiny", shared.lake)
    assert (shared.lake / "README.md").read_text().count("## tiny") == 1
    # Built from the anonymous raw data alone, the tables are the same again.
    (shared.lake / "manifest.json").unlink()
    shutil.rmtree(shared.lake / "tables")
    shared("analyze", "tiny")
    for table in ("counts", "responses", "participant_trials", "properties"):
        columns = "* exclude (participant, details)" if table == "participant_trials" else "*"
        assert shared.rows(query := f"select {columns} from {table} order by all") == lab.rows(query), table
    assert holders(shared.lake, *private) == {}


def test_a_database_is_exported_with_no_id_column_or_path(lab, private, tmp_path):
    lab("export", "tiny", path := tmp_path / "tiny.duckdb")
    assert holders(path, *private, *map(str.upper, IDS)) == {}
    with duckdb.connect(path, read_only=True) as file:
        assert file.sql("select count(distinct participant) from pair_ratings").fetchall() == [(3,)]
        assert "own dbt project: mine" in file.sql("from readme").fetchall()[0][0]
        assert file.sql("from mine order by all").fetchall() == lab.rows("from mine order by all")


@pytest.mark.parametrize("name", ["moved", "moved.duckdb"])
def test_an_identified_export_keeps_everything(lab, private, tmp_path, name):
    assert "left out" not in lab("export", "tiny", tmp_path / name, "--identified")
    # A number that describes a person, and no word, is in the raw data and in no table.
    expected = set(private) - {*["postcode"] * name.endswith(".duckdb")}
    assert {text for texts in holders(tmp_path / name, *private).values() for text in texts} == expected


def test_texts_with_a_column_of_people_are_exported_only_as_identified(semlake_, tmp_path):
    rows = [[f"Essay {number} is about cats.", IDS[number % 4]] for number in range(12)]
    semlake_("import", "texts", save(tmp_path / "essays.csv", "text,participant", rows), "--study", "essays")
    with pytest.raises(semlake.SemlakeError, match="the column 'participant'"):
        semlake_("export", "essays", tmp_path / "shared")
    assert not (tmp_path / "shared").exists()


def test_an_export_that_a_removal_overlaps_says_so_and_leaves_nothing(copied, semlake_, tmp_path, monkeypatch):
    copy, shared = transfer._copy_shard, Commands(tmp_path / "shared")

    def copy_then_remove(*arguments):
        copy(*arguments)
        monkeypatch.setattr(transfer, "_copy_shard", copy)
        semlake_.start("remove", "tiny", "--yes").communicate()

    monkeypatch.setattr(transfer, "_copy_shard", copy_then_remove)
    with pytest.raises(semlake.SemlakeError, match="meanwhile removed the study 'tiny'"):
        semlake_("export", "tiny", shared.lake)
    assert "are sound" in shared("verify") and not Store(shared.lake).shards("attempts")


def test_a_participants_id_never_leaves_as_a_name(semlake_, tmp_path):
    own = save(tmp_path / f"{IDS[0]}.csv", "participant,word,size", [[IDS[0], word, len(word)] for word in WORDS])
    with pytest.raises(semlake.SemlakeError, match="Give a --name"):
        semlake_("import", "properties", own, "--study", "s")
    answers = save(tmp_path / "answers.csv", "participant,cue,response", [[IDS[0], "dog", "cat"]])
    semlake_("import", "trials", answers, "--study", "s", "--model", IDS[0], "--paradigm", "free_association")
    with pytest.raises(semlake.SemlakeError, match="cannot replace a name"):
        semlake_("export", "s", tmp_path / "shared")
