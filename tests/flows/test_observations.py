"""However observations are split into files, and in whatever order those come, the lake is that of one clean file."""

import csv
import random
import shutil
from collections import Counter
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from semlake import Lake, SemlakeError
from semlake.analysis.facts import Facts
from semlake.flows.tables.imported import imported_attempts
from semlake.lake import imports
from semlake.lake.contents import Contents
from semlake.lake.shards import Shard
from semlake.lake.sharing import readme
from semlake.lake.store import Store
from support.studies import Commands

WORDS = "dog cat horse cow apple bread cheese milk car train boat bus".split()
PEOPLE = ["p1", "p2", "p10", "ann", "bob"]
ASSOCIATION = ("trials", "--paradigm", "free_association", "--model")
CHOICE = ("trials", "--paradigm", "forced_choice", "--model")
OF_PEOPLE = (*ASSOCIATION, "people")


@pytest.fixture
def add(semlake_, tmp_path):
    """Imports a table, given as its lines, into the study `s`."""
    numbers = count()

    def run(command, *lines):
        (path := tmp_path / f"{next(numbers)}.csv").write_text("\n".join(lines), encoding="utf-8")
        return semlake_("import", command[0], path, *command[1:], "--study", "s")

    return run


def held(run, study="s"):
    return Contents.load(Store(run.lake), study)


def trials(run, *columns, study="s"):
    study = held(run, study)
    tables = (imported_attempts(shards, study.spellings) for shards in study.imported_series.values())
    return [tuple(row.values()) for table in tables for row in table.select(columns).to_pylist()]


def every_kind(rng):
    """Returns each import's command, its header, its observations as lists of rows, and whether files may overlap."""

    def cased(word):
        return rng.choice([word] * 4 + [word.upper(), word.title()])

    def near(cue, n):
        pool = WORDS[WORDS.index(cue) // 4 * 4 :][:4] + rng.sample(WORDS, 4)
        return rng.sample(sorted(set(pool) - {cue}), n)

    def listed(cue):
        offered = near(cue, 3)
        return ", ".join(offered), rng.choice(offered)

    def alone(rows):
        return [[row] for row in rows]

    cells = [(person, cue) for person in PEOPLE for cue in WORDS]
    runs = [(run, cue) for run in range(4) for cue in WORDS]
    pairs = rng.sample([(one, other) for one in WORDS for other in WORDS if one < other], 12)
    triplets = list(dict.fromkeys(tuple(rng.sample(WORDS, 3)) for _ in range(15)))
    return [
        (
            OF_PEOPLE,
            "participant,cue,R1,R2,rt",
            alone([p, cased(c), *near(c, 2), rng.randint(1, 999)] for p, c in cells),
            True,
        ),
        (
            (*ASSOCIATION, "long"),
            "participant,cue,position,response,rt",
            alone(
                [p, c, at, w, rng.randint(1, 999)]
                for p, c in cells
                for at, w in enumerate(near(c, rng.randint(1, 3)), 1)
            ),
            True,
        ),
        (
            (*ASSOCIATION, "twice"),
            "participant,trial,cue,response",
            alone([p, 6 * n + WORDS.index(c), cased(c), *near(c, 1)] for p, c in cells for n in (0, 2)),
            True,
        ),
        ((*ASSOCIATION, "lwow"), "cue,R1,R2,R3", alone([cased(c), *near(c, 3)] for _, c in runs), False),
        (
            (*ASSOCIATION, "text"),
            "run,input,output",
            alone([run, cased(c), ", ".join(near(c, 3))] for run, c in runs),
            True,
        ),
        (
            (*ASSOCIATION, "parsed"),
            "run,input,position,association",
            alone([run, c, at, w] for run, c in runs for at, w in enumerate(near(c, 3), 1)),
            True,
        ),
        (
            (*CHOICE, "people"),
            "participant,cue,candidates,response",
            alone([p, cased(c), *listed(c)] for p, c in cells),
            True,
        ),
        (
            (*CHOICE, "text"),
            "trial_id,input,candidates,output",
            alone([n, c, ", ".join(own := near(c, 3)), ", ".join(own[:2])] for n, (_, c) in enumerate(runs)),
            True,
        ),
        (
            ("triplets", "--name", "people"),
            "participant,word1,word2,word3,odd",
            # With no trial column, a participant's repeats of one triplet have to stay in one file.
            [[[p, *map(cased, t), rng.choice(t)] for _ in range(rng.randint(1, 2))] for p in PEOPLE for t in triplets],
            True,
        ),
        (
            ("triplets", "--name", "crowd"),
            "word1,word2,word3,odd",
            alone([*t, rng.choice(t)] for t in triplets * 2),
            False,
        ),
        (
            ("ratings", "--name", "rated"),
            "participant,word1,word2,rating",
            alone([p, *map(cased, pair), rng.randint(1, 7)] for p in PEOPLE for pair in pairs),
            True,
        ),
        (("ratings", "--name", "means"), "word1,word2,rating", alone([*pair, rng.random()] for pair in pairs), True),
        (
            ("properties", "--name", "felt"),
            "participant,word,size",
            alone([p, cased(c), rng.random()] for p, c in cells),
            True,
        ),
        (("properties", "--name", "known"), "word,kind", alone([c, rng.choice("ab")] for c in WORDS), True),
        (
            ("norms", "--name", "given"),
            "participant,cue,R1,R2,R3",
            alone([p, cased(c), *map(cased, near(c, 3))] for p, c in cells),
            True,
        ),
        (("norms", "--name", "pooled"), "cue,R1,R2,R3", alone([c, *map(cased, near(c, 3))] for _, c in runs), False),
        (
            ("norms", "--name", "counted"),
            "cue,response,count",
            alone([c, cased(w), rng.randint(1, 9)] for c in WORDS for w in near(c, 3)),
            True,
        ),
    ]


def save(path, header, observations):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header.split(","), *(row for rows in observations for row in rows)])
    return path


def every_table(run):
    lake, query = Lake(run.lake), "select table_name from information_schema.tables"
    names = {name for (name,) in lake.sql(query).fetchall()} - {"runs", "studies"}
    return {name: Counter(map(repr, lake.sql(f'from "{name}"').fetchall())) for name in names}


@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.slow), pytest.param(2, marks=pytest.mark.slow)])
def test_any_split_order_and_overlap_gives_the_tables_and_results_of_one_file(seed, tmp_path):
    rng, clean, split = random.Random(seed), Commands(tmp_path / "clean"), Commands(tmp_path / "split")
    np.savez(tmp_path / "s.npz", words=WORDS, states=np.random.default_rng(seed).normal(size=(len(WORDS), 2, 8)))
    states = ("activations", tmp_path / "s.npz", "--model", "m", "--strategy", "meaning")
    clean("import", *states, "--study", "s")
    arrivals = [states]
    for number, (command, header, observations, may_overlap) in enumerate(every_kind(rng)):
        clean(
            "import", command[0], save(tmp_path / f"{number}.csv", header, observations), *command[1:], "--study", "s"
        )
        parts = [[], [], []]
        for each in rng.sample(observations, len(observations)):
            for part in rng.sample(parts, rng.randint(1, 2) if may_overlap else 1):
                part.append(each)
        folder = tmp_path / str(number)
        paths = [save(folder / f"{place}.csv", header, part) for place, part in enumerate(parts) if part]
        again = save(tmp_path / f"{number}-again.csv", header, max(parts, key=len)[::-1])
        sources = [*rng.choice([paths, [folder], [paths[0], folder]]), again]
        arrivals += [(command[0], source, *command[1:]) for source in sources]
    for arrival in rng.sample(arrivals, len(arrivals)):
        split("import", *arrival, "--study", "s")
    few = "comparison_permutations = 9\nchoice_permutations = 9\nalignment_permutations = 9\nbudgets = [0.5]"
    (tmp_path / "few.toml").write_text(f"[analysis]\n{few}")
    for run in clean, split:
        run("analyze", "s", "--config", tmp_path / "few.toml")
    expected, found = every_table(clean), every_table(split)
    assert all(
        expected[name] for name in ("rsa", "reliability", "rating_correlations", "triplet_choices", "properties")
    )
    assert clean.value("select count(*) from trials where model = 'twice'") == 2 * len(PEOPLE) * len(WORDS)
    assert clean.value("select count(*) from vocabulary") == len(WORDS)
    assert [name for name in expected if found[name] != expected[name]] == []


@pytest.mark.parametrize(
    ("command", "header", "row", "other", "advice"),
    [
        (OF_PEOPLE, "participant,cue,R1", "p1,dog,cat", "p1,DOG,bone", "`trial` or `run`"),
        (OF_PEOPLE, "participant,trial,cue,R1", "p1,01,dog,cat", "p1,1.0,dog,bone", "`trial` or `run`"),
        ((*ASSOCIATION, "m"), "run,input,output", "0,dog,cat", "0,dog,bone", "another `run`"),
        ((*CHOICE, "m"), "trial_id,input,candidates,output", '1,a,"b,c",b', '1,b,"a,c",a', "`trial_id`"),
        (("triplets", "--name", "n"), "subject,w1,w2,w3,odd", "1,a,b,c,a", "1,a,b,c,b", "`trial` or `run`"),
        (("ratings", "--name", "n"), "subject,w1,w2,rating", "1,a,b,3", "1,a,b,4", "`trial` or `run`"),
        (("ratings", "--name", "n"), "w1,w2,rating", "a,b,3", "a,b,4", "another file as 'n'"),
        (("properties", "--name", "n"), "subject,word,size", "1,a,3", "1,a,4", "`trial` or `run`"),
        (("norms", "--name", "n"), "subject,cue,R1,R2,R3", "1,a,b,c,d", "1,a,b,c,e", "`trial` or `run`"),
        (("norms", "--name", "n"), "cue,response,count", "a,b,3", "a,b,4", "another file as 'n'"),
    ],
)
def test_a_file_that_disagrees_is_refused_and_changes_nothing(add, semlake_, command, header, row, other, advice):
    add(command, header, row)
    before = semlake_.files()
    assert "that another file or an earlier import has already" in add(command, header, row)
    with pytest.raises(SemlakeError, match=advice):
        add(command, header, other)
    assert semlake_.files() == before


def test_a_trial_column_tells_a_second_session_from_the_first_exported_again(add, semlake_):
    add(OF_PEOPLE, "participant,cue,R1", "p1,dog,cat", "p1,sun,hot")
    assert "has 0 more" in add(OF_PEOPLE, "participant,trial,cue,R1", "p1,1,dog,cat", "p1,2,sun,hot")
    assert "has 2 more" in add(OF_PEOPLE, "participant,run,cue,R1", "p1,2,dog,cat", "p1,2,sun,moon")
    assert sorted(trials(semlake_, "cue", "parsed")) == [*[("dog", ["cat"])] * 2, ("sun", ["hot"]), ("sun", ["moon"])]


@pytest.mark.parametrize(
    "lines",
    [("run,input,output", "0,dog,cat"), ("run,input,association,position", "0,dog,cat,1"), ("cue,R1", "dog,cat")],
)
def test_answers_of_another_kind_do_not_join_peoples_words(add, lines):
    add(OF_PEOPLE, "participant,cue,R1", "p1,dog,cat")
    with pytest.raises(SemlakeError, match=r"are words with participants, and .* without participants"):
        add(OF_PEOPLE, *lines)
    with pytest.raises(SemlakeError, match="has picks from triplets"):
        add(("triplets", "--name", "people", "--paradigm", "free_association"), "subject,w1,w2,w3,odd", "1,a,b,c,a")


def test_one_wordy_answer_loses_no_word_and_sets_nobody_elses_number(add, semlake_):
    add(OF_PEOPLE, "participant,cue,response", 'p1,dog,"a, b, c, d, e"')
    add(OF_PEOPLE, "participant,cue,response", *(f"p2,{cue},sky" for cue in WORDS))
    assert [n for (n,) in trials(semlake_, "n_asked")] == [5] + [1] * len(WORDS)


def test_a_models_ten_words_all_count_unless_fewer_were_asked_for(add, semlake_):
    lines = ["run,input,association,position", *(f"0,sky,{word},{at}" for at, word in enumerate(WORDS[:10], 1))]
    add((*ASSOCIATION, "all"), *lines)
    assert "leave out 6 later words" in add((*ASSOCIATION, "some", "--asked", "4"), *lines)
    semlake_("build")
    assert semlake_.rows("select model, sum(n) from counts group by all order by all") == [("all", 10), ("some", 4)]


def test_answers_without_participants_are_not_dealt_evenly_to_the_halves(add, semlake_):
    add(OF_PEOPLE, "cue,R1", *(f"dog,{word}" for word in WORDS * 2))
    halves = [{word for run, [word] in trials(semlake_, "run", "parsed") if run % 2 == half} for half in (0, 1)]
    assert halves[0] != halves[1] and sorted(trials(semlake_, "run")) == [(run,) for run in range(24)]


def test_a_word_takes_the_spelling_of_most_participants_unless_a_model_had_both(add, semlake_):
    add(OF_PEOPLE, "participant,cue,R1", "1,PARIS,a", "1,Essen,b", "1,essen,c")
    add(OF_PEOPLE, "participant,cue,R1", "2,Paris,a", "3,Paris,b")
    assert held(semlake_).words == ["Paris", "essen"]
    add((*ASSOCIATION, "m"), "run,input,output", "0,Essen,a", "0,essen,b", "0,PARIS,c")
    assert held(semlake_).words == ["Essen", "Paris", "essen"]
    assert {cue for (cue,) in trials(semlake_, "cue")} == {"Essen", "Paris", "essen"}
    with pytest.raises(SemlakeError, match="differ only in letter case"):
        add(("triplets", "--name", "people"), "w1,w2,w3,odd", "dog,DOG,sun,sun")


def test_norms_and_properties_join_letter_cases(add, semlake_):
    add(("norms", "--name", "n"), "cue,response,count", "dog,cat,3", "dog,Cat,2", "DOG,cat,1")
    add(("properties", "--name", "p"), "participant,word,size", "1,dog,2", "2,DOG,5")
    assert held(semlake_).references("norms")["n"].to_pylist() == [{"cue": "dog", "response": "cat", "n": 6}]
    assert held(semlake_).references("properties")["p"].select(["word", "number"]).to_pylist() == [
        {"word": "dog", "number": 3.5}
    ]


def test_a_column_that_two_files_of_properties_share_is_named_after_each(add, semlake_):
    add(OF_PEOPLE, "participant,cue,R1", "1,dog,cat")
    add(("properties", "--name", "a"), "participant,word,size,rt", "1,dog,2,300")
    add(("properties", "--name", "b"), "participant,word,valence,rt", "1,dog,7,500")
    assert Facts.of(held(semlake_)).properties == {"size": [2], "valence": [7], "a/rt": [300], "b/rt": [500]}
    with pytest.raises(SemlakeError, match="pass --name a"):
        add(("properties",), "participant,word,size,rt", "2,dog,3,400")


def test_psychopy_and_jspsych_logs_give_their_trials_and_count_the_rest(add, semlake_):
    said = add(
        (*OF_PEOPLE, "--columns", "response=textbox.text"),
        "cue,trials.thisN,textbox.text,participant,session,psychopyVersion",
        *(",,,p1,001,2024.1", "dog,0,cat,p1,001,2024.1", "sun,1,None,p1,001,2024.1", "dog,2,bone,p1,001,2024.1"),
    )
    assert "Skipped 1 row with no item and 1 row with no response." in said
    lines = ["<p>Welcome</p>,null,html,0,p2", "+,null,html,1,p2", 'sun,"{""Q0"":""hot""}",survey-text,2,p2']
    add(OF_PEOPLE, "stimulus,response,trial_type,trial_index,subject_id", *lines)
    assert trials(semlake_, "run", "candidate_group", "cue", "parsed") == [
        (0, 0, "dog", ["cat"]),
        (0, 1, "dog", ["bone"]),
        (1, 0, "sun", ["hot"]),
    ]


def test_an_import_reads_no_more_as_the_other_participants_grow(add, monkeypatch):
    read, of = [], Shard.of.__func__
    monkeypatch.setattr(Shard, "of", classmethod(lambda *arguments: read.append(1) or of(*arguments)))
    n_read = []
    for number in range(12):
        read.clear()
        add(OF_PEOPLE, "participant,cue,R1", f"p{number},dog,cat")
        n_read.append(len(read))
    assert n_read[-1] == n_read[1]


def test_a_shard_made_anew_is_the_one_that_its_rows_would_have_been_imported_as(add, semlake_):
    add(OF_PEOPLE, "participant,cue,R1,rt", "p1,dog,cat,3", "p2,sun,hot,4")
    [both] = held(semlake_).shards["attempts"]
    alone = imports.rewritten(both_store := Store(semlake_.lake), "attempts", both, lambda rows: rows[1:])
    add(OF_PEOPLE, "participant,cue,R1,rt", "p2,sun,hot,4")
    assert {shard.folder for shard in both_store.shards("attempts", study="s")} == {both.folder, alone.folder}
    assert (alone.notes.words, alone.notes.trials) == (["sun"], 1)


def test_further_files_join_the_people_in_a_lake_of_format_2(unpacked, tmp_path):
    shutil.copytree(unpacked / "format2/lake", tmp_path / "lake")
    run, columns = Commands(tmp_path / "lake"), ("participant", "run", "trial_id", "cue", "parsed", "n_asked")
    [[shard]] = held(run, "causal").imported_series.values()
    stored = [tuple(row.values()) for row in shard.read().select(columns).to_pylist()]
    assert sorted(trials(run, *columns, study="causal")) == sorted(stored)
    rows = [[person, cue, ", ".join(words)] for person, _, _, cue, words, _ in stored]
    path = save(tmp_path / "later.csv", "participant,cue,response", [rows, [["0 first", *rows[0][1:]]]])
    assert "has 1 more" in run("import", "trials", path, *OF_PEOPLE[1:], "--study", "causal")
    assert trials(run, "participant", "run", study="causal")[:2] == [("0 first", 0), (min(rows)[0], 1)]


def test_a_study_is_incomplete_until_the_very_file_that_it_lost_comes_again(add, semlake_):
    first, store = ("participant,cue,R1", "p1,dog,cat"), Store(semlake_.lake)
    add(OF_PEOPLE, *first)
    [shard] = held(semlake_).shards["attempts"]
    store.storage.delete([shard.folder])
    store.update_study("s", lambda described: replace(described, lost=[{"kind": "attempts", **shard.key}]))
    add(OF_PEOPLE, "participant,cue,R1", "p2,dog,cat")
    assert [(row["done"], row["is_complete"]) for row in held(semlake_).completeness] == [(1, False)]
    assert "It lacks data for: people free_association." in readme(held(semlake_), None, [], is_lake=True)
    add(OF_PEOPLE, *first)
    assert held(semlake_).completeness == []


def test_a_participants_age_is_no_property_of_words(add, semlake_):
    command, header = ("properties", "--name", "p"), "participant,word,size,age"
    add(command, header, "1,dog,2,30", "1,cat,2,30")
    assert "Left out `age`, as long as" in add(command, header, "2,dog,4,50", "2,cat,1,50")
    means = held(semlake_).references("properties")["p"].to_pydict()
    assert (means["property"], means["number"]) == (["size", "size"], [1.5, 3])


def test_an_import_names_the_text_that_it_cannot_average(add):
    said = add(["properties", "--name", "n"], "participant,word,size,remark", "p1,dog,3,hm", "p1,cat,2,", "p2,dog,4,ok")
    assert "Left out the text in `remark`" in said
