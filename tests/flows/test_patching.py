"""Patching, from a study file to `patch_effects`, against a plain forward hook."""

import shutil

import numpy as np
import pytest

from semlake import SemlakeError
from semlake.extract.backends.local.vocabulary import TokenVocabulary
from semlake.extract.backends.protocol import Patch
from semlake.flows.planning import preflight
from semlake.flows.planning.plan import make_plan
from semlake.lake.store import Store
from support.hooked import Hooked
from support.models import EOS, WORDS, make_module, make_tokenizer, save_model
from support.studies import Commands, write_study

N_BLOCKS, N_SETS = 4, 9
VERBS = {"plain": "dog", "negated": "cat"}
SUBJECTS = ["and " * (n % 3 == 0) + WORDS[n + 4] for n in range(N_SETS)]
ROWS = [
    (n, polarity, distance, SUBJECTS[n], verb, filler, *["hill", "carpet"][:: 1 if polarity == "plain" else -1])
    for n in range(N_SETS)
    for polarity, verb in VERBS.items()
    for distance, filler in {"near": "", "far": "and the hat"}.items()
]
TABLE = "set,polarity,distance,subject,verb,filler,right,wrong\n" + "\n".join(",".join(map(str, r)) for r in ROWS)
STUDY = """
[texts]
file = "items.csv"
id = ["set", "polarity", "distance"]
text = "{verb} {filler}"
[paradigms.qa]
items = "texts"
answer = "choice"
options = { yes = ["cat", "Cat"], no = "car" }
read = "probabilities"
prompt = "the {subject} {text} and"
[paradigms.chat]
items = "texts"
answer = "choice"
options = ["{right}", "{wrong}"]
read = "probabilities"
style = "chat"
prompt = "the {subject} {verb}"
[paradigms.long]
items = "texts"
answer = "choice"
options = ["cat", "cat and"]
read = "probabilities"
prompt = "{text}"
[interventions.nested]
kind = "patch"
measure = "long.cat"
factor = "polarity"
within = "set"
groups = 2
regions = "last"
[interventions.trace]
kind = "patch"
measure = "qa.yes"
factor = "polarity"
within = "set"
[interventions.own]
kind = "patch"
measure = "chat.right"
factor = "polarity"
within = "set"
groups = 3
layers = [0, 2]
"""


@pytest.fixture(scope="module")
def patched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("patching")
    (folder / "items.csv").write_text(TABLE)
    model = save_model(folder / "llama", "llama", num_hidden_layers=N_BLOCKS)
    commands, study = Commands(folder / "lake"), write_study(folder / "a.toml", [model], STUDY, words=())
    for command in (("collect", study), ("extract", study), ("build",), ("analyze", "tiny")):
        commands(*command)
    return commands, study


@pytest.fixture(scope="module")
def raw(patched):
    return Store(patched[0].lake).read("patched_scores", study="tiny").to_pylist()


@pytest.fixture(scope="module")
def hooked():
    module = make_module("llama", num_hidden_layers=N_BLOCKS)
    return Hooked(module, TokenVocabulary(make_tokenizer(), module.config.vocab_size, frozenset([EOS])).ends_word)


def cells(item):
    return next(row for row in ROWS if "/".join(map(str, row[:3])) == item)


def pieces(item, intervention):
    """The prompt in parts, each of which begins a token."""
    subject, verb, filler = (f" {each}".rstrip() for each in cells(item)[3:6])
    if intervention == "own":
        return {"before": "user: the", "subject": subject, "verb": verb, "after": "\nassistant:\n"}
    return {"before": "the", "subject": subject, "verb": verb, "filler": filler, "after": " and"}


def tokens(item, intervention, region):
    parts, encode = pieces(item, intervention), make_tokenizer().encode
    ends = {name: len(encode("".join([*parts.values()][: n + 1]))) for n, name in enumerate(parts)}
    starts = dict(zip(parts, [0, *ends.values()], strict=False))
    if region == "last":
        return encode("".join(parts.values())), [ends["after"] - 1]
    first, last = ("verb", "filler") if region == "text" else (region, region)
    return encode("".join(parts.values())), range(starts[first], ends[last])


def test_each_patch_equals_a_plain_hook(raw, hooked):
    rows = [row for row in raw if row["patched"] is not None and row["intervention"] != "nested"]
    chosen = [rows[place] for place in np.random.default_rng(0).choice(len(rows), 60, replace=False)]
    chosen += [row for row in rows if row["intervention"] == "own"][:12]
    assert {row["is_last_only"] for row in chosen} == {True, False}
    for row in chosen:
        name, (number, level, distance) = row["intervention"], row["item"].split("/")
        partner = f"{number}/{next(each for each in VERBS if each != level)}/{distance}"
        (own, ours), (donor, theirs) = (tokens(row[side], name, row["region"]) for side in ("item", "donor"))
        places = list(zip(ours, theirs, strict=True)) if len(ours) == len(theirs) else [(ours[-1], theirs[-1])]
        options, space = (cells(row["item"])[6:], "") if name == "own" else (["cat", "Cat", "car"], " ")
        for column, patch, layer in (
            ("patched", Patch(own, donor, places), row["layer"]),
            ("unchanged", Patch(own), None),
            ("of_partner", Patch(tokens(partner, name, "last")[0]), None),
        ):
            *wanted, against = hooked.patched(patch, layer, options, space)
            assert row[column] == pytest.approx(np.logaddexp.reduce(wanted) - against, abs=2e-3), (column, row)
        assert row["donor"] == partner if row["arm"] == "donor" else row["donor"].endswith(f"/{level}/{distance}")
        assert (row["arm"] == "other") == (row["donor"].split("/")[0] != number)


def test_the_three_known_answers(patched, raw, hooked):
    donors = "arm = 'donor' and intervention != 'nested'"

    def effects(where):
        return np.array(patched[0].rows(f"select change, difference from patch_effects where {donors} and {where}"))

    assert effects("region = 'subject'").shape == (2 * (N_BLOCKS + 1 + 2), 2)
    assert not effects("region = 'subject'")[:, 0].any()
    change, difference = effects("region = 'verb' and layer = 0").T
    assert len(change) == 4 and np.abs(difference).max() > 0.01
    np.testing.assert_allclose(change, difference, atol=1e-4)
    # At the last layer, `last` gives the partner's first token, and the rest of the option is read as before.
    row = next(
        r
        for r in raw
        if r["intervention"] == "trace" and (r["arm"], r["region"], r["layer"]) == ("donor", "last", N_BLOCKS)
    )
    prompts, scores = ["".join(pieces(row[side], "trace").values()) for side in ("item", "donor")], []
    for word in ("cat", "Cat", "car"):
        first = make_tokenizer().encode(f" {word}", add_special_tokens=False)[0]
        own, partners = (float(hooked.log_probabilities(prompt, [], None)[0, first]) for prompt in prompts)
        scores.append(hooked.score(prompts[0], word, None) - own + partners)
    assert row["patched"] == pytest.approx(np.logaddexp(*scores[:2]) - scores[2], abs=2e-3)


def test_the_unchanged_measure_is_the_paradigms_own(patched, raw):
    asked = Store(patched[0].lake).read("option_scores", study="tiny", model="llama", paradigm="long").to_pylist()
    log_odds = {row["item"]: np.subtract(*row["log_probabilities"]) for row in asked}
    found = {row["item"]: row["unchanged"] for row in raw if row["intervention"] == "nested"}
    assert len(found) == 8 and found == pytest.approx({item: log_odds[item] for item in found}, abs=1e-3)


def test_an_empty_region_is_left_out_and_counted(patched):
    assert patched[0].rows(
        "select distinct region_order, region, n_groups, n_pairs, n_left_out from patch_effects "
        "where intervention = 'trace' order by all"
    ) == [
        (order, region, N_SETS, *((N_SETS, N_SETS) if region == "filler" else (2 * N_SETS, 0)))
        for order, region in enumerate(["subject", "text", "verb", "filler", "last"])
    ]


def test_it_is_counted_resumed_described_and_removed(patched, raw, semlake_):
    shutil.copytree(patched[0].lake, semlake_.lake)
    study, store = patched[1], Store(semlake_.lake)
    progress = "select planned, done from completeness where part = 'trace'"
    assert semlake_.rows(progress) == [(N_SETS, N_SETS)]
    assert "trace" in semlake_("plan", study)
    assert "Fieller" in (methods := semlake_("methods", "tiny")) and "added a vector" not in methods
    shutil.rmtree(store.shards("patched_scores", study="tiny", model="llama", intervention="trace")[1].folder)
    assert [(job.part, len(job.cues)) for job in make_plan(study, store).select()] == [("trace", 1)]
    semlake_("extract", study)
    assert store.read("patched_scores", study="tiny").to_pylist() == raw
    semlake_("remove", "tiny", "--intervention", "trace", "--yes")
    assert {shard.key["intervention"] for shard in store.shards("patched_scores", study="tiny")} == {"own", "nested"}
    semlake_("remove", "tiny", "--paradigm", "chat", "--yes")
    assert {shard.key["intervention"] for shard in store.shards("patched_scores", study="tiny")} == {"nested"}


def test_a_layer_that_the_model_lacks_is_named(patched, tmp_path):
    (study := patched[1].with_name("deep.toml")).write_text(patched[1].read_text().replace("[0, 2]", "[0, 30]"))
    plan, warnings = make_plan(study, Store(tmp_path)), []
    preflight.inspect(plan, plan.jobs, warnings.append)
    assert any("'own' leaves out these of its layers: 30" in each for each in warnings)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"qa.yes"', '"qa.maybe"', "The study has: qa.yes, qa.no, chat.right, chat.wrong"),
        ('factor = "polarity"', 'factor = "colour"', "no column 'colour'"),
        ('factor = "polarity"', 'factor = "set"', "cannot be `within`"),
        ('factor = "polarity"', 'factor = "subject"', "Name two, as in levels"),
        ('factor = "polarity"', 'factor = "distance"', "same prompt in chat"),
        ('within = "set"', "", "needs a `measure`, a `factor` and `within`"),
        ('within = "set"', 'within = "set"\nmatched = []', "not clear which item"),
        ('"last"', '"object"', "the prompts have: text, verb, filler, last"),
        ('within = "set"', 'within = "set"\ncues = 5', '`cues` is for kind = "swap" or "steer"'),
        ("[0, 2]", "[9]", "needs layer 9"),
        ("[0, 2]", '[0]\n[paradigms.qa.conditions.c]\nintervention = { name = "own", layer = 1 }', "no condition"),
    ],
)
def test_settings_that_do_not_fit_are_refused_before_any_model_loads(patched, old, new, message, semlake_, monkeypatch):
    monkeypatch.setattr("semlake.extract.backends.local.model.LocalModel.load", None)
    study = patched[1].with_name("changed.toml")
    study.write_text(patched[1].read_text().replace(old, new))
    with pytest.raises(SemlakeError, match=message):
        semlake_("extract", study)
