import random
from collections import defaultdict

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from semlake.extract.readers import tabular
from semlake.extract.readers.trials import SCHEMA, read_trials
from semlake.lake.errors import SemlakeError

FC, FA = "forced_choice", "free_association"
CHOICES, PARSED = "trial_id,input,candidates,output\n", "run,input,association,position\n"


def test_forced_choice(save):
    rows = '007,null,"cafe\u0301,NA , ice cream"," say ""a"",\r\n\n# b "\n8,dog,"a, b",\n9,null,"c, d",NA\n'
    table = read_trials(save(CHOICES + rows), FC)
    assert table.drop_columns("file").schema == SCHEMA
    assert table.drop_columns(["participant", "details", "run", "file"]).to_pydict() == {
        "trial_id": ["007", "8", "9"],
        "cue": ["null", "dog", "null"],
        "candidates": [["café", "NA", "ice cream"], ["a", "b"], ["c", "d"]],
        "output": [' say "a",\r\n\n# b ', "", "NA"],
        "parsed": [None] * 3,
    }


def test_raw_free_association(save):
    table = read_trials(save('run,input,output\n3,nan,"a, b"\n4.0,nan,\n'), FA)
    assert table.drop_columns("file").schema == SCHEMA
    assert table.drop_columns(["trial_id", "candidates", "parsed", "participant", "details", "file"]).to_pylist() == [
        {"run": 3, "cue": "nan", "output": "a, b"},
        {"run": 4, "cue": "nan", "output": ""},
    ]


def test_shuffled_files_match_a_plain_loop(tmp_path, monkeypatch):
    monkeypatch.setattr(tabular, "BATCH_ROWS", 7)
    slots = [(run, cue, position) for run in (0, 5, 10**17) for cue in "abcdef" for position in range(1, 6)]
    rows = [
        {"trial_id": i, "run": run, "input": cue, "position": position, "association": f"w{i}"}
        | {"candidates": [f"w{i}", cue], "output": None}
        for i, (run, cue, position) in enumerate(random.Random(0).sample(slots, 50))
    ]
    pq.write_table(pa.Table.from_pylist(rows), path := tmp_path / "a.parquet")
    words = defaultdict(dict)
    for row in rows:
        words[row["run"], row["input"]][row["position"]] = row["association"]

    parsed = read_trials(path, FA)
    assert parsed.drop_columns("file").schema == SCHEMA
    assert [(row["run"], row["cue"], row["parsed"], row["output"]) for row in parsed.to_pylist()] == [
        (*key, [given.get(p, "") for p in range(1, max(given) + 1)], None) for key, given in words.items()
    ]
    choices = read_trials(path, FC).to_pydict()
    assert choices["trial_id"] == [str(row["trial_id"]) for row in rows]
    assert choices["candidates"] == [row["candidates"] for row in rows]
    assert set(choices["output"]) == {""}


@pytest.mark.parametrize(
    ("content", "paradigm", "message"),
    [
        (CHOICES + '1,a,"b,c",\n1,b,"a,c",\n', FC, "line 3 repeats trial_id '1' of line 2"),
        (CHOICES + ',a,"b,c",\n', FC, "needs an id"),
        (CHOICES + '1,a,"b,c\nd",\n', FC, "line break"),
        (CHOICES + "1,a,b c,\n", FC, "two or more words"),
        (CHOICES + '1,a,"b, ,c",\n', FC, "two or more words"),
        (CHOICES + "1,a,\"['b', 'c']\",\n", FC, "printed list"),
        (CHOICES + '1,a,"b,c",\n', FA, "no column `run`"),
        ("run,input,output\n1,é,x\n1,e\u0301,y\n", FA, "repeats run 1, input 'é'"),
        ("run,input,output\n-1,a,x\n", FA, "whole number from 0"),
        (PARSED + "0,a,b,1\n0,a,c,1\n", FA, "repeats run 0, input 'a', position 1"),
        (PARSED + "0,a,b,0\n", FA, "count from 1"),
        (PARSED + "0,a,b,999999999999\n", FA, "up to 100"),
        (PARSED + "0,a,b,1\n", "scored_choice", "cannot be imported"),
    ],
)
def test_bad_trials(save, content, paradigm, message):
    with pytest.raises(SemlakeError, match=message):
        read_trials(save(content), paradigm)
