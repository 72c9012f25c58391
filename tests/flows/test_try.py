"""`semlake try` shows what a run would store, and writes nothing."""

import re

import numpy as np
import pyarrow as pa
import pytest

from semlake import SemlakeError
from semlake.extract.paradigms.trials import Series, Trial
from semlake.extract.stimuli.prompts import FREE_ASSOCIATION
from semlake.flows.tables.judge import readings
from semlake.flows.tables.reading import Reading
from semlake.lake.schemas.raw import ATTEMPTS
from semlake.lake.store import Store
from support.studies import write_study

STUDY = """
[texts]
file = "items.csv"
[paradigms.read]
items = "texts"
answer = "choice"
options = ["cat", "ice cream"]
read = "probabilities"
style = "chat"
prompt = "{clue}?"
[paradigms.written]
items = "texts"
answer = "choice"
options = ["cat", "dog"]
constrain = "always"
prompt = "{clue}:"
"""


@pytest.fixture
def study(tmp_path, models):
    (tmp_path / "items.csv").write_text("clue\nthe dog\nthe sun\x1b[2J\nthe moon\n")
    return write_study(tmp_path / "a.toml", [models["llama"]], STUDY, words=())


def test_it_shows_the_prompts_and_answers_of_a_run_and_makes_no_lake(semlake_, study):
    shown = semlake_("try", study, "--items", 2)
    assert not semlake_.lake.exists()
    assert shown.count("--- llama, ") == 4 and "the moon" not in shown and "\x1b" not in shown
    assert re.search(r"read, default: 1\n.*user.*the dog\?", shown, re.DOTALL)
    semlake_("collect", study)
    scores = np.exp(Store(semlake_.lake).read("option_scores")["log_probabilities"][0].as_py())
    assert f"cat {scores[0] / scores.sum():.1%}, ice cream {scores[1] / scores.sum():.1%}." in shown
    written = Store(semlake_.lake).read("attempts")["output"][0].as_py()
    assert f"the dog:\n>>> It wrote {written!r}.\n>>> That counts as: {written.strip()}." in shown


@pytest.mark.parametrize(
    ("flag", "message"), [("--model", "models: llama"), ("--paradigm", "paradigms: read, written")]
)
def test_an_unknown_name_is_refused_with_the_known_ones(semlake_, study, flag, message):
    with pytest.raises(SemlakeError, match=message):
        semlake_("try", study, flag, "other")


def test_it_tries_the_ready_made_paradigms(semlake_, tmp_path, models):
    shown = semlake_("try", write_study(tmp_path / "b.toml", [models["llama"]]), "--items", 1)
    assert re.findall(r"--- llama, (\w+)", shown) == ["forced_choice", "free_association", "scored_choice"]


@pytest.mark.parametrize(
    ("output", "words"),
    [
        ("dog, dog, human, dog, human", ["human"]),
        ("output:\ndog, doctor, nurse, hospital, medicine, patient, illness.", []),
        ("output: vet, doctor, nurse, cat, bone", ["vet", "doctor", "nurse", "cat", "bone"]),
    ],
)
def test_only_the_usable_words_are_said_to_count(output, words):
    table = Series("s", "m", "free_association", "default").table([Trial("dog", 0)], 5).to_pylist()[0]
    attempts = pa.Table.from_pylist([table | {"output": output, "attempt": 1}], ATTEMPTS)
    [read] = readings(attempts, {"answer_kind": "words"}, "repaired", Reading(), FREE_ASSOCIATION["chat"]).to_pylist()
    assert read["words"] == words
