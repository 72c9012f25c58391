import pytest

from semlake.extract.readers.norms import read_norms
from semlake.lake.errors import SemlakeError

LAYOUTS = {
    "plain": (
        "cue,response,count\nnull,NA,2\nnull,none,1\nnull,NA,1\nnull,zero,0\n",
        {("null", "NA"): 3, ("null", "none"): 1},
    ),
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
    "participants without ids": ("cue,R1,R2,R3\na,b,NA,NA\na,b,c,NA\n", {("a", "b"): 2, ("a", "c"): 1}),
    "a model's responses": (
        "cue,R1,R2,R3\na,b,,\na,b,nan,NA\n",
        {("a", "b"): 2, ("a", "nan"): 1, ("a", "NA"): 1},
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(save, layout):
    content, expected = LAYOUTS[layout]
    rows = read_norms(save(content)).to_pylist()
    assert [((row["cue"], row["response"]), row["n"]) for row in rows] == sorted(expected.items())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("src,tgt,wt\na,b,1\nb,a,2\n", "line 3 repeats.*undirected"),
        ("cue,response,N,R1.Strength\na,b,100,0.5\n", "each cue's total"),
        ("cue,response,count\na,b,1.200\n", "decimals or thousands"),
        ("cue,response,count\na,b,-1\n", "negative"),
        ("cue,response,count\na,b,0\n", "no response"),
        ("cue,response\na,b\n", "no column `count`"),
    ],
)
def test_bad_norms(save, content, message):
    with pytest.raises(SemlakeError, match=message):
        read_norms(save(content))
