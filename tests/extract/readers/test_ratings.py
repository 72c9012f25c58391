import pytest

from semlake.extract.readers.files import InputFile
from semlake.extract.readers.ratings import read_ratings
from semlake.extract.readers.sheet import Tally, tally_of
from semlake.lake.errors import SemlakeError


@pytest.mark.parametrize(
    "content",
    [
        "word1,word2,rating\nnull,NA,1.58\n",
        "# A test set, described\n# Word 1\tWord 2\tHuman (mean)\nnull\tNA\t1.58\n",
        "word1\tword2\tPOS\tSimLex999\tconc(w1)\tSD(SimLex)\nnull\tNA\tA\t1.58\t2.7\t0.4\n",
        "Word_1;Word_2;Score\nnull;NA;1,58\n",
        "word1,word2,score,rating\nnull,NA,9,1.58\n",
    ],
)
def test_layouts(save, content):
    [row] = read_ratings(save(content, "a.txt")).drop_columns(["trial_id", "file"]).to_pylist()
    assert row == {"word1": "null", "word2": "NA", "rating": 1.58, "participant": None, "details": None}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("word1,word2,similarity,relatedness\na,b,1,2\n", "several `rating` columns.*--columns rating=similarity"),
        ("word1,word2,rating\na,b,high\n", "line 2.*a number"),
        ('word1,word2,response\na,b,"{""Q0"":4,""Q1"":5}"\n', "line 2: `response` is '4, 5'"),
        ("a,b,1\n", "needs a header row"),
    ],
)
def test_bad_ratings(save, content, message):
    with pytest.raises(SemlakeError, match=message):
        read_ratings(save(content))


def test_a_folder_of_likert_answers_takes_its_participants_from_the_names_of_its_files(save, tmp_path):
    save('word1,word2,response\n,,0\ndog,cat,"{""Q0"":4}"\ndog,cow,null\n', "p.1.csv")
    save('[{"word1": "dog", "word2": "cat", "response": {"Q0": 0}, "rt": 512}]', "p.2.json.gz")
    rows = read_ratings(InputFile(tmp_path, columns={"participant": "@file"}))
    assert rows.select(["participant", "rating", "file"]).to_pylist() == [
        {"participant": "p.1", "rating": 4, "file": 0},
        {"participant": "p.2", "rating": 0, "file": 1},
    ]
    assert tally_of(rows) == Tally(rows=4, files=2, without_item=1, without_answer=1)


def test_a_column_that_is_named_exactly_wins_over_its_lookalike(save):
    path = save("word1,word2,mean_score,meanscore\na,b,1,2\n")
    assert read_ratings(InputFile(path, columns={"rating": "meanscore"}))["rating"].to_pylist() == [2]
    with pytest.raises(SemlakeError, match="each of the columns `mean_score`, `meanscore`"):
        read_ratings(InputFile(path, columns={"rating": "Mean Score"}))
