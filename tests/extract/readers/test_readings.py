"""Files of reading times, as people save them."""

import numpy as np
import pytest

from semlake import SemlakeError
from semlake.extract.readers.readings import Keys, read_readings

TEXTS = {"1": 'He said "no, thanks."', "2": "NA  café null"}
BY_WORD = "item\tposition\tword\trt\n"
BY_WORD += '1\t2\tsaid\t310\n1\t3\t"no,\t420\n2\t1\tNA\t.\n2\t2\tcafe\u0301\t350.5\n1\t4\tthanks."\t\n'
BY_PERSON = """who;age;worker;item;position;word;RT;note
ann;31;90417;1;1;He;300;a
ann;31;90417;1;2;said;400,5;b
bob;45;55102;1;1;He;320;c
bob;45;55102;1;2;said;NA;d
"""


@pytest.fixture
def read(tmp_path):
    def read(text, needed=("rt",), **keys):
        (path := tmp_path / "times.txt").write_text(text, encoding="utf-8")
        return read_readings(path, Keys(**keys), TEXTS, needed).to_pylist()

    return read


def means(rows):
    return [(row["item"], row["position"], row["word"], row["mean"]) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        BY_WORD,
        BY_WORD.replace('"no', "“no"),
        BY_WORD.replace('"no,', '"""no,"').replace('thanks."', '"thanks."""'),
        "id,position,word,rt\n002,1,café,350.5\n1.0,1.0,said,310\n1,2," + '"""no,",420',
    ],
    ids=["bare quotes", "curled", "quoted", "from zero, with respelled ids"],
)
def test_words_are_matched_to_their_texts(read, text):
    assert means(read(text)) == [("1", 2, "said", 310), ("1", 3, '"no,', 420), ("2", 2, "café", 350.5)]


def test_participants_are_averaged_and_nothing_that_describes_them_is_kept(read):
    rows = read(BY_PERSON, participant="who")
    assert [(row["measure"], row["mean"], row["n_participants"]) for row in rows] == [("rt", 310, 2), ("rt", 400.5, 1)]
    assert (np.sort(np.reshape(rows[0]["halves"], (-1, 2))) == [300, 320]).all()
    header, *lines = BY_PERSON.splitlines()
    assert str(read("\n".join([header, *lines[::-1]]), participant="who")) == str(rows)


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        (BY_WORD.replace("said", "Said"), {}, "line 2 has the word 'Said' at position 2 of the text '1', which has 's"),
        (BY_WORD + "2\t4\tend\t1", {}, "line 7 .* has no word there, counting from 1. In all, 1 of 6 rows"),
        (BY_WORD + "practice\t1\tHe\t1", {}, "line 7 is about the text 'practice'"),
        (BY_WORD.replace("420", "4z0"), {}, "line 3: `rt` is '4z0'"),
        (BY_PERSON, {}, "line 4 repeats item '1', position 1 of line 2. If each participant has a row"),
        (BY_PERSON.replace("bob", "ann"), {"participant": "who"}, "Keep one row for each participant and word"),
        (BY_WORD + "01\t2\tsaid\t1", {}, "line 7 repeats"),
        (BY_WORD, {"position": "zone"}, "`zone`.*Under \\[\\[readings\\]\\]"),
    ],
)
def test_a_file_that_does_not_fit_is_refused(read, text, keys, message):
    with pytest.raises(SemlakeError, match=message):
        read(text, **keys)
