import json
import re
import tomllib
from collections import Counter
from importlib.resources import files
from itertools import combinations, product

import pytest

STIMULI = files("semlake.extract.stimuli")
NARRATIVES = [json.loads(line) for line in (STIMULI / "narratives.jsonl").read_text("utf-8").splitlines()]
OPERATORS = tomllib.loads((STIMULI / "operators.toml").read_text("utf-8"))


def phrases(text, length):
    words = re.findall(r"[a-z']+", text.lower())
    return {tuple(words[start : start + length]) for start in range(len(words) - length + 1)}


def test_ten_fables_are_each_told_once_in_seven_styles():
    fables, styles = ({row[key] for row in NARRATIVES} for key in ("fable", "style"))
    assert (len(fables), len(styles)) == (10, 7)
    assert {"adventure-tale", "childrens-story", "comedy"} <= styles
    assert Counter((row["fable"], row["style"]) for row in NARRATIVES) == Counter(product(fables, styles))
    assert all(row["item"] == f"{row['fable']}/{row['style']}" for row in NARRATIVES)


def test_a_retelling_has_80_to_200_words():
    assert [row["item"] for row in NARRATIVES if not 80 <= len(row["text"].split()) <= 200] == []


def test_no_two_retellings_share_a_template():
    found = {row["item"]: phrases(row["text"], 4) for row in NARRATIVES}
    assert [(a, b) for a, b in combinations(found, 2) if len(found[a] & found[b]) > 0.05 * len(found[a])] == []


def test_ten_operators_have_ten_distinct_paraphrases():
    instructions = OPERATORS["instructions"]
    assert " ".join(instructions) == (
        "summarize critique reframe decompose compare extend translate exemplify formalize question"
    )
    assert {len(paraphrases) for paraphrases in instructions.values()} == {10}
    assert len({text.lower() for paraphrases in instructions.values() for text in paraphrases}) == 100


@pytest.mark.parametrize("operator", OPERATORS["instructions"])
def test_most_paraphrases_do_not_name_their_operator(operator):
    assert sum(operator[:5] in text.lower() for text in OPERATORS["instructions"][operator]) <= 3


def test_twenty_distinct_contents_have_25_to_45_words():
    contents = OPERATORS["contents"]
    assert len(contents) == len(set(contents.values())) == 20
    assert [name for name, text in contents.items() if not 25 <= len(text.split()) <= 45] == []
