from collections import Counter

import pytest

from semlake.extract.readers.norms import read_norms
from semlake.extract.readers.sheet import Tally, tally_of
from semlake.lake.errors import SemlakeError

LAYOUTS = {
    "plain": (
        "cue,response,count\nnull,NA,2\nnull,none,1\nnull,NA,1\nnull,zero,0\n",
        {("null", "NA"): 3, ("null", "none"): 1},
    ),
    "no counts": ("cue,response,note\na,b,pets\na,b,\na,c,\na,#Missing,\n", {("a", "b"): 2, ("a", "c"): 1}),
    "a log": ('subject,stimulus,response\np,<p>Hi</p>,\np,a,"{""Q0"":""b""}"\n', {("a", "b"): 1}),
    "USF": ("CUE, TARGET, #G, #P\nVOID, NULL, 150, 13\n", {("VOID", "NULL"): 13}),
    "edges": ("src,tgt,wt\na,b,3\nc,c,2\n", {("a", "b"): 3, ("b", "a"): 3, ("c", "c"): 2}),
    "strengths": (
        'cue\tresponse\tR1\tN\tR1.Strength\na\t"b\t3\t4\t0.75\na\tc"\t1\t4\t0.25\n',
        {("a", '"b'): 3, ("a", 'c"'): 1},
    ),
    "strengths of three": ("cue,response,R123,N,R123.Strength\na,b,3,4,0.75\n", {("a", "b"): 3}),
    "participants": (
        "participantID,cue,R1,R2,R3\n1,a,b,null,NA\n2,a,Unknown word,No more responses,\n3,a,NA,b,na\n",
        {("a", "b"): 2, ("a", "null"): 1, ("a", "NA"): 1, ("a", "na"): 1},
    ),
    "several words in a cell": (
        'cue,R1,R2,R3\na,"b, c","1,000",\na,"1,2",b,\n',
        {("a", "b"): 2, ("a", "c"): 1, ("a", "1,000"): 1, ("a", "1"): 1, ("a", "2"): 1},
    ),
    "participants without ids": ("cue,R1,R2,R3\na,b,NA,NA\na,b,c,NA\n", {("a", "b"): 2, ("a", "c"): 1}),
    "a model's responses": (
        "cue,R1,R2,R3\na,b,,\na,b,nan,NA\n",
        {("a", "b"): 2, ("a", "nan"): 1, ("a", "NA"): 1},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(save, layout):
    content, expected = LAYOUTS[layout]
    counts = Counter()
    for row in read_norms(save(content)).to_pylist():
        counts[row["cue"], row["response"]] += row["n"] or 1
    assert counts == expected


def test_each_response_keeps_its_participant_and_trial(save):
    rows = read_norms(save('subject,trial,cue,response,rt\np1,4,dog,"{""Q0"":""cat"",""Q1"":""fur""}",512\np2,1,,,9\n'))
    assert [tuple(row.values()) for row in rows.drop_columns("is_answer").to_pylist()] == [
        ("dog", response, 1, "p1", "trial=4", 0) for response in ("cat", "fur")
    ]
    assert tally_of(rows) == Tally(rows=2, without_item=1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("src,tgt,wt\na,b,1\nb,a,2\n", "line 3 repeats.*undirected"),
        ("cue,response,N,R1.Strength\na,b,100,0.5\n", "each cue's total"),
        ("cue,response,count\na,b,1.200\n", "decimals or thousands"),
        ("cue,response,count\na,b,-1\n", "negative"),
        ("cue,response,count\na,b,0\n", "no response"),
        ("cue,response,FSG\na,b,.52\n", "line 2: `fsg` is '.52', which may be a count.*--columns count=fsg"),
        ("cue,response,count\na,b,2\n,c,1\n", "line 3: `cue` is ''"),
    ],
)
def test_bad_norms(save, content, message):
    with pytest.raises(SemlakeError, match=message):
        read_norms(save(content))
