import pytest

from semlake.extract.readers.ratings import read_ratings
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
    [row] = read_ratings(save(content, "a.txt")).to_pylist()
    assert row == {"word1": "null", "word2": "NA", "rating": 1.58, "participant": None, "details": None}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("word1,word2,similarity,relatedness\na,b,1,2\n", "several `rating` columns"),
        ("word1,word2,rating\na,b,\n", "line 2.*a number"),
        ("a,b,1\n", "needs a header row"),
    ],
)
def test_bad_ratings(save, content, message):
    with pytest.raises(SemlakeError, match=message):
        read_ratings(save(content))
