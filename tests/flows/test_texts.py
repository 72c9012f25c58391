"""Studies of labelled texts, on tiny models."""

import csv

import numpy as np
import pytest

import semlake
from support.models import WORDS, make_module, make_tokenizer, save_model
from support.studies import HOSTILE, write_study

pytestmark = pytest.mark.usefixtures("prefect")

OPERATORS = """
[texts]
design = "semlake:operators.toml"
operators = ["summarize", "critique", "extend"]
paraphrases = 3
contents = 3
generated_tokens = 5
[states]
strategies = ["generated"]
[analysis.probes]
label = "operator"
held_out = ["content", "paraphrase"]
nested = ["paraphrase"]
features = ["deltas", "states"]
rank = [1]
permutations = 9
"""
OWN = '[texts]\n{}\n[states]\nstrategies = ["cls", "mean"]\n[analysis.separation]\nlabels = ["Topic"]\n'
PROBES = '[analysis.probes]\nlabel = "topic"\nheld_out = ["{}"]\npermutations = 19\n'


def test_an_operator_study(semlake_, models, tmp_path):
    study = write_study(tmp_path / "s.toml", [models["llama"]], OPERATORS, words=None, top='compare_with = "operators"')
    semlake_("run", study)
    assert semlake_.value("select list(distinct split order by split) from probes") == [
        "both",
        "loco",
        "lopo",
        "stratified",
    ]
    assert semlake_.rows("select distinct split from probes where p_value is not null") == [("lopo",)]
    assert semlake_.rows("select distinct layer from probes where features = 'tokens'") == [(None,)]
    by_masking = "select count(distinct f1) as n from probes where layer = 0 group by features, rank, probe, split"
    assert semlake_.value(f"select max(n) from ({by_masking})") == 1

    lake = semlake.Lake(semlake_.lake)
    states = lake.activations("tiny", "llama", "generated")
    columns = dict(semlake_.rows("select item, (operator, content) from items"))
    kept = np.isfinite(states.tokens(2)[:, 1, 0])
    labels, groups = np.array([columns[item] for item in states.items])[kept].T
    query = """select f1 from probes where layer = 2 and features = 'states' and rank is null
        and probe = 'logistic' and split = 'loco' and not is_masked"""
    assert semlake_.value(query) == pytest.approx(
        semlake.analysis.probe(states.layer(2)[kept], labels, groups, "logistic")
    )
    assert semlake_.value("select count(output) from text_checks") == 27


@pytest.fixture
def texts(tmp_path):
    rows = [
        {
            "text": f" {WORDS[topic]}" * 6 + f" {WORDS[10 + n]}",
            "topic": HOSTILE[topic],
            "author": n % 3,
            "site": topic,
        }
        for topic in range(5)
        for n in range(6)
    ]
    rows += [rows[0], {**rows[0], "text": ""}, {**rows[0], "text": " dog" * 2000}]
    with (tmp_path / "texts.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return tmp_path / "texts.csv"


def test_a_users_own_texts(semlake_, models, tmp_path, texts):
    semlake_("import", "texts", texts, "--study", "tiny")
    body = OWN.format('too_long = "cut"') + PROBES.format("author")
    semlake_("run", write_study(tmp_path / "s.toml", [models["bert"]], body, words=None))
    assert semlake_.rows(
        "select distinct n_items, n_empty, n_duplicate, n_cut from text_audit where model = 'bert'"
    ) == [(33, 1, 2, 1)]
    assert semlake_.rows(
        "select f1, p_value from probes "
        "where strategy = 'mean' and layer = 0 and split = 'author' and probe = 'centroid'"
    ) == [(1.0, 0.05)]
    assert semlake_.rows("select gdv, reason from gdv where strategy = 'cls' and layer = 0") == [
        (None, "every text has the same state")
    ]
    states = semlake.Lake(semlake_.lake).activations("tiny", "bert", "mean")
    topics = dict(semlake_.rows("select item, topic from items"))
    once = [place for place, item in enumerate(states.items) if item != "31"]  # which repeats the first text
    expected = semlake.analysis.gdv(states.layer(1)[once], [topics[states.items[place]] for place in once])
    assert semlake_.value("select gdv from gdv where strategy = 'mean' and layer = 1") == pytest.approx(expected)
    assert "<script>" not in (semlake_.lake / "reports/tiny/report.html").read_text()
    assert "Design balance" in semlake_("audit", "tiny")


@pytest.mark.parametrize(
    ("probes", "message"),
    [
        ("", "past the 1024 tokens"),
        (PROBES.format("site"), "'topic' is confounded with 'site'"),
        (PROBES.format("writer"), "'writer', which is not one of the texts' columns"),
    ],
)
def test_texts_that_do_not_fit_are_refused_before_any_model_runs(semlake_, models, tmp_path, texts, probes, message):
    study = write_study(tmp_path / "s.toml", [models["bert"]], OWN.format('file = "texts.csv"') + probes, words=None)
    with pytest.raises(semlake.SemlakeError, match=message):
        semlake_("extract", study)
    assert not semlake_.lake.exists()


def test_a_chat_frame_is_what_the_model_reads_and_short_answers_get_a_warning(semlake_, tmp_path):
    module, tokenizer = make_module(), make_tokenizer()
    turn = [{"role": "user", "content": "CONTENT: dog\nTASK: Sum it up."}]
    ids = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_tensors="pt")["input_ids"]
    answer = module.generate(ids, do_sample=False, max_new_tokens=3)[0, ids.shape[1] :].tolist()
    (save_model(tmp_path / "m") / "generation_config.json").write_text(f'{{"eos_token_id": {answer[2]}}}')
    (tmp_path / "texts.csv").write_text("text,instruction\ndog,Sum it up.\n")
    body = '[texts]\nfile = "texts.csv"\nstyle = "chat"\nframe = "CONTENT: {text}\\nTASK: {instruction}"\n'
    study = write_study(
        tmp_path / "s.toml", [tmp_path / "m"], body + '[states]\nstrategies = ["generated"]', words=None
    )
    assert "Warning: 1 of the 1 answers of m ended early" in semlake_("run", study)
    assert semlake_.rows("select n_tokens, output from text_checks") == [
        (ids.shape[1], tokenizer.decode(answer[:2], skip_special_tokens=True))
    ]
