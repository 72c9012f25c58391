"""What a study may ask for, what planning it costs, and the lists that an own paradigm deals."""

import itertools
import re
from collections import Counter

import pytest

from semlake import SemlakeError
from semlake.extract.paradigms.trials import CandidateLists
from semlake.flows.planning.plan import make_plan
from semlake.flows.study import resolved
from semlake.flows.study.paradigms import items
from semlake.flows.study.settings.file import StudyFile
from semlake.flows.study.settings.toml import sections
from semlake.lake.settings import LIMITS
from semlake.lake.store import Store

HOSTED = {"id": "m", "backend": "http", "base_url": "http://127.0.0.1:9/v1"}
TRIPLETS = {"items": "triplets", "answer": "choice", "prompt": "{a} {b} {c}"}
LISTS = {"items": "lists", "answer": "choice", "prompt": "{cue}: {candidates}"}
STEER = {"kind": "steer", "toward": {"category": "a"}}
# The data bounds these, or they size nothing. Lists of names are as short as the study file.
NEED_NO_LIMIT = {
    *("seed", "step", "layer", "scale", "thinking", "greedy_retries", "tensor_parallel", "download_bytes"),
    *("size", "cues", "words", "candidates", "retest_cues", "cues_per_shard", "batch_size", "paraphrases", "contents"),
    *("min_words", "max_words", "max_documents", "max_folds", "min_stratum_words", "choice_trials"),
    *("alignment_layers", "alignment_items", "comparison_cues", "drift_cues"),
}


def words(n):
    return tuple(f"w{number}" for number in range(n))


def study(n_words=12, **settings):
    return {"name": "s", "models": [HOSTED], "vocabulary": {"words": words(n_words)}, **settings}


def conditions(n):
    return {f"c{number}": {"prompt": "{cue}"} for number in range(n)}


def every_field(section=StudyFile):
    for name, field in section.model_fields.items():
        yield name, field
        for inner in sections(field.annotation):
            yield from every_field(inner)


def test_every_whole_number_has_a_limit_or_needs_none():
    fields = list(every_field())
    whole = {name for name, field in fields if re.search(r"\bint\b", repr(field.annotation))}
    assert {"runs", "sample", "layers"} <= whole
    assert whole - NEED_NO_LIMIT <= LIMITS.keys() <= dict(fields).keys()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (study(free_association={"runs": 10**9}), "free_association.runs: 1,000,000,000 is more than the limit"),
        (study(free_association={"runs": "1000000000"}), "free_association.runs"),
        (study(forced_choice={"sampled_retries": 1e9}), "forced_choice.sampled_retries"),
        (study(free_association={"conditions": conditions(1001)}), "free_association.conditions: 1,001"),
        (study(free_association={"conditions": conditions(100_000)}), "limit of 2,000,000 bytes"),
        (study(models=[HOSTED | {"label": word} for word in words(1001)]), "models: 1,001"),
        (study(models=[HOSTED | {"shape": [10**9, 8]}]), r"models\[1\].shape"),
        (study(analysis={"probes": {"label": "a", "permutations": 10**9}}), "analysis.probes.permutations"),
        (study(5000, paradigms={"odd": TRIPLETS | {"sample": 10**10}}), "paradigms.odd.sample"),
        (study(5000, paradigms={"odd": TRIPLETS | {"sample": 10**6, "runs": 9999}}), r"trials.*odd .*runs: 9,999"),
        (study(5000, forced_choice={"shuffles": 9999}), r"trials.*forced_choice .*shuffles: 9,999"),
        (study(999, cues_per_shard=1, free_association={"conditions": conditions(999)}), "shards.*conditions: 1,000"),
        (study(9000, cues_per_shard=9000, paradigms={"one": LISTS}), "A shard of one .* Lower cues_per_shard"),
        (
            study(
                models=["a/b"],
                states={"strategies": ["meaning"]},
                interventions={
                    "push": STEER | {"layers": [*range(99)], "strengths": [*range(99)], "permutations": 99_999}
                },
            ),
            "trials.*interventions.push",
        ),
        (
            study(
                states={"strategies": ["last"]},
                texts={"design": {"instructions": {"a": words(2000)}, "contents": dict.fromkeys(words(2000), "b")}},
            ),
            "texts.design has more than the limit",
        ),
    ],
)
def test_a_size_past_its_limit_is_refused_before_any_work_is_made(values, message, tmp_path, monkeypatch):
    monkeypatch.delattr(resolved, "resolve_commit")
    monkeypatch.delattr(items, "sample_sets")
    with pytest.raises(SemlakeError, match=message):
        resolved.resolve(values, Store(tmp_path), None)


@pytest.mark.parametrize("text", ["seed = " + "9" * 5000, "seed = " + "[" * 5000])
def test_a_file_that_the_parser_gives_up_on_is_refused(text, tmp_path):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(SemlakeError, match="too long, or values that are nested too deeply"):
        make_plan(tmp_path / "study.toml", Store(tmp_path / "lake"))


def test_items_are_drawn_and_digested_once_for_all_shards_models_and_conditions(tmp_path, monkeypatch):
    calls, path = Counter(), tmp_path / "triplets.csv"
    path.write_text("word1,word2,word3\n" + "\n".join(map(",".join, itertools.combinations(words(12), 3))))
    for name in ("digest", "sample_sets"):
        plain = getattr(items, name)
        monkeypatch.setattr(items, name, lambda *given, name=name, plain=plain: calls.update([name]) or plain(*given))
    twice = TRIPLETS | {"conditions": {"again": {"prompt": "{c} {b} {a}"}}}
    values = study(
        models=[HOSTED, HOSTED | {"label": "other"}],
        cues_per_shard=1,
        paradigms={"listed": twice | {"file": path}, "drawn": twice | {"sample": 160}},
    )
    assert len(make_plan(values, Store(tmp_path / "lake")).jobs) == 2 * 2 * (14 + 10)
    assert calls == {"digest": 1, "sample_sets": 1}


@pytest.mark.parametrize("n_words", [4, 7, 12, 24])
def test_an_own_list_leaves_a_choice_of_different_words_that_are_not_its_cue(n_words):
    cues = words(n_words)
    for candidates in range(2, n_words + 1):
        dealt = CandidateLists(cues, candidates, 0).plan(cues, range(2))
        for picks in range(1, min(candidates, n_words - 1)):
            lists = items.FilledLists("own", cues, 0, (), candidates, picks)
            trials = lists.trials(cues, range(2))
            for trial, plain in zip(trials, dealt, strict=True):
                assert len({*trial.candidates} - {trial.cue}) == len(trial.candidates)
                assert len(trial.candidates) == max(picks + 1, len(plain.candidates))
                assert trial.candidates[: len(plain.candidates)] == plain.candidates
            alone = lists.trials(cues[2:3], range(1, 2))
            assert alone == [trial for trial in trials if (trial.cue, trial.run) == (cues[2], 1)]


def test_too_few_words_for_a_choice_are_refused(tmp_path):
    with pytest.raises(SemlakeError, match=r"lists of 11 candidates leave no choice of 11 picks\. Give more words"):
        make_plan(study(paradigms={"own": LISTS | {"candidates": 20, "picks": 11}}), Store(tmp_path))
