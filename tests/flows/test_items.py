"""Paradigms whose items are the rows of a table, against plain transformers."""

import pytest

from semlake.lake.store import Store
from support.studies import Commands, write_study

TABLE = """item,condition,model,context,right,wrong
1,plain,a,the dog saw the,cat,carpet
1,negated,a,the dog never saw the,cat,carpet
2,plain,b,ice cream is,cold,ice cream
2,negated,b,ice cream is not,ice cream,cold
"""
STUDY = """
[texts]
file = "items.csv"
id = ["item", "condition"]
[paradigms.next]
items = "texts"
answer = "choice"
options = ["{right}", "{wrong}"]
read = "probabilities"
prompt = "{context}"
[paradigms.written]
items = "texts"
answer = "choice"
options = { yes = ["yes", "Yes"], no = "no" }
constrain = "last"
prompt = "{context} {right}?"
"""


@pytest.fixture(scope="module")
def asked(tmp_path_factory, models):
    folder = tmp_path_factory.mktemp("items")
    (folder / "items.csv").write_text(TABLE)
    commands = Commands(folder / "lake")
    commands("collect", write_study(folder / "a.toml", [models["llama"]], STUDY, words=()))
    return commands


def test_each_item_is_a_trial_with_its_own_options(asked):
    scores = Store(asked.lake).read("option_scores", study="tiny").to_pydict()
    assert scores["item"] == ["1/plain", "1/negated", "2/plain", "2/negated"]
    assert scores["options"] == [["right", "wrong"]] * 4
    assert scores["candidates"][3] == ["ice cream", "cold"]
    attempt = Store(asked.lake).read("attempts", study="tiny").to_pylist()[0]
    assert (attempt["candidates"], attempt["option_names"]) == (["yes", "Yes", "no"], ["yes", "yes", "no"])
