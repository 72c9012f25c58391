"""A study's own paradigms, words in context and people, against plain transformers, NumPy and SciPy."""

import itertools
import pickle
import shutil
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from transformers import AutoModelForCausalLM

import semlake
from semlake import SemlakeError
from semlake.flows.study.paradigms.items import Triplets
from semlake.lake.manifest import read_manifest
from semlake.lake.store import Store
from support.models import WORDS, make_backend, make_tokenizer
from support.studies import Commands, write_study

RATE, PAIR, ODD = "Rate {cue}:", "Rate {cue} and {other}:", "Of {a}, {b}, {c} the odd one is"
QUESTIONS = f"""
[paradigms.size]
items = "words"
answer = "number"
scale = [1, 10]
read = "probabilities"
prompt = "{RATE}"
conditions.back = {{prompt = "{RATE}", reverse = true}}
[paradigms.alike]
items = "pairs"
answer = "number"
scale = [1, 10]
read = "probabilities"
sample = 30
prompt = "{PAIR}"
[paradigms.odd]
items = "triplets"
answer = "choice"
read = "probabilities"
sample = 90
runs = 2
prompt = "{ODD}"
[paradigms.written]
items = "triplets"
answer = "choice"
sample = 20
max_new_tokens = 12
sampled_retries = 1
constrain = "last"
prompt = "{ODD}"
[paradigms.typed]
items = "words"
answer = "number"
scale = [1, 9]
max_new_tokens = 2
prompt = "{RATE}"
[paradigms.one]
items = "lists"
answer = "choice"
read = "probabilities"
runs = 2
prompt = "Of {{candidates}}, {{cue}} goes with"
conditions.other = {{prompt = "{{candidates}}: {{cue}} and"}}
[paradigms.features]
items = "words"
answer = "words"
picks = 2
runs = 2
temperature = 1.0
max_new_tokens = 8
sampled_retries = 0
prompt = "{{cue}}:"
[states]
strategies = ["meaning"]
[analysis]
paraphrases = ["back", "other"]
[analysis.probes]
label = "size"
continuous = true
"""
TEXTS = """text,word,at,pair,good
the carpet saw the dog,carpet,,a,yes
the carpet saws the dog,carpet,,a,no
ice cream and ice cream melt,ice cream,14,b,no
ice cream melts,ice cream,,b,yes
"""
IN_CONTEXT = """
[texts]
file = "texts.csv"
target = "word"
target_offset = "at"
surprisal = true
[states]
strategies = ["target"]
[analysis.minimal_pairs]
pair = "pair"
acceptable = "good"
"""


@pytest.fixture(scope="module")
def asked(tmp_path_factory, models, prefect_url):
    folder = tmp_path_factory.mktemp("questions")
    commands = Commands(folder / "lake")
    (folder / "texts.csv").write_text(TEXTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_API_URL", prefect_url)
        commands("run", write_study(folder / "a.toml", [models["llama"]], QUESTIONS))
        commands("run", write_study(folder / "b.toml", [models["llama"]], IN_CONTEXT, name="context", words=()))
    return commands


@pytest.fixture(scope="module")
def plain(models):
    """A text's tokens, the log-probabilities after each, and its states."""
    module, tokenizer = AutoModelForCausalLM.from_pretrained(models["llama"]), make_tokenizer()

    @torch.inference_mode()
    def run(text):
        encoded = tokenizer(text, return_offsets_mapping=True)
        output = module(torch.tensor([encoded.input_ids]), output_hidden_states=True)
        return encoded, output.logits[0].double().log_softmax(-1).numpy(), torch.cat(output.hidden_states).numpy()

    return run


def whole_answer(plain, prompt, answer, endings):
    encoded, scores, _ = plain(f"{prompt} {answer}")
    places = [place for place, (_, end) in enumerate(encoded.offset_mapping) if end > len(prompt)]
    return sum(scores[place - 1, encoded.input_ids[place]] for place in places) + np.log(
        np.exp(scores[-1, endings]).sum()
    )


def pieces():
    tokenizer = make_tokenizer()
    return [tokenizer.decode([token]) for token in range(len(tokenizer))]


def test_ratings_equal_plain_transformers(asked, plain):
    no_digit = [not piece[:1].isdigit() for piece in pieces()]
    endings = {"": [not piece[:1].isdigit() and piece not in ".," for piece in pieces()], ".": no_digit, ",": no_digit}
    query = "select condition, cue, other, rating, valid_mass from judgments where valid_mass is not null"
    rows = asked.rows(query)
    assert len(rows) == 2 * len(WORDS) + 30
    for condition, cue, other, rating, mass in rows:
        prompt = (PAIR if other else RATE).format(cue=cue, other=other)
        shares = np.exp(
            [[whole_answer(plain, prompt, f"{n}{mark}", ends) for mark, ends in endings.items()] for n in range(1, 11)]
        ).sum(axis=1)
        mean = shares @ np.arange(1, 11) / shares.sum()
        assert rating == pytest.approx(11 - mean if condition == "back" else mean, abs=1e-3)
        assert mass == pytest.approx(shares.sum(), rel=1e-3)


def test_paraphrases_agree_as_their_plain_answers_do(asked):
    found = dict(asked.rows("select paradigm, r from paraphrase_agreement"))
    lake, pairs = semlake.Lake(asked.lake), np.triu_indices(len(WORDS), 1)
    sides = [lake.similarity("tiny", "llama", "one", condition=each).to_numpy()[pairs] for each in ("default", "other")]
    assert found == pytest.approx({"size": -1, "one": np.corrcoef(sides)[0, 1]}, abs=1e-4)


def test_triplet_choices_equal_plain_transformers(asked, plain):
    endings, offers = make_backend().vocabulary.ends_word, defaultdict(list)
    rows = asked.rows("select [word1, word2, word3], odd from triplet_choices where paradigm = 'odd'")
    assert len(rows) == 180 and len({frozenset(words) for words, _ in rows}) == 90
    scores = [
        [whole_answer(plain, ODD.format(**dict(zip("abc", words, strict=True))), word, endings) for word in words]
        for words, _ in rows
    ]
    for word, score in zip(itertools.chain(*(words for words, _ in rows)), itertools.chain(*scores), strict=True):
        offers[word].append(score)
    for (words, odd), each in zip(rows, scores, strict=True):
        assert odd == words[np.argmax(np.array(each) - [np.mean(offers[word]) for word in words])]
    raw = {(*words, words[np.argmax(each)]) for (words, _), each in zip(rows, scores, strict=True)}
    assert set(asked.rows("select word1, word2, word3, raw_odd from triplet_choices where paradigm = 'odd'")) == raw
    places = np.bincount(np.argmax(scores, axis=1), minlength=3)
    assert asked.rows(
        "select offered, picked, expected_rate from position_bias where paradigm = 'odd' order by candidate_position"
    ) == [(180, n, pytest.approx(1 / 3)) for n in places]


def test_a_models_triplets_are_set_beside_peoples(asked, semlake_, tmp_path):
    shutil.copytree(asked.lake, semlake_.lake)
    rng = np.random.default_rng(0)
    chosen = semlake_.rows("select [word1, word2, word3], odd, raw_odd from triplet_choices where paradigm = 'odd'")
    crowd = {tuple(sorted(words)): rng.choice(words, 3) for words, *_ in sorted(chosen)[:40]}
    lines = [",".join([*words, odd]) for words, odds in crowd.items() for odd in odds]
    (tmp_path / "crowd.csv").write_text("\n".join(["word1,word2,word3,odd", *lines]))
    semlake_("import", "triplets", tmp_path / "crowd.csv", "--study", "tiny", "--name", "crowd")
    semlake_("analyze", "tiny")
    alike = [[crowd[key] == odd for odd in odds] for words, *odds in chosen if (key := tuple(sorted(words))) in crowd]
    among = np.mean([one == other for odds in crowd.values() for one, other in itertools.combinations(odds, 2)])
    assert semlake_.rows(
        "select agreement, raw_agreement, among_people, n_triplets from triplet_comparisons "
        "where paradigm = 'odd' and other_model = 'crowd'"
    ) == [pytest.approx((*np.mean(alike, axis=(0, 2)), among, len(crowd)))]


def test_the_advice_on_too_few_triplets_can_be_followed(tmp_path):
    def offered(words=WORDS, sample=None, listed=()):
        return Triplets("odd", tuple(words), 0, listed, sample=sample, read="probabilities").cues

    with pytest.raises(SemlakeError, match=r"Raise `sample` to \d+\.") as refusal:
        offered(sample=20)
    assert offered(sample=int(str(refusal.value).split()[-1].rstrip(".")))
    with pytest.raises(SemlakeError, match="Give more words"):
        offered(WORDS[:5], 10)
    with pytest.raises(SemlakeError, match=r"in 1 of its 21 triplets.*Add triplets that have 'hat',"):
        offered(listed=(*itertools.combinations(WORDS[:6], 3), ("dog", "cat", "hat")))


def test_a_layers_agreement_with_triplets(asked):
    cosines = semlake.Lake(asked.lake).similarity("tiny", "llama", "meaning", layer=2)
    rows = asked.rows("select [word1, word2, word3], odd from triplet_choices where paradigm = 'odd'")
    agree = [
        odd not in max(itertools.combinations(words, 2), key=lambda pair: cosines.loc[pair]) for words, odd in rows
    ]
    found = asked.value("select accuracy from triplet_agreement where paradigm = 'odd' and layer = 2")
    assert found == pytest.approx(np.mean(agree))


def test_written_answers_are_judged_and_asked_again(asked):
    assert asked.value("select count(odd) from triplet_choices where paradigm = 'written'") == 20
    assert asked.rows("select distinct paradigm from compliance order by all") == [
        ("features",),
        ("typed",),
        ("written",),
    ]
    assert asked.value("select count(*) from judgments where paradigm = 'typed' and (rating is null) = (n = 0)") == 24
    assert asked.value("select sum(n) from counts where paradigm = 'one' and condition = 'default'") == 24 * 12 * 2
    assert "written" in asked("audit", "tiny")


def test_a_models_ratings_are_probed_and_set_against_its_layers(asked):
    assert asked.rows("select layer, n_items from property_probes where r2 is not null and layer > 0 order by all") == [
        (1, 24),
        (2, 24),
    ]
    cosines = semlake.Lake(asked.lake).similarity("tiny", "llama", "meaning", layer=1)
    rated = asked.rows("select cue, other, rating from judgments where paradigm = 'alike'")
    rho = stats.spearmanr([cosines.loc[row[:2]] for row in rated], [row[2] for row in rated]).statistic
    assert asked.value("select rho from rating_correlations where layer = 1") == pytest.approx(rho)


def test_target_states_and_surprisal_equal_plain_transformers(asked, plain):
    states = semlake.Lake(asked.lake).activations("context", "llama", "target").to_xarray()
    found, totals = dict(asked.rows("select item, [total, target_plain] from surprisals")), []
    for number, line in enumerate(TEXTS.splitlines()[1:], 1):
        text, word, at = line.split(",")[:3]
        start, (encoded, scores, hidden) = int(at or text.index(word)), plain(text)
        places = [n for n, (a, b) in enumerate(encoded.offset_mapping) if a < start + len(word) and b > start]
        assert len(places) > 1
        np.testing.assert_allclose(states.sel(item=str(number)), hidden[:, places].mean(axis=1), atol=1e-4)
        each = np.array([0, *(-scores[n, token] for n, token in enumerate(encoded.input_ids[1:]))])
        if text[slice(*encoded.offset_mapping[places[0] - 1])].isspace():  # a lone space belongs to the next word
            places.insert(0, places[0] - 1)
        assert found[str(number)] == pytest.approx([each.sum(), each[places].sum()], rel=1e-4)
        totals.append(each.sum())
    accuracy = np.mean([totals[0] < totals[1], totals[3] < totals[2]])
    assert asked.rows("select accuracy, n_pairs from minimal_pairs where measure = 'total'") == [(accuracy, 2)]


def test_the_notebook_gives_the_lakes_own_numbers(finished):
    lake = pickle.loads(pickle.dumps(semlake.Lake(finished[1].lake)))
    layer = lake.similarity("tiny", "llama", "meaning", layer=2)
    for paradigm in ("forced_choice", "scored_choice"):
        shuffled = lake.similarity("tiny", "llama", paradigm).iloc[::-1, ::-1]
        r = finished[1].value("select r from rsa where layer = 2 and reference = ?", paradigm)
        assert semlake.analysis.rsa(layer, shuffled) == pytest.approx(r, abs=1e-5)
    mine = pd.DataFrame({"word": ["dog", "zebra"]})
    assert lake.sql("select word from vocabulary join mine using (word)", tables={"mine": mine}).fetchall() == [
        ("dog",)
    ]
    assert lake.studies()["study"].tolist() == ["tiny"]
    assert lake.connect().sql("select count(*) from vocabulary").fetchall() == [(24,)]
    with pytest.raises(SemlakeError, match="give the layer"):
        lake.similarity("tiny", "llama", "meaning")


def test_the_methods_say_what_was_run(asked):
    text = asked("methods", "tiny")
    assert all(part in text for part in (ODD, "a rating from 1 to 10", "`llama` had 180 trials", "semlake 0."))
    assert "temperature" not in text.partition("### `odd`")[2].partition("###")[0]
    of = {part.partition("\n")[0].strip("`"): part for part in text.split("### ")}
    assert "greedily, with at most 12 tokens" in of["written"] and "once at temperature 0.5" in of["written"]
    assert "temperature 1 and top-p 1, with at most 8" in of["features"] and "No trial was asked" in of["features"]
    assert f"```text\nRate {WORDS[0]}:\n```" in of["size"] and "scale of `back` ran the other way" in of["size"]
    assert ODD in (asked.lake / "reports/tiny/report.html").read_text(encoding="utf-8")


def test_participants_ratings_are_averaged_by_pair(copied, semlake_, tmp_path):
    rng, pairs = np.random.default_rng(0), list(itertools.pairwise(WORDS))[:18]
    ratings = rng.normal(size=18) + rng.normal(size=(30, 18))
    wide = pd.DataFrame(ratings.T, pd.MultiIndex.from_tuples(pairs, names=["word1", "word2"])).add_prefix("p")
    wide.to_csv(tmp_path / "wide.csv")
    long = wide.melt(var_name="subject", value_name="response", ignore_index=False).reset_index().assign(rt=500)
    long.loc[::2, ["word1", "word2"]] = long.loc[::2, ["word2", "word1"]].to_numpy()
    long.to_csv(tmp_path / "long.csv", index=False)
    (tmp_path / "odd.csv").write_text("subject,word1,word2,word3,odd\n007,dog,cat,hat,Hat\n007,car,cow,lake,\n")
    (tmp_path / "norms.csv").write_text("word,weight\n" + "".join(f"{word},{len(word)}\n" for word in WORDS))
    (tmp_path / "analysis.toml").write_text('[analysis.probes]\nlabel = "weight"\ncontinuous = true')
    semlake_("import", "ratings", tmp_path / "wide.csv", "--study", "tiny", "--name", "wide", "--wide")
    semlake_("import", "ratings", tmp_path / "long.csv", "--study", "tiny", "--name", "long")
    said = semlake_("import", "triplets", tmp_path / "odd.csv", "--study", "tiny", "--name", "people")
    assert "Skipped 1 row with no response." in said
    with pytest.raises(SemlakeError, match="weight"):
        semlake_("analyze", "tiny", "--config", tmp_path / "analysis.toml")
    semlake_("import", "properties", tmp_path / "norms.csv", "--study", "tiny")
    semlake_("analyze", "tiny", "--config", tmp_path / "analysis.toml")

    cosines = semlake.Lake(semlake_.lake).similarity("tiny", "llama", "meaning", layer=1)
    rho = stats.spearmanr([cosines.loc[pair] for pair in pairs], ratings.mean(axis=0)).statistic
    assert (
        semlake_.rows("select rho, n_pairs from rating_correlations where layer = 1") == [(pytest.approx(rho), 18)] * 2
    )
    assert semlake_.rows("select distinct runs, reliability > 0.9 from reliability where paradigm = 'ratings'") == [
        (15, True)
    ]
    assert semlake_.value("select count(*) from pair_ratings where details['rt'] = '500'") == 540
    query = "select participant, odd from triplet_choices join participant_trials using (trial_id) order by all"
    assert semlake_.rows(query) == [("007", "hat")]
    assert semlake_.value("select baseline_r2 from property_probes where layer = 1") > 0.99


def test_a_users_dbt_project_is_published_only_if_its_tests_pass(copied, semlake_, tmp_path, prefect):
    semlake_("dbt", "init", tmp_path / "my marts")
    semlake_("dbt", "build", tmp_path / "my marts")
    query = "select sum(n_responses) from responses_by_model"
    expected = semlake_.value("select count(distinct (paradigm, response)) from counts")
    assert semlake_.value(query) == expected
    (tmp_path / "my marts/models/responses_by_model.sql").write_text("select null::int as n_responses")
    with pytest.raises(SemlakeError, match="not_null"):
        semlake_("dbt", "build", tmp_path / "my marts")
    assert semlake_.value(query) == expected
    (tmp_path / "norms.csv").write_text("word,weight\ndog,3\n")
    semlake_("import", "properties", tmp_path / "norms.csv", "--study", "tiny")
    with pytest.warns(UserWarning, match="out of date"):
        semlake_.value(query)
    semlake_("remove", "tiny", "--paradigm", "scored_choice", "--yes")
    assert "responses_by_model" not in read_manifest(Store(semlake_.lake))["tables"]


def test_a_run_builds_the_project_that_its_study_names(copied, semlake_, models, tmp_path, prefect):
    semlake_("dbt", "init", tmp_path / "marts")
    semlake_("run", write_study(tmp_path / "study.toml", [models["llama"]], top='dbt_project = "marts"'))
    assert ("scored_choice",) in semlake_.rows("select paradigm from responses_by_model")
    (tmp_path / "marts/models/n_words.sql").write_text(
        "select count(*) as n from {{ source('semlake', 'vocabulary') }}"
    )
    semlake_("run", tmp_path / "study.toml")
    assert semlake_.value("from n_words") == 24


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (RATE, "Rate {cue} and {other}:", "do not fill the slot"),
        (PAIR, RATE, "lacks the slot {other}"),
        ("sample = 90", "sample = 20", "each needs 10"),
        ("scale = [1, 9]", "", "give a `scale`"),
        ("sample = 30", "sample = 30\ncandidates = 4", '`candidates` does not go with items = "pairs"'),
        ("sample = 30", "", "pairs need exactly one of sample, file, reference"),
        ("paradigms.one", "paradigms.forced_choice", "is taken"),
        ('label = "size"', 'label = "weight"', "weight"),
        ('strategies = ["meaning"]', "strategies = []", "needs hidden states"),
        ('strategies = ["meaning"]', "", "no states would be kept"),
    ],
)
def test_a_question_that_cannot_be_asked_is_refused(semlake_, models, tmp_path, old, new, message):
    with pytest.raises(SemlakeError, match=message):
        semlake_("plan", write_study(tmp_path / "study.toml", [models["llama"]], QUESTIONS.replace(old, new)))


@pytest.mark.parametrize("row", ["dog eats dog,dog,,c,yes", "a dog,dog,1,c,yes"])
def test_a_target_whose_place_is_unclear_is_refused(semlake_, models, tmp_path, row):
    (tmp_path / "texts.csv").write_text(f"{TEXTS}{row}\na cat,cat,,c,no\n")
    with pytest.raises(SemlakeError, match="The text '5'"):
        semlake_("plan", write_study(tmp_path / "study.toml", [models["llama"]], IN_CONTEXT, words=()))


@pytest.mark.slow
def test_a_text_without_its_target_is_left_out_of_the_states_and_counted(semlake_, models, tmp_path, prefect, caplog):
    header, *rows = TEXTS.splitlines()
    (tmp_path / "texts.csv").write_text("\n".join([header, *rows, "the carpets,carpet,,c,yes", "a cat,,,c,no"]))
    semlake_("run", write_study(tmp_path / "study.toml", [models["llama"]], IN_CONTEXT, words=()))
    assert "leaves out 2 of the 6 texts" in caplog.text
    states = semlake.Lake(semlake_.lake).activations("tiny", "llama", "target")
    assert list(states.items) == ["1", "2", "3", "4"]
    assert semlake_.rows("select count(total), count(target) from surprisals") == [(6, 4)]
    assert semlake_.rows("select item from left_out where source = 'target' order by all") == [("5",), ("6",)]
    assert "llama leave out 2 of the 6 texts" in (semlake_.lake / "reports/tiny/report.html").read_text()
