"""What `remove` deletes, what it spares, and what the commands beside it notice."""

import shutil
import time

import numpy as np
import pyarrow.parquet as pq
import pytest

import semlake
from semlake.analysis import loop
from semlake.flows.jobs import base
from semlake.flows.tables import dbt
from semlake.lake import imports, manifest, removal
from semlake.lake.errors import RemovedError
from semlake.lake.removal import Removal
from semlake.lake.storage import scratch
from semlake.lake.store import Store
from semlake.lake.withdrawal import Withdrawal
from support.buckets import machine, new_address, server  # noqa: F401
from support.people import FILES, LEAVES, MAIL, STAY, WORDS, import_people, rows, save
from support.search import holders
from support.servers import Watched
from support.studies import Commands, write_study

pytestmark = pytest.mark.filterwarnings("ignore:The (tables|results) of the")
TRIALS = ["trials"]


def tables(run, study="s"):
    """Returns the study's rows in each table that does not tell its history."""
    lake = semlake.Lake(run.lake)
    names = {table for part in manifest.published_parts(Store(run.lake)).values() for table in part["files"]}
    query = 'from "{}" where study = ?'
    return {name: sorted(map(repr, lake.sql(query.format(name), [study]).fetchall())) for name in names}


def add_states(run, folder, study="s"):
    np.savez(folder / "states.npz", words=np.array(WORDS), states=np.random.default_rng(0).normal(size=(12, 2, 8)))
    run("import", "activations", folder / "states.npz", "--study", study, "--model", "m", "--strategy", "meaning")


def remove(run, study, **selection):
    Removal.plan(Store(run.lake), study, selection).carry_out()


@pytest.fixture(scope="module")
def never_had(tmp_path_factory):
    run = Commands((folder := tmp_path_factory.mktemp("never")) / "lake")
    import_people(run, folder, STAY)
    add_states(run, folder)
    run("analyze", "s")
    return tables(run)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    run = Commands((folder := tmp_path_factory.mktemp("built")) / "lake")
    import_people(run, folder, [LEAVES, *STAY], "gone", TRIALS)
    import_people(run, folder, STAY, "kept", TRIALS)
    run("build")
    return run


@pytest.fixture
def two(built, semlake_):
    """A lake with the built studies `gone` and `kept`."""
    shutil.copytree(built.lake, semlake_.lake)
    return semlake_


@pytest.mark.parametrize("place", ["folder", pytest.param("bucket", marks=pytest.mark.slow)])
def test_after_a_withdrawal_no_file_has_the_person_and_the_rest_is_as_without_them(place, never_had, tmp_path, request):
    cache = request.getfixturevalue("machine")("first") if place == "bucket" else None
    run = Commands(new_address() if cache else tmp_path / "lake")
    import_people(run, tmp_path, [LEAVES], kinds=TRIALS)
    run("build")  # these tables are superseded later
    import_people(run, tmp_path, [STAY[0], LEAVES, *STAY[1:]])
    add_states(run, tmp_path)
    run("analyze", "s")
    if not cache:
        run("report", "s")
        run("dbt", "init", tmp_path / "own")
        (tmp_path / "own/models/who.sql").write_text("select participant from semlake.participant_trials")
        run("dbt", "build", tmp_path / "own")
    places = [run.lake, *filter(None, [cache])]
    assert all(len(holders(each, LEAVES)) > len(FILES) and holders(each, MAIL) for each in places)
    with pytest.raises(semlake.SemlakeError, match=f"has no participant 'withdrew-5f3'. Did you mean '{LEAVES}'"):
        run("remove", "s", "--participant", LEAVES[:-1], "--yes")
    said = run("remove", "s", "--participant", LEAVES, "--yes")
    assert LEAVES not in said and "Your own files are not changed" in said and ("lake.duckdb" in said) == (not cache)
    assert [holders(each, LEAVES, MAIL) for each in places] == [{}] * len(places)
    run("analyze", "s")
    assert tables(run) == never_had and "are sound" in run("verify")
    assert ("remove", "finished") in run.rows("select command, outcome from runs")


def test_a_withdrawal_from_a_study_files_ratings_outlasts_the_next_run(semlake_, tmp_path):
    save(tmp_path / "r.csv", FILES["ratings"][0], [row for each in (LEAVES, *STAY) for row in rows("ratings", each)])
    save(tmp_path / "n.csv", FILES["norms"][0], rows("norms", LEAVES))
    body = '[[ratings]]\nname = "rated"\nfile = "r.csv"\n[[norms]]\nname = "summed"\nfile = "n.csv"\n'
    with Watched() as hosted:
        study = hosted_study(tmp_path, hosted, ["a"], body)
        semlake_("fetch", study)
        said = semlake_("remove", "s", "--participant", LEAVES, "--yes")
        assert "brings nothing back" in said and "has 'summed' only as sums or means" in said
        semlake_("fetch", study)
    assert not holders(semlake_.lake, LEAVES)
    assert [imports.participants(shard) for shard in Store(semlake_.lake).shards("ratings")] == [set(STAY)]


def test_a_withdrawal_from_a_lake_of_format_2(unpacked, tmp_path):
    run = Commands(shutil.copytree(unpacked / "format2/lake", tmp_path / "lake"))
    query = "select participant, cue, list(response order by position) from participant_trials "
    query += "join responses using (study, model, paradigm, condition, trial_id) "
    query += "where reading = 'repaired' group by all order by all"
    before = run.rows(query)
    person = before[0][0]
    run("remove", "causal", "--participant", person, "--yes")
    assert run.rows(query) == [row for row in before if row[0] != person] != []
    for path in run.lake.rglob("*.parquet"):  # the id is too short to be searched for as text
        assert person not in pq.ParquetFile(path).read().to_pydict().get("participant", ())
    assert "are sound" in run("verify")


def test_a_withdrawal_from_a_lake_of_format_1_spares_what_has_no_participants(released, tmp_path):
    def raw():
        return {path: each for path, each in released.files("raw/**/*").items() if "rated" not in str(path)}

    before = raw()
    import_people(released, tmp_path, [LEAVES, *STAY], "words", ["ratings"])
    released("remove", "words", "--participant", LEAVES, "--yes")
    assert raw() == before and not holders(released.lake, LEAVES) and "are sound" in released("verify")


def test_an_import_that_was_set_aside_leaves_its_study_incomplete(semlake_, tmp_path):
    def damage(person):
        [shard] = (each for each in Store(semlake_.lake).shards("attempts") if person in imports.participants(each))
        with (shard.folder / "data.parquet").open("ab") as file:
            file.write(b"?")
        assert "--set-aside s" in semlake_("verify", "--repair")

    def is_complete():
        return semlake_.value("select is_complete from studies")

    for person in (LEAVES, *STAY):
        import_people(semlake_, tmp_path, [person], kinds=TRIALS)
    damage(STAY[0])
    semlake_("analyze", "s")
    assert not is_complete() and semlake_.rows("select distinct is_complete from reliability") == [(False,)]
    import_people(semlake_, tmp_path, STAY[:1], kinds=TRIALS)
    assert is_complete()
    damage(LEAVES)
    assert holders(semlake_.lake / "damaged", LEAVES) and not is_complete()
    semlake_("remove", "s", "--participant", LEAVES, "--yes")
    assert not holders(semlake_.lake, LEAVES) and not is_complete()
    semlake_("remove", "s", "--set-aside", "--yes")
    assert is_complete() and semlake_.value("select count(distinct participant) from participant_trials") == len(STAY)


def test_a_study_goes_with_all_its_copies_and_the_users_own_files_stay(two, monkeypatch):
    store, mine = Store(two.lake), ["tables/counts/mine.parquet", "reports/gone/figures/mine.pdf", "tmp/me@home/a"]
    store.write_report("gone", {"report.html": b'<a href="figures/a.csv">', "figures/a.csv": LEAVES.encode()})
    ours = ["damaged/1/raw/ratings/study=gone/reference=r/shard=all/data.parquet", "superseded/gone/raw/a/study=gone/a"]
    ours += ["tmp/answers/gone/a", "tmp/analysis/gone/a.npz", f"tables/counts/{'0' * 32}.parquet"]
    ours += [f"tmp/{'0' * 32}@dead-node/work/a"]
    for name in (*mine, *ours):
        (two.lake / name).parent.mkdir(parents=True, exist_ok=True)
        (two.lake / name).write_text(LEAVES if name in ours else "mine")
    (two.lake / f"tmp/{'0' * 32}@dead-node" / scratch.TAGS).write_text(removal.tag_of("gone"))
    (two.lake / f"tmp/{'0' * 32}.owner").write_text("1\ndead-node\n")
    before = tables(two, "kept")
    two("remove", "gone", "--yes")
    assert not holders(two.lake, LEAVES, MAIL)
    assert set(holders(two.lake, "gone")) == {"reports/gone", "reports/gone/figures", mine[1]}
    later = time.time() + 8 * 24 * 3600
    monkeypatch.setattr(time, "time", lambda: later)
    with store.scratch():
        manifest.publish(store, [])
    assert all((two.lake / name).exists() for name in mine) and tables(two, "kept") == before


@pytest.mark.parametrize("other", ["thesis.docx", "manifest.json", "lake.json", "tables/mine/a.parquet"])
def test_no_lake_is_made_in_a_folder_that_holds_other_things(semlake_, tmp_path, other):
    (path := semlake_.lake / other).parent.mkdir(parents=True)
    path.write_text("{}")
    with pytest.raises(semlake.SemlakeError, match="has other files and is not a lake"):
        import_people(semlake_, tmp_path, STAY, kinds=TRIALS)
    with pytest.raises(semlake.SemlakeError, match="There is no lake"):
        semlake_("verify", "--repair")
    assert [each for each in semlake_.lake.rglob("*") if each.is_file()] == [path] and path.read_text() == "{}"
    shutil.move(semlake_.lake / other.partition("/")[0], semlake_.lake / ".hidden")
    import_people(semlake_, tmp_path, STAY, kinds=TRIALS)


def once_before(monkeypatch, module, name, action):
    plain, waiting = getattr(module, name), [action]

    def preceded(*arguments, **options):
        if waiting:
            waiting.pop()()
        return plain(*arguments, **options)

    monkeypatch.setattr(module, name, preceded)


@pytest.mark.parametrize("step", ["prepare_sources", "run_dbt"])
def test_a_build_of_all_studies_goes_on_without_the_removed_one(two, tmp_path, monkeypatch, step):
    for study in ("gone", "kept"):
        import_people(two, tmp_path, ["late"], study, TRIALS)
    once_before(monkeypatch, dbt, step, lambda: remove(two, "gone"))
    two("build")
    assert two.rows("select study, count(distinct participant) from participant_trials group by all") == [("kept", 4)]
    assert not holders(two.lake, "gone", LEAVES) and "are sound" in two("verify")


@pytest.mark.parametrize("study", ["gone", "kept"])
def test_an_analysis_stops_with_the_cause_only_if_its_own_study_is_removed(two, monkeypatch, study):
    once_before(monkeypatch, loop, "_run", lambda: remove(two, "gone"))
    if study == "gone":
        with pytest.raises(RemovedError, match="has meanwhile removed the study 'gone'"):
            two("analyze", study)
    else:
        two("analyze", study)
        assert two.rows("select study, is_current from studies") == [("kept", True)]
    assert not holders(two.lake, "gone", LEAVES)


def test_a_query_stops_with_the_cause_only_if_it_reads_what_was_removed(two):
    from semlake.api import open_catalog

    catalog, query = open_catalog(Store(two.lake), print), "select sum(n) from counts where study = 'kept'"
    expected, unread = two.rows(query), semlake.Lake(two.lake).sql(query)
    [shard] = Store(two.lake).shards("attempts", study="gone")
    remove(two, "gone")
    assert unread.fetchall() == catalog.sql(query).fetchall() == expected
    for read in (lambda: catalog.sql("from counts"), shard.read):
        with pytest.raises(RemovedError, match="has meanwhile removed data that this one was reading"):
            read()


def test_a_stopped_removal_bars_only_its_own_study_until_it_is_repeated(two, tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    once_before(monkeypatch, Removal, "_delete_shards", interrupt)
    two("remove", "gone", "--participant", LEAVES, "--yes", status=130)
    for barred in (["analyze", "gone"], ["remove", "gone", "--model", "people", "--yes"]):
        with pytest.raises(semlake.SemlakeError, match="is under way, or was stopped"):
            two(*barred)
    two("build")
    import_people(two, tmp_path, ["late"], "kept", TRIALS)
    two("remove", "gone", "--participant", LEAVES, "--yes")
    assert not holders(two.lake, LEAVES)


def hosted_study(folder, hosted, labels, more=""):
    model = '{{ id = "m", label = "{}", backend = "http", base_url = "{}", max_retries = 0, concurrency = 1 }}'
    body = f'{more}[free_association]\nruns = 2\nprompt = "words {{cue}}"\n'
    models = [model.format(label, hosted.url) for label in labels]
    return write_study(folder / "s.toml", models, body, name="s", words=WORDS)


def test_a_collection_stops_paying_when_its_study_is_removed(semlake_, tmp_path, monkeypatch):
    monkeypatch.setattr(base, "LOOK_FOR_REMOVAL_SECONDS", 0)
    with Watched() as hosted:
        plain = hosted.reply

        def reply(*request):
            if hosted.n_paid == 5 and Store(semlake_.lake).find_study("s"):
                remove(semlake_, "s")
            return plain(*request)

        hosted.reply = reply
        with pytest.raises(RemovedError, match="has meanwhile removed the study 's'"):
            semlake_("collect", hosted_study(tmp_path, hosted, ["a", "b"]))
    assert hosted.n_paid == 6
    assert {path.name for path in semlake_.lake.rglob("*") if path.is_file()} == {"lake.json", "manifest.json"}


def test_removed_answers_never_return_and_those_of_another_model_are_kept(semlake_, tmp_path):
    with Watched() as hosted:
        study, answers = hosted_study(tmp_path, hosted, ["a", "b"]), semlake_.lake / "tmp/answers"
        for label in "ab":
            hosted.credit = hosted.n_paid + 10
            with pytest.raises(semlake.SemlakeError, match="no credit"):
                semlake_("collect", study, "--model", label)
        elsewhere = shutil.copytree(answers, tmp_path / "another machine")
        semlake_("remove", "s", "--model", "a", "--yes")
        assert [path.name for path in answers.glob("s/*")] == ["model=b"]
        shutil.copytree(elsewhere, answers, dirs_exist_ok=True)
        hosted.credit = 1000
        semlake_("collect", study)
    assert hosted.n_paid == 10 + 2 * 24 and not any(path.is_file() for path in answers.rglob("*"))


def test_a_withdrawal_names_where_else_the_id_stays(semlake_, tmp_path):
    (path := tmp_path / "a.csv").write_text("participant,word1,word2,rating\nann,dog,cat,5\nbob,dog,cat,6\n")
    for study, name in (("s", "first"), ("s", "second"), ("t", "third")):
        semlake_("import", "ratings", path, "--study", study, "--name", name)
    said = " ".join(Withdrawal(Store(semlake_.lake), "s", {"reference": "first"}, "ann").notes())
    assert "The same id stays in this study, in second. The same id stays in the study t, in third." in said
