"""What the import commands take and say."""

import pytest

from semlake import Lake, SemlakeError
from semlake.analysis.report.finding import tell
from semlake.analysis.report.rows import Source
from semlake.analysis.report.topics.answers import quality
from semlake.lake.store import Store

TRIALS = ("--study", "s", "--model", "people", "--paradigm", "free_association")


@pytest.fixture
def save(tmp_path, monkeypatch, semlake_):
    """Writes a file beside a study of the words dog, café and sun."""
    monkeypatch.chdir(tmp_path)

    def write(name, text, encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding)
        return name

    semlake_("import", "trials", write("a.csv", "subject,cue,R1\n1,dog,cat\n1,café,tea\n1,sun,hot\n"), *TRIALS)
    return write


def test_an_import_says_how_many_rows_it_read_and_how_many_words_they_cover(semlake_, save, monkeypatch):
    warnings = []
    monkeypatch.setattr("semlake.flows.jobs.references.warn", warnings.append)
    norms = save("norms.csv", "cue,R1,R2,R3\nDOG,a,b,c\nDOG,a,b,d\nmoon,a,b,c\n")
    assert semlake_("import", "norms", norms, "--study", "s", "--name", "n").splitlines() == [
        "s now has 7 rows of norms.",
        "Read 3 rows of norms.csv, covering 1 of the study's 3 words. "
        "Read 1 word in another letter case, such as 'DOG' as 'dog'.",
    ]
    assert not warnings
    said = semlake_("import", "vectors", save("a.vec", "Hund 1 2\nKatze 3 4\n"), "--study", "s", "--name", "v")
    assert "Read 2 rows of a.vec, covering 0 of" in said
    assert "a.vec has none of the study's 3 words" in warnings[0]


def test_encoding_and_columns_are_part_of_what_was_imported(semlake_, save):
    command = ("import", "ratings", save("r.txt", "café dog 7 2\n", "latin-1"), "--study", "s", "--name", "r")
    for encoding in ("latin-1", "Latin1"):
        assert "covering 2 of" in semlake_(*command, "--encoding", encoding, "--columns", "word1,word2,,rating")
    assert Store(semlake_.lake).read("ratings", study="s")["rating"].to_pylist() == [2]
    with pytest.raises(SemlakeError, match="another file as 'r'"):
        semlake_(*command, "--encoding", "latin-1", "--columns", "word1,word2,rating,")
    semlake_(*command, "--encoding", "base64", status=2)


def test_a_participants_cue_takes_the_spelling_of_the_study(semlake_, save):
    more = save("b.csv", "Person,Wort,R1\n2,DOG,bone\n2,Café,cup\n")
    said = semlake_("import", "trials", more, *TRIALS, "--columns", "participant=Person,cue=Wort")
    assert "Read 2 words in another letter case" in said
    semlake_("build")
    assert semlake_.rows("select cue, count(*) from trials group by all order by all") == [
        ("café", 2),
        ("dog", 2),
        ("sun", 1),
    ]


def test_imported_trials_are_no_leftovers_and_are_not_pooled_with_a_models(copied, semlake_, tmp_path, capsys, prefect):
    (tmp_path / "a.csv").write_text("subject,cue,R1,R2\n1,dog,cat,bone\n2,dog,cat,fur\n")
    semlake_("import", "trials", tmp_path / "a.csv", *TRIALS[2:], "--study", "tiny")
    semlake_("run", copied)
    assert "no longer names" not in capsys.readouterr().err
    collected, imported = (
        each for each in tell(Source(Lake(semlake_.lake).sql, "tiny"), quality).sentences if "free" in each
    )
    assert collected.startswith("In 96 trials of free association, ")
    assert imported.startswith(
        "In 2 trials of free association, the usable share of the words asked for was 100.0% for people"
    )
