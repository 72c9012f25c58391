"""Paradigms whose items are the rows of a table: against plain transformers, and through a server."""

import duckdb
import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from semlake.extract.backends.options import counted_once
from semlake.flows.methods import write_methods
from semlake.lake.contents import Contents
from semlake.lake.store import Store
from support.models import BOS, OTHER_END, make_tokenizer
from support.servers import StandIn
from support.studies import Commands, write_study

TABLE = """item,condition,model,context,right,wrong
1,plain,a,the dog saw the,cat,carpet
1,negated,a,the dog never saw the,car,carpet
2,plain,b,ice cream is,ice,ice cream
2,negated,b,ice cream is not,hat coat,hat shoe
"""
TEXTS = """
[texts]
file = "items.csv"
id = ["item", "condition"]
"""
STUDY = f"""{TEXTS}
[paradigms.next]
items = "texts"
answer = "choice"
options = ["{{right}}", "{{wrong}}"]
read = "probabilities"
prompt = "{{context}}"
[paradigms.chat]
items = "texts"
answer = "choice"
options = {{ yes = ["a", "A", "a b"], no = ["a b c", "{{right}}"] }}
read = "probabilities"
style = "chat"
prompt = "{{context}}?"
[paradigms.rated]
items = "texts"
answer = "number"
scale = [1, 3]
read = "probabilities"
prompt = "{{context}}:"
[paradigms.written]
items = "texts"
answer = "choice"
options = ["{{right}}", "{{wrong}}"]
constrain = "always"
prompt = "{{context}}"
"""
SERVED = f"""{TEXTS}
[paradigms.agree]
items = "texts"
answer = "choice"
options = {{ yes = ["yes", "Yes"], no = "no" }}
style = "chat"
sampled_retries = 1
corrective_prompt = "again {{context}} ({{answer}})"
constrain = "last"
prompt = "agree {{context}}"
[paradigms.lost]
items = "texts"
answer = "choice"
options = ["yes", "no"]
style = "chat"
sampled_retries = 0
prompt = "agree {{context}}"
[paradigms.rate]
items = "texts"
answer = "number"
scale = [1, 7]
style = "chat"
prompt = "rate {{context}}"
[paradigms.name]
items = "texts"
answer = "words"
picks = 2
style = "chat"
prompt = "name {{context}}"
[free_association]
runs = 2
prompt = "associate {{cue}}"
"""
SAID = {
    "agree the dog saw the": "Yes.",
    "agree the dog never saw the": "No, because it never did.",
    "agree ice cream is": "yes and no",
    "again ice cream is (yes and no)": "**No**",
}
ITEMS = ["1/negated", "1/plain", "2/negated", "2/plain"]


def answer(prompt, seed):
    task, *words = prompt.split()
    usual = {"rate": f"{len(words)}/7", "name": f"{words[1]}, pet" if words[1:] else "", "associate": "ab, cd, ef, gh"}
    return SAID.get(prompt, usual.get(task, "no idea"))


@pytest.fixture(scope="module")
def asked(tmp_path_factory, models):
    folder = tmp_path_factory.mktemp("items")
    (folder / "items.csv").write_text(TABLE)
    commands = Commands(folder / "lake")
    commands("collect", write_study(folder / "a.toml", [models["llama"]], STUDY, words=()))
    with StandIn(answer) as server, pytest.MonkeyPatch.context() as patch:
        model = f'{{id = "m", label = "m-{{date}}", backend = "http", base_url = "{server.url}"}}'
        study = write_study(folder / "b.toml", [model], SERVED, name="served")
        for date in ("2027-03-01", "2027-03-02"):
            patch.setenv("SEMLAKE_DATE", date)
            commands("collect", study)
    commands("build")
    return commands


def served(asked, columns, table, paradigm):
    return asked.rows(
        f"select {columns} from {table} where model = 'm-2027-03-01' and paradigm = ? order by all", paradigm
    )


def test_options_probabilities_equal_plain_transformers(asked, models):
    module, tokenizer = AutoModelForCausalLM.from_pretrained(models["llama"]).float(), make_tokenizer()
    pieces = [tokenizer.decode([token]) for token in range(len(tokenizer))]
    ends_word = [not piece[0].isalnum() and piece[0] != "\ufffd" for piece in pieces]
    ends_word[BOS] = ends_word[OTHER_END] = False  # They spell nothing, and this model does not stop at them.

    @torch.inference_mode()
    def begins_with(prompt, text):
        start, ids = (tokenizer(each)["input_ids"] for each in (prompt, prompt + text))
        found = module(torch.tensor([ids])).logits[0, len(start) - 1 :].double().softmax(-1)
        return float(found[range(len(ids) - len(start)), ids[len(start) :]].prod() * found[-1, ends_word].sum())

    expected = {}
    for item, condition, _, context, right, wrong in (line.split(",") for line in TABLE.splitlines()[1:]):
        first, second = (begins_with(context, f" {each}") for each in (right, wrong))
        expected["next", f"{item}/{condition}"] = {"right": first - second * (right == "ice"), "wrong": second}
        turn = f"user: {context}?\nassistant:\n"
        a, capital, longest, own = (begins_with(turn, each) for each in ("a", "A", "a b c", right))
        expected["chat", f"{item}/{condition}"] = {"yes": a + capital - longest, "no": longest + own}
    rows = asked.rows(
        "select paradigm, item, option, probability, log_probability, valid_mass from item_choices where n is null"
    )
    assert len(rows) == 16
    for paradigm, item, option, probability, log_probability, valid_mass in rows:
        own = expected[paradigm, item]
        assert log_probability == pytest.approx(np.log(own[option]), abs=1e-4)
        assert (probability, valid_mass) == pytest.approx((own[option] / sum(own.values()), sum(own.values())), 2e-4, 0)


def test_an_answer_counts_only_for_the_longest_option_that_it_begins_with():
    new, york, city, ton, padding = 0, 1, 2, 3, -1
    tokens = [[new, padding], [new, york], [new, york, city], [new, ton], [york], [york]]
    found = counted_once(np.log([[0.6, 0.5, 0.2, 0.1, 0.3, 0.3]]), tokens, np.array([True, True, True, False]))
    assert np.exp(found[0]) == pytest.approx([0.1, 0.3, 0.2, 0.1, 0.15, 0.15])


def test_a_study_without_words_has_ratings_forced_choices_a_report_and_an_export(asked, tmp_path):
    assert asked.rows("select item, cue, rating between 1 and 3 from judgments where study = 'tiny' order by all") == [
        (item, None, True) for item in ITEMS
    ]
    forced = asked.rows(
        "select trim(output) = candidates[if(option = 'right', 1, 2)] from item_choices join attempts "
        "using (study, paradigm, item) where paradigm = 'written' and probability = 1"
    )
    assert forced == [(True,)] * 4
    asked("analyze", "tiny")
    said = asked("report", "tiny")
    assert "for 4 of 4 items of “next”, llama gives the options less than half of its probability" in said
    assert "trials of “next”" not in said
    assert "less that of any longer option" in write_methods(Contents.load(Store(asked.lake), "tiny"))
    asked("export", "tiny", tmp_path / "tiny.duckdb")
    with duckdb.connect(tmp_path / "tiny.duckdb") as connection:
        assert connection.sql("select count(*) from item_choices").fetchall() == [(24,)]


def test_written_options_are_repaired_asked_again_and_at_last_forced(asked):
    assert served(asked, "item, attempts, is_forced", "trials", "agree") == list(
        zip(ITEMS, (1, 1, 3, 2), (False, False, True, False), strict=True)
    )
    assert served(asked, "item, option, probability, strict_probability, n", "item_choices", "lost") == [
        ("1/negated", "no", 1, None, 1),
        ("1/negated", "yes", 0, None, 1),
        ("1/plain", "no", 0, None, 1),
        ("1/plain", "yes", 1, None, 1),
        *((item, option, None, None, 0) for item in ITEMS[2:] for option in ("no", "yes")),
    ]
    assert ("1/plain", "yes", 1, 1) in served(
        asked, "item, option, probability, strict_probability", "item_choices", "agree"
    )
    assert not asked.rows("from position_bias")


def test_the_audit_shows_an_items_prompt_as_the_model_got_it(asked):
    shown = asked("audit", "served", "--sample", 99)
    assert (
        "item | 2/plain\n options | 'yes', 'Yes' for yes, 'no'\n  prompt | again ice cream is (yes and no)\n" in shown
    )
    assert "Options of texts" in asked("audit", "served")


def test_numbers_and_words_about_texts_stay_out_of_the_words_results(asked):
    assert served(asked, "item, rating", "judgments", "rate") == list(zip(ITEMS, (5, 4, 4, 3), strict=True))
    assert served(asked, "item, response, cue, n", "counts", "name")[:2] == [
        ("1/negated", "dog", None, 1),
        ("1/negated", "pet", None, 1),
    ]
    assert served(asked, "distinct response, round(exp(ppmi))", "ppmi", "name") == [
        ("cream", 2),
        ("dog", 2),
        ("pet", 1),
    ]
    asked("analyze", "served")
    for table in ("reliability", "association_quality"):
        assert asked.rows(f"select distinct paradigm from {table}") == [("free_association",)]
    drift = "select paradigm, n_cues, equal_between, has_drifted from drift where paradigm != 'free_association'"
    assert sorted(asked.rows(drift)) == [(name, 4, 1, False) for name in ("agree", "lost", "name", "rate")]
    assert "gave no usable answer for 2 of 4 items" in asked("report", "served")
