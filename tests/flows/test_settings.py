"""Every setting does to a study with data what its declaration says. The lake is the one of format 1."""

import tomllib
from pathlib import Path

import pytest

from semlake import SemlakeError
from semlake.analysis.facts import Facts
from semlake.analysis.steps import STEPS
from semlake.analysis.workspace import Workspace
from semlake.flows.planning.plan import make_plan
from semlake.flows.study import resolved, sources
from semlake.flows.study.settings.file import StudyFile
from semlake.flows.study.settings.toml import fields, sections
from semlake.lake.identity import first_conflict
from semlake.lake.settings import RECOMPUTES, effect_of
from semlake.lake.status import STAGES, stamp
from semlake.lake.store import Store
from support.models import WORDS

URL, SHA = "http://127.0.0.1/other", "0" * 64
FC = "{candidates} {cue}"
GONE = object()
ON_REFERENCES = {"Rsa", "NeighborOverlap", "Strata", "Ridge", "Specificity", "BehaviorRsa"}
ON_RIDGES = {"Ridge", "Specificity"}


def recomputes(value, *steps, **also):
    return {"": value, "steps": set(steps), **also}


# Each setting's new value. A dict also changes the settings beside it, and a "before" does so on both sides.
CHANGES = {
    "name": "other",
    "seed": 1,
    "reask_on": "strict",
    "compliance_floor": 0.5,
    "cues_per_shard": 5,
    "count_with": recomputes("strict", "BehaviorComparisons", "ChoiceFits", "Drift", "tables"),
    "language": recomputes("de", "Strata", "ReadingFits", "tables", before={"bert": GONE}),
    # Norms and ratings are respelled as they are read.
    "keep_case": recomputes(
        True, "BehaviorRsa", "LeftOut", "NeighborOverlap", "RatingCorrelations", "Rsa", "Strata", "tables"
    ),
    "non_answers": recomputes(["no idea"], "tables"),
    "skip_repairs": recomputes(["separator"], "tables"),
    "question": recomputes("Why?"),
    "main_figure": recomputes("rsa-means"),
    "compare_with": recomputes("paper"),
    "models.id": {"": "encoder", "label": "decoder"},
    "models.revision": "step1",
    "models.label": "renamed",
    "models.family": recomputes("elsewhere", *ON_REFERENCES, "tables"),
    "models.step": recomputes(7, "tables"),
    "models.backend": "vllm",
    "models.dtype": "bfloat16",
    "models.system_prompt": "Be brief.",
    "models.stop": ["."],
    "models.retry_temperature": 0.2,
    "models.retry_top_p": 0.2,
    "models.fix_mistral_regex": True,
    "models.extra_fields": {"": {"a": 1}, "backend": "http", "base_url": URL},
    "models.shape": [2, 2],
    "models.device": "cpu",
    "models.batch_size": 3,
    "models.tensor_parallel": 2,
    "models.base_url": {"": URL, "before": {"backend": "http", "base_url": "http://127.0.0.1/", "label": "served"}},
    "models.adapter": {"": "adapter", "label": "decoder"},
    "models.parameters": 1e6,
    **{f"{kind}.download_bytes": 5 for kind in ("vocabulary", "vectors")},
    **{
        f"{kind}.download_bytes": {"": 5, "before": {"name": "n", "file": "words.csv"}}
        for kind in ("norms", "ratings", "properties")
    },
    "models.concurrency": 1,
    "models.timeout": 1.0,
    "models.max_retries": 1,
    "vocabulary.file": "other.csv",
    "vocabulary.url": {"": URL, "file": GONE},
    "vocabulary.sha256": {"": SHA, "url": URL, "file": GONE},
    "vocabulary.words": {"": WORDS[:13], "file": GONE},
    "vocabulary.categories": {"": {"all": WORDS[:13]}, "file": GONE},
    "vocabulary.size": 11,
    "vocabulary.encoding": {"": "latin-1", "file": "latin.csv"},
    "vocabulary.columns": {"": {"word": "Wort"}, "file": "german.csv"},
    **{f"{name}.prompt": FC for name in ("forced_choice", "free_association", "scored_choice")},
    **{
        f"{name}.models": {"": ["decoder"], "does": "none"}
        for name in ("forced_choice", "free_association", "scored_choice")
    },
    **{f"{name}.conditions.prompt": {"": FC, "does": "adds"} for name in ("forced_choice", "scored_choice")},
    **{
        f"{name}.conditions.corrective_prompt": {"": FC, "prompt": FC, "does": "adds"}
        for name in ("forced_choice", "scored_choice")
    },
    "free_association.conditions.prompt": FC,
    "free_association.conditions.corrective_prompt": {"": FC, "does": "none"},
    **{f"{name}.candidates": 7 for name in ("forced_choice", "scored_choice")},
    **{f"{name}.shuffles": 3 for name in ("forced_choice", "scored_choice")},
    "forced_choice.picks": {"": 3, "prompt": FC},
    "scored_choice.picks": 3,
    "forced_choice.style": "chat",
    "forced_choice.corrective_prompt": FC,
    "forced_choice.max_new_tokens": 9,
    "forced_choice.greedy_retries": 0,
    "forced_choice.sampled_retries": 2,
    "forced_choice.retry_temperature": 0.1,
    "forced_choice.retry_top_p": 0.1,
    "forced_choice.constrain": "always",
    "forced_choice.retest_cues": 5,
    "free_association.style": "few_shot",
    "free_association.runs": 5,
    "free_association.associations": {"": 3, "prompt": FC},
    "free_association.temperature": 0.1,
    "free_association.top_p": 0.1,
    "free_association.max_new_tokens": 9,
    "states.strategies": {"": ["generated", "last"]},
    "states.layers": [1],
    "states.meaning_frame": "Define {word}.",
    "sentences.files": ["other.csv"],
    "sentences.encoding": "latin-1",
    "sentences.columns": ["text"],
    "sentences.dataset": {"": "some/corpus", "files": GONE},
    **{f"sentences.{name}": "other" for name in ("config", "split", "revision", "field")},
    **{f"sentences.{name}": 7 for name in ("per_word", "min_words", "max_words", "max_documents")},
    "bert.id": "decoder",
    "bert.revision": "step1",
    "bert.frame": "A {word}",
    "vectors.name": "other",
    "vectors.file": "other.csv",
    "vectors.url": {"": URL, "file": GONE},
    "vectors.sha256": {"": SHA, "url": URL, "file": GONE},
    **{f"{kind}.name": {"": "other", "file": f"{kind}.csv"} for kind in ("norms", "ratings")},
    **{f"{kind}.file": {"": "other.csv", "name": kind} for kind in ("norms", "ratings")},
    **{f"{kind}.url": {"": URL, "name": kind} for kind in ("norms", "ratings")},
    **{f"{kind}.sha256": {"": SHA, "url": URL, "name": kind} for kind in ("norms", "ratings")},
    **{
        f"matrices.{setting}": {"name": "brain", "file": "words.csv", "kind": "similarity", "does": "adds"} | case
        for setting, case in {
            "name": {"": "other"},
            "file": {"": "other.csv"},
            "url": {"": URL, "file": GONE},
            "sha256": {"": SHA, "url": URL, "file": GONE},
            "encoding": {"": "latin-1"},
            "columns": {"": ["word"], "does": "invalid"},
            "kind": {"": "dissimilarity"},
        }.items()
    },
    "matrices.download_bytes": {"": 5, "before": {"name": "n", "file": "words.csv", "kind": "similarity"}},
    "vectors.encoding": "latin-1",
    "vectors.columns": {"": ["word"], "does": "invalid"},
    **{f"{kind}.encoding": {"": "latin-1", "name": kind, "file": f"{kind}.csv"} for kind in ("norms", "ratings")},
    **{f"{kind}.columns": {"": ["a", "b", "c"], "name": kind, "file": f"{kind}.csv"} for kind in ("norms", "ratings")},
    "properties.encoding": {"": "latin-1", "name": "norms", "file": "words.csv"},
    "properties.columns": {"": ["word"], "name": "norms", "file": "words.csv"},
    "dbt_project": "project",
    "properties.name": {"": "other", "file": "words.csv"},
    "properties.file": {"": "words.csv", "name": "norms"},
    "properties.url": {"": URL, "name": "norms"},
    "properties.sha256": {"": SHA, "url": URL, "name": "norms"},
    **{f"texts.{name}": {"": "operator", "does": "none"} for name in ("target", "target_offset")},
    "analysis.controls": recomputes(["spelling"], "Controls"),
    "analysis.drift_cues": recomputes(5, "Drift"),
    **{f"analysis.choice_{name}": recomputes(5, "ChoiceFits") for name in ("trials", "permutations")},
    **{f"analysis.alignment_{name}": recomputes(5, "LayerAlignment") for name in ("layers", "items", "permutations")},
    "analysis.comparison_cues": recomputes(5, "BehaviorComparisons"),
    "analysis.comparison_permutations": recomputes(5, "BehaviorComparisons"),
    "analysis.minimal_pairs.pair": recomputes("a", "MinimalPairs", before={"pair": "b", "acceptable": "b"}),
    "analysis.minimal_pairs.acceptable": recomputes("a", "MinimalPairs", before={"pair": "b", "acceptable": "b"}),
    "analysis.minimal_pairs.by": recomputes(["a"], "MinimalPairs", before={"pair": "b", "acceptable": "b"}),
    **{
        f"analysis.predictions.{name}": recomputes("a", "Predictions", before={"factor": "b"})
        for name in ("formula", "factor", "within", "by")
    },
    "texts.file": {"": "texts.csv", "design": GONE, "operators": GONE},
    **{f"texts.{name}": {"design": GONE, "operators": GONE, "url": URL, "sha256": SHA} for name in ("url", "sha256")},
    "texts.encoding": {"": "latin-1", "file": "texts.csv", "design": GONE, "operators": GONE},
    "texts.columns": {"": {"text": "Wort"}, "file": "german.csv", "design": GONE, "operators": GONE},
    **{
        f"texts.{name}": {"file": "parts.csv", "design": GONE, "operators": GONE} | change
        for name, change in {
            "id": {"": ["item", "part"]},
            "text": {"": "{text} ({part})", "id": ["item", "part"]},
            "parts": {"": "part"},
        }.items()
    },
    "texts.design.instructions": {"": {"summarize": ["a"], "critique": ["b"]}, "contents": {"c": "d"}},
    "texts.design.contents": {"": {"c": "d"}, "instructions": {"summarize": ["a"], "critique": ["b"]}},
    "texts.operators": ["summarize"],
    "texts.paraphrases": 2,
    "texts.contents": 2,
    "texts.too_long": "cut",
    "texts.style": "chat",
    "texts.frame": "{text} {instruction}",
    **{f"texts.{name}": "other" for name in ("separator", "ending", "placeholder")},
    "texts.generated_tokens": 5,
    **{
        f"analysis.effects.{name}": recomputes(value, "Effects", before={"name": "a", "measure": "a", "factors": "a"})
        for name, value in dict.fromkeys(("name", "measure", "factors", "within", "by"), "b").items()
    },
    "analysis.max_words": recomputes(11, *(step.__name__ for step in STEPS)),
    "analysis.standardize": recomputes(
        True, "BehaviorRsa", *(step.__name__ for step in STEPS if "states" in step.reads)
    ),
    "analysis.neighbors": recomputes([3], "NeighborOverlap"),
    "analysis.seeds": recomputes([1], *ON_REFERENCES),
    "analysis.test_share": recomputes(0.3, *ON_REFERENCES),
    "analysis.test_words": recomputes(["dog"], *ON_REFERENCES),
    "analysis.consensus": recomputes(["decoder"], *ON_REFERENCES),
    "analysis.alphas": recomputes([1.0], *ON_RIDGES),
    "analysis.folds": recomputes(3, *ON_RIDGES),
    "analysis.lexical": recomputes(["bert"], *ON_RIDGES),
    "analysis.svd_dimensions": recomputes([3], "Variants"),
    "analysis.paraphrases": recomputes(["default"], "Paraphrases"),
    "analysis.budgets": recomputes([0.3], "Reliability"),
    "analysis.strata": recomputes(False, "Strata"),
    "analysis.min_stratum_words": recomputes(5, "Strata"),
    "analysis.wordnet": recomputes("elsewhere", "Strata"),
    "analysis.specificity": recomputes(False, "Specificity"),
    "analysis.permutations": recomputes(9, "Rsa"),
    "analysis.example_cues": recomputes(["dog"], "Neighbors"),
    **{
        f"analysis.probes.{name}": recomputes(
            value, "Probes", "ProbeGains", "Stability", "PropertyProbes", "Separation"
        )
        for name, value in {
            "label": "content",
            "continuous": True,
            "held_out": ["paraphrase"],
            "nested": [],
            "classifiers": ["centroid"],
            "features": ["states"],
            "rank": [1],
            "permutations": 3,
            "tested": [],
            "max_folds": 2,
            "by": ["content"],
        }.items()
    },
    **{
        f"analysis.separation.{name}": recomputes(value, "Separation", before={"labels": ["operator"]})
        for name, value in {"labels": ["content"], "permutations": 3, "mds": False, "by": ["content"]}.items()
    },
}


# The lake of format 1 has no paradigm of a study's own, so these are set against each other.
RATING = {
    "items": "words",
    "answer": "number",
    "scale": [1, 7],
    "prompt": "{cue}",
    "conditions": {"c": {"prompt": "{cue}"}},
}
PAIRS, LISTS = (
    {"items": "pairs", "prompt": "{cue}{other}", "conditions": {}},
    {"items": "lists", "answer": "choice", "scale": GONE, "prompt": FC, "conditions": {}},
)
OWN_CHANGES = {
    **{
        name: ({}, {name: value})
        for name, value in {
            "prompt": "{cue}?",
            "models": ["decoder"],
            "read": "probabilities",
            "style": "chat",
            "scale": [1, 5],
            "runs": 2,
            "temperature": 1,
            "top_p": 0.5,
            "max_new_tokens": 3,
            "sampled_retries": 1,
            "corrective_prompt": "{cue}!",
        }.items()
    },
    **{
        f"conditions.{name}": ({}, {"conditions": {"c": {"prompt": "{cue}", name: value}}})
        for name, value in {"prompt": "{cue}?", "corrective_prompt": "{cue}!", "reverse": True}.items()
    },
    "items": ({}, PAIRS | {"sample": 5}),
    "answer": ({}, {"answer": "words", "scale": GONE}),
    "sample": (PAIRS | {"sample": 5}, {"sample": 6}),
    "file": (PAIRS | {"file": "ratings.csv"}, {"file": "pairs.csv"}),
    "encoding": (PAIRS | {"file": "pairs.csv"}, {"encoding": "latin-1"}),
    "columns": (PAIRS | {"file": "pairs.csv"}, {"columns": {"word1": "word2", "word2": "word1"}}),
    "reference": (PAIRS | {"file": "pairs.csv"}, {"file": GONE, "reference": "ratings"}),
    "candidates": (LISTS, {"candidates": 3}),
    "picks": (LISTS | {"candidates": 3}, {"picks": 2}),
    "constrain": (LISTS, {"constrain": "last"}),
    "options": (LISTS | {"items": "texts", "prompt": "{word1}", "options": ["a", "b"]}, {"options": ["a", "c"]}),
}


@pytest.mark.parametrize("name", OWN_CHANGES)
def test_a_setting_of_an_own_paradigm_is_identity_unless_it_adds_work(name, released, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pairs.csv").write_text("word1,word2\ndog,cow\ndog,café", encoding="utf-8")
    before, after = OWN_CHANGES[name]
    study = tomllib.loads((tmp_path / "words.toml").read_text())
    study |= {"texts": {"file": "pairs.csv"}} if "options" in before else {}
    tables = (
        {key: value for key, value in each.items() if value is not GONE}
        for each in (RATING | before, RATING | before | after)
    )
    old, new = (make_plan(study | {"paradigms": {"own": table}}, Store(released.lake)).identity for table in tables)
    assert bool(first_conflict(old, new)) == (dict(declared())[f"paradigms.{name}"] == "refused")


APPLIED = {"name": "push", "layer": 1}
CONDITIONED = {
    **{name: {} for name in ("forced_choice", "free_association", "scored_choice")},
    "paradigms": {key: value for key, value in RATING.items() if key != "conditions"},
}
# Nor has it an intervention or a twin.
LATER_CHANGES = {
    "models.weights": ("models", -1, {"weights": "trained", "seed": 0}),
    "models.seed": ("models", -1, {"seed": 2}),
    **{
        f"interventions.{name}": ("interventions", which, {name: value})
        for which, values in {
            "swap": {"strategy": "isolated", "models": ["decoder"], "layers": [1], "cues": 9, "words": 7, "rank": 3},
            "push": {"toward": {"category": "b"}, "strengths": [3], "permutations": 3},
        }.items()
        for name, value in values.items()
    },
    "interventions.arms": ("interventions", "swap", {"arms": ["donor"]}),
    "interventions.positions": ("interventions", "swap", {"positions": ["last"]}),
    "interventions.kind": ("interventions", "other", {"kind": "steer", "toward": {"category": "a"}}),
    **{
        f"{paradigm}.conditions.intervention.{name}": (paradigm, None, {name: value})
        for paradigm in CONDITIONED
        for name, value in {"name": "swap", "layer": 2, "strength": 2}.items()
    },
}


@pytest.mark.parametrize("setting", LATER_CHANGES)
def test_a_setting_of_an_intervention_or_a_twin_is_identity_unless_it_adds_work(setting, models, tmp_path):
    decoder, (table, which, change) = {"id": str(models["llama"]), "label": "decoder"}, LATER_CHANGES[setting]
    study = {
        "name": "s",
        "models": [decoder, decoder | {"label": "twin", "weights": "random", "seed": 1}],
        "vocabulary": {"categories": {"a": WORDS[:12], "b": WORDS[12:]}},
        "states": {"strategies": ["meaning", "isolated"]},
        "interventions": {"swap": {"kind": "swap", "rank": 2}, "other": {"kind": "swap"}}
        | {"push": {"kind": "steer", "toward": {"category": "a"}}},
    }
    if table in CONDITIONED:
        paradigm = CONDITIONED[table] | {"conditions": {"c": {"intervention": (changing := dict(APPLIED))}}}
        study[table] = {"own": paradigm} if table == "paradigms" else paradigm
    else:
        changing = study[table][which]
    old = make_plan(study, Store(tmp_path)).identity
    changing.update(change)
    assert bool(first_conflict(old, make_plan(study, Store(tmp_path)).identity)) == (
        dict(declared())[setting] == "refused"
    )


PATCH_CHANGES = {
    "measure": "qa.no",
    "factor": "size",
    "within": "twin",
    "levels": ["b", "a"],
    "matched": ["size", "twin"],
    "regions": ["last"],
    "groups": 2,
}


@pytest.mark.parametrize("name", PATCH_CHANGES)
def test_a_setting_of_a_patch_is_identity(name, models, tmp_path):
    rows = (f"{n},{n},{level},{size},{n} {level} {size}" for n in range(3) for level in "ab" for size in "xy")
    (tmp_path / "items.csv").write_text("\n".join(["set,twin,level,size,text", *rows]))
    patch = {"kind": "patch", "measure": "qa.yes", "factor": "level", "within": "set"}
    study = {
        "name": "s",
        "models": [models["llama"]],
        "texts": {"file": tmp_path / "items.csv"},
        "paradigms": {"qa": {"items": "texts", "answer": "choice", "options": ["yes", "no"], "prompt": "{text}"}},
    }
    old, new = (
        make_plan(study | {"interventions": {"p": each}}, Store(tmp_path / "lake")).identity
        for each in (patch, patch | {name: PATCH_CHANGES[name]})
    )
    assert old[f"interventions.p.{name}"] != new[f"interventions.p.{name}"]
    assert dict(declared())[f"interventions.{name}"] == "refused"


@pytest.mark.parametrize(
    ("thinking", "start", "setting"), [(8, "auto", "models.llama.thinking"), (0, "none", "states.start")]
)
def test_thinking_and_the_start_token_are_identity(models, tmp_path, thinking, start, setting):
    def identity(thinking, start):
        model, states = {"id": str(models["llama"]), "thinking": thinking}, {"strategies": ["meaning"], "start": start}
        study = {
            "name": "s",
            "models": [model],
            "vocabulary": {"words": WORDS},
            "free_association": {},
            "states": states,
        }
        return make_plan(study, Store(tmp_path)).identity

    assert first_conflict(identity(0, "auto"), identity(thinking, start)) == setting


def test_data_of_format_1_has_trained_weights_and_no_intervention(released, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = tomllib.loads((tmp_path / "words.toml").read_text()) | {
        "interventions": {"push": {"kind": "swap", "rank": 2}}
    }
    twin = {"id": "decoder", "label": "decoder", "weights": "random"}
    with pytest.raises(SemlakeError, match="weights has changed"):
        make_plan(study | {"models": [twin, {"id": "decoder", "label": "trained"}]}, Store(released.lake))
    study["free_association"]["conditions"]["terse"]["intervention"] = APPLIED
    with pytest.raises(SemlakeError, match="intervention has changed"):
        make_plan(study, Store(released.lake))


def declared(section=StudyFile, path="", inherited=None):
    """Each setting with its effect. All of [analysis] recomputes."""
    for name, field in fields(section).items():
        effect = inherited or effect_of(field)
        if not sections(field.annotation):
            yield path + name, effect.change
        for inner in sections(field.annotation):
            yield from declared(inner, f"{path}{name}.", effect if effect is RECOMPUTES else None)


def changed(values, setting, changes):
    values, (*tables, name) = tomllib.loads(values), setting.split(".")
    table, values["models"] = values, [{"id": each} for each in values["models"]]
    for part in tables:
        if not isinstance(table.get(part), dict | list):
            table[part] = [{}] if part in ("matrices", "norms", "ratings", "properties", "effects") and changes else {}
        table = table[part].setdefault("terse", {}) if part == "conditions" else table[part]
        table = table[0] if isinstance(table, list) else table
    for key, value in changes.items():
        table.pop(key, None) if value is GONE else table.update({key or name: value})
    return values


def derived(plan):
    """The fingerprints of the stages and the steps, once the plan is recorded."""
    held = plan.held
    work = Workspace(held, Facts.of(held), 0, Path(), None, print)
    stages = {stage: stamp(held.name, stage, held.description, held.data).fingerprint for stage in STAGES}
    return stages | {step.__name__: work.fingerprint(step) for step in STEPS}


READING_CHANGES = {
    "name": "other",
    "file": "other.csv",
    "url": URL,
    "sha256": SHA,
    "download_bytes": 5,
    "encoding": "latin-1",
    "columns": {"rt": "time"},
    **dict.fromkeys(("id", "position", "word", "participant", "measures", "baseline", "skip"), "other"),
    "spillover": 1,
}


@pytest.mark.parametrize("name", READING_CHANGES)
def test_a_setting_of_readings_does_what_it_declares(name, released, models, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("texts.csv").write_text("item,text\n1,dog cat")
    Path("other.csv").write_text("item,position,word,rt\n1,1,dog,5\n1,2,cat,7")
    Path("times.csv").write_text("item,position,word,rt\n1,1,dog,5\n1,2,cat,6")
    study = {"name": "s", "models": [models["llama"]], "texts": {"file": "texts.csv", "surprisal": True}}
    source = {"url": f"{URL}/2"} if name in ("url", "sha256") else {"file": "times.csv"}
    before = {"name": "r", "measures": "rt"} | source
    old, new = (
        make_plan(study | {"readings": [each]}, Store(released.lake))
        for each in (before, before | {name: READING_CHANGES[name]})
    )
    effect = dict(declared())[f"readings.{name}"]
    assert bool(first_conflict(old.identity, new.identity)) == (effect == "refused")
    moved = {name for name, _ in derived(new).items() - derived(old).items()}
    assert effect != "recomputes" or moved == {"ReadingFits", "results", "report"}


SURPRISAL_CHANGES = {"start": "none", "boundary": False, "window": 8, "stride": 4} | dict.fromkeys(
    ("leading_space", "end", "half_precision"), True
)


@pytest.mark.parametrize("name", SURPRISAL_CHANGES)
def test_a_setting_of_surprisal_does_what_it_declares(name, models, released, tmp_path):
    (tmp_path / "texts.csv").write_text("item,text\n1,dog cat")
    study, texts = {"name": "s", "models": [models["llama"]]}, {"file": tmp_path / "texts.csv"}
    old, new = (
        make_plan(study | {"texts": texts | {"surprisal": each}}, Store(released.lake))
        for each in (True, {name: SURPRISAL_CHANGES[name]})
    )
    effect = dict(declared())[f"texts.surprisal.{name}"]
    assert first_conflict(old.identity, new.identity) == (f"texts.surprisal.{name}" if effect == "refused" else None)
    moved = {name for name, _ in derived(new).items() - derived(old).items()}
    assert effect == "refused" or (
        {"MinimalPairs", "Effects", "ReadingFits", "results"} <= moved and "tables" not in moved
    )


def test_every_setting_has_a_case():
    assert dict(declared()).keys() - {f"texts.surprisal.{name}" for name in SURPRISAL_CHANGES} - {
        f"readings.{name}" for name in READING_CHANGES
    } == CHANGES.keys() | LATER_CHANGES.keys() | {"models.thinking", "states.start"} | {
        f"paradigms.{name}" for name in OWN_CHANGES
    } | {f"interventions.{name}" for name in PATCH_CHANGES}


@pytest.mark.parametrize(("setting", "effect"), [each for each in declared() if each[0] in CHANGES])
def test_a_change_does_what_its_setting_declares(setting, effect, released, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other.csv").write_text("\n".join(["word", *WORDS[:13]]))
    (tmp_path / "german.csv").write_text("\n".join(["Wort", *WORDS[:13]]))
    (tmp_path / "parts.csv").write_text("item,part,text\n1,1,a\n1,2,b\n2,1,c\n2,2,d")
    (tmp_path / "latin.csv").write_text("\n".join(["word", "café", *WORDS[:13]]), encoding="latin-1")
    resolve_commit, store = resolved.resolve_commit, Store(released.lake)
    monkeypatch.setattr(resolved, "resolve_commit", lambda model, revision: revision or resolve_commit(model, None))
    monkeypatch.setattr(resolved, "resolve_adapter", lambda name: name)
    download = tmp_path / ("texts.csv" if setting.startswith("texts.") else "other.csv")
    monkeypatch.setattr(sources, "local_file", lambda source, **_: source.file or download)
    case = dict(CHANGES[setting]) if isinstance(CHANGES[setting], dict) else {"": CHANGES[setting]}
    effect, steps, before = case.pop("does", effect), case.pop("steps", None), case.pop("before", {})
    is_of_texts = setting.startswith(("texts.", "analysis.probes", "analysis.separation", "states.strategies"))
    text = (tmp_path / ("operators.toml" if is_of_texts else "words.toml")).read_text()
    if effect == "invalid":
        with pytest.raises(SemlakeError, match="has no `columns`"):
            make_plan(changed(text, setting, case), store)
        return
    if effect == "refused":
        with pytest.raises(SemlakeError, match=r"has changed|that its vocabulary lacks"):
            make_plan(changed(text, setting, case), store)
        return
    new = make_plan(changed(text, setting, before | case), store)
    if effect == "adds":
        assert new.select()
        return
    old = make_plan(changed(text, setting, before), store)
    assert (new.identity, [job.key for job in new.select()]) == (old.identity, [job.key for job in old.select()])
    after, moved = derived(new), derived(old)
    moved = {name for name in moved if moved[name] != after[name]}
    assert moved == (set() if effect == "none" else {*steps, "report", *["results"] * bool(steps)})
