import struct

import pytest

from semlake.extract.readers.vectors import read_vectors
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import VECTORS

ROWS = "Dog 1 1\ndog 2 2\nDOG 3 3\ndog 4 4\nCAT 5 5\nCat 6 6\nnan 7 -7e-0\ncafe\u0301 8 8\n"


def read(path, words):
    table = read_vectors(path, words)
    assert table.schema == VECTORS
    return {row["word"]: row["vector"] for row in table.to_pylist()}


@pytest.mark.parametrize("name", ["a.vec", "a.vec.gz"])
@pytest.mark.parametrize(
    "content",
    [
        ROWS,
        ROWS.rstrip(),
        "8 2\n" + ROWS.replace("\n", " \n"),
        "\ufeff" + ROWS.replace("\n", "\r\n\n"),
        ROWS.replace(" ", "\t"),
    ],
)
def test_the_exact_spelling_wins_and_then_the_first_row(save, content, name):
    vectors = read(save(content, name), ["cat", "dog", "Dog", "absent", "nan", "café"])
    assert vectors == {"cat": [5, 5], "dog": [2, 2], "Dog": [1, 1], "nan": [7, -7], "café": [8, 8]}


def test_words_with_spaces_are_not_taken_for_their_first_part(save):
    path = save("a 0 0\nat home 1 1\n\u00a0at 2 2\nat\u00a0x 3 3\nat 4 4\n", "a.txt")
    assert read(path, ["at", "at home"]) == {"at": [4, 4], "at home": [1, 1]}


def test_unwanted_rows_are_not_parsed(save):
    assert read(save("a 1 2\nb x\nc 3 4\n", "a.txt"), ["c"]) == {"c": [3, 4]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("3 2\ndog 1 2\nb 1 2\n", "has 2 vectors, but its header says 3"),
        ("dog 1 2\nb 1\n", "truncated in line 2"),
        ("a 1 2\ndog 1\nb 1 2\n", "line 2.*1 numbers, not 2"),
        ("a 1 2\ndog 1 2 3\n", "3 numbers, not 2"),
        ("a 1 2\ndog nan 2\n", "'nan', which is not a finite"),
        ("a 1 2\ndog 1e39 2\n", "not a finite"),
        ("dog,1,2\n", "neither a header"),
        ("99999999999 300\n", "limit"),
        (b"1 2\ndog " + struct.pack("2f", -0.3, 0.7), "binary"),
        ("", "empty"),
    ],
)
def test_bad_vectors(save, content, message):
    with pytest.raises(SemlakeError, match=message):
        read_vectors(save(content, "a.vec"), ["dog"])
