"""After any history, a lake's results equal those of a fresh lake with the same contents, or are flagged."""

import contextlib
import os
import shutil
import subprocess
import sys
import tomllib
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import semlake
from semlake.analysis.steps import result_schemas
from semlake.flows.planning.description import blank_description
from semlake.flows.stages import run_stage
from semlake.flows.tables import build
from semlake.lake.contents import Contents
from semlake.lake.manifest import Part, published_parts
from semlake.lake.sealed import digest
from semlake.lake.sql import Snapshot
from semlake.lake.store import Store
from support.models import WORDS
from support.studies import Commands

VOCABULARY = WORDS[:13]
IMPORTS = [
    ("trials", "first.csv", "--model", "one", "--paradigm", "free_association"),
    ("trials", "more.csv", "--model", "one", "--paradigm", "free_association"),
    ("activations", "one.npz", "--model", "one", "--strategy", "meaning"),
    ("activations", "one.npz", "--model", "twin", "--strategy", "meaning"),
    ("activations", "two.npz", "--model", "two", "--strategy", "meaning"),
    ("vectors", "words.vec", "--name", "vectors"),
    ("trials", "people.csv", "--model", "people", "--paradigm", "free_association"),
    ("ratings", "pairs.csv", "--name", "pairs"),
]
IMPORTED = {"one", "twin", "two", "people", "vectors", "pairs"}
RATING = {"items": "words", "answer": "number", "scale": [1, 5], "read": "probabilities", "prompt": "{cue} is"}
PARTS = {
    "two runs": {"free_association": {"runs": 2, "max_new_tokens": 4, "prompt": "{cue}"}},
    "three runs": {"free_association": {"runs": 3, "max_new_tokens": 4, "prompt": "{cue}"}},
    "own paradigm": {"paradigms": {"size": RATING}},
    "intervention": {"interventions": {"swap": {"kind": "swap", "layers": [1], "arms": ["donor"]}}},
    "texts": {
        "texts": {"file": "texts.csv"},
        "states": {"strategies": ["meaning", "mean"]},
        "analysis": {"strata": False, "separation": {"labels": ["kind"]}},
    },
}
# Each is added to its file in a copy of semlake, and changes some results.
OTHER_CODE = {
    "lake/activations.py": "read = Activations.layer\nActivations.layer = lambda self, layer: read(self, layer) ** 2",
    "analysis/step.py": "add, halved = Step.add, lambda row: row | {'r': row['r'] / 2} if row.get('r') else row\n"
    "Step.add = lambda self, table, **row: add(self, table, **halved(row))",
}
CONFIGS = [
    'count_with = "strict"',
    'count_with = "repaired"',
    "analysis = {strata = false, neighbors = [3]}",
    "analysis = {strata = false, seeds = [1], svd_dimensions = [2]}",
]
REMOVALS = [
    (),
    ("--model", "one"),
    ("--model", "two"),
    ("--model", "llama"),
    ("--paradigm", "free_association"),
    ("--strategy", "meaning"),
    ("--reference", "vectors"),
    ("--model", "people"),
    ("--paradigm", "size"),
    ("--strategy", "mean"),
    ("--intervention", "swap"),
]
KILLS = st.none() | st.none() | st.integers(0, 12)


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_at(n_renames):
    """Every change to a lake is a rename. From this one on, none happens, as if the process had died."""
    done = [0]

    def dying(rename):
        def maybe(source, target, **options):
            if ".lease" not in str(source) and ".owner" not in str(source):
                done[0] += 1
                if n_renames is not None and done[0] > n_renames:
                    raise Killed
            return rename(source, target, **options)

        return maybe

    with pytest.MonkeyPatch.context() as patch, contextlib.suppress(Killed, semlake.SemlakeError):
        patch.setattr(os, "rename", dying(os.rename))
        patch.setattr(os, "replace", dying(os.replace))
        yield


def names_in(study):
    parts = [*study["states"]["strategies"], *study.get("paradigms", ()), *study.get("interventions", ())]
    return ["s", "default", *(model["label"] for model in study["models"]), *parts, *study]


def read(lake, tables):
    """Returns the rows without what depends on the plan, which a fresh lake need not have."""
    snapshot = Snapshot(Store(lake), result_schemas)
    query = "select columns(lambda name: name != 'is_complete') from {} where study = 's'"
    rounded = lambda row: [round(value, 6) if isinstance(value, float) else value for value in row]  # noqa: E731
    return {name: sorted(map(str, map(rounded, snapshot.sql(query.format(name)).fetchall()))) for name in tables}


@pytest.fixture
def machine(tmp_path, models, monkeypatch):
    rng = np.random.default_rng(0)
    for name, runs, cues in [("first", (0, 1), VOCABULARY[:11]), ("more", (2, 3), VOCABULARY[:12])]:
        rows = (f'{run},{cue},"1. {", ".join(rng.choice(WORDS, 5, replace=False))}"' for run in runs for cue in cues)
        (tmp_path / f"{name}.csv").write_text("\n".join(["run,input,output", *rows]))
    for name, words in [("one", VOCABULARY[:11]), ("two", VOCABULARY)]:
        np.savez(tmp_path / name, words=np.array(words), states=rng.normal(size=(len(words), 3, 4)))
    (tmp_path / "words.vec").write_text("".join(f"{word} {rng.normal()} {rng.normal()}\n" for word in VOCABULARY))
    people = (f"p{n},{cue},{','.join(rng.choice(WORDS, 3, replace=False))}" for n in range(4) for cue in VOCABULARY)
    (tmp_path / "people.csv").write_text("\n".join(["participant,cue,R1,R2,R3", *people]))
    pairs = (f"{a},{b},{rng.uniform(0, 9):.2f}" for a in VOCABULARY[:4] for b in VOCABULARY[4:9])
    (tmp_path / "pairs.csv").write_text("\n".join(["word1,word2,rating", *pairs]))
    texts = (f"the {word} and {kind},{kind}" for word in WORDS[:6] for kind in ("milk", "hill"))
    (tmp_path / "texts.csv").write_text("\n".join(["text,kind", *texts]))
    monkeypatch.chdir(tmp_path)
    built, build_batch, fresh_results, lakes = {}, build._build_batch, {}, iter(range(10**6))

    def build_each_once(units, folder):
        """dbt takes seconds to start, so what it made of the very same bytes is kept."""
        keys = [
            digest([unit.key, unit.count_with, unit.series, [shard.files for shard in unit.all_shards]])
            for unit in units
        ]
        if new := {key: unit for key, unit in zip(keys, units, strict=True) if key not in built}:
            for key, part in zip(new, build_batch(list(new.values()), tmp_path / f"dbt{next(lakes)}"), strict=True):
                built[key] = part.files
        folder.mkdir()
        copies = [
            {table: Path(shutil.copy(path, folder / f"{key}{table}")) for table, path in built[key].items()}
            for key in keys
        ]
        return [
            Part(unit.key, unit.fingerprint, files, [s.folder for s in unit.all_shards])
            for unit, files in zip(units, copies, strict=True)
        ]

    monkeypatch.setattr(build, "_build_batch", build_each_once)

    def fresh(lake):
        """It has the imports, the data that the study file names and today's settings, and nothing else."""
        old = Store(lake).study("s")
        kept = {name: getattr(old, name) for name in ("count_with", "analysis", "vocabulary", "vocabulary_source")}
        names = old.file and names_in(tomllib.loads(old.file["text"]))
        key = digest([Contents.load(Store(lake), "s").data, kept, names])
        if key not in fresh_results:
            run = Commands(tmp_path / f"fresh{next(lakes)}")
            Store(run.lake).mark()
            for folder in (name for name in ("raw", "activations") if (lake / name).exists()):
                shutil.copytree(lake / folder, run.lake / folder)
            for record in list(run.lake.glob("*/**/record.json")) if names else ():
                of = {value for part, value in Store(run.lake).layout.key_of(record).items() if part != "shard"}
                if not of & IMPORTED and not of <= set(names):
                    shutil.rmtree(record.parent)
            Store(run.lake).update_study("s", lambda _: replace(blank_description("s"), **kept))
            run("build")
            fresh_results[key] = read(run.lake, ["counts", "ppmi", "vocabulary"]), None
            with contextlib.suppress(semlake.SemlakeError):
                run("analyze", "s")
                fresh_results[key] = fresh_results[key][0], read(run.lake, result_schemas())
            shutil.rmtree(run.lake)
        return fresh_results[key]

    class History(RuleBasedStateMachine):
        n_current = n_flagged = 0

        @initialize(imports=st.lists(st.sampled_from(IMPORTS[:5]), min_size=1, max_size=3))
        def begin(self, imports):
            self.run = Commands(tmp_path / f"lake{next(lakes)}")
            for arguments in imports:
                self.run("import", *arguments, "--study", "s")
            self.analyze(CONFIGS[2], None)

        def has_study(self):
            return Store(self.run.lake).find_study("s") is not None

        @rule(arguments=st.sampled_from(IMPORTS), kill=KILLS)
        def import_file(self, arguments, kill):
            with killed_at(kill):
                self.run("import", *arguments, "--study", "s")

        @rule(label=st.sampled_from(["llama", "renamed"]), parts=st.sets(st.sampled_from(list(PARTS))), kill=KILLS)
        def run_study(self, label, parts, kill):
            study = {
                "name": "s",
                "models": [{"id": models["llama"], "label": label}],
                "vocabulary": {"words": VOCABULARY},
                "states": {"strategies": ["meaning"]},
                "analysis": {"strata": False},
            }
            for part in sorted(parts):
                study |= PARTS[part]
            with killed_at(kill):
                for stage in ("collect", "extract"):
                    run_stage(study, Store(self.run.lake), stage, None, (0, 1))
                self.run("analyze", "s")

        @rule(config=st.none() | st.sampled_from(CONFIGS), kill=KILLS)
        def analyze(self, config, kill):
            Path("config.toml").write_text(config or "")
            with killed_at(kill):
                self.run("analyze", "s", "--config", "config.toml")

        @precondition(has_study)
        @rule(file=st.sampled_from(list(OTHER_CODE)))
        def analyze_with_other_code(self, file):
            if not (copy := tmp_path / file.replace("/", "-") / "semlake").exists():
                shutil.copytree(Path(semlake.__file__).parent, copy)
                (copy / file).write_text(f"{(copy / file).read_text()}\n{OTHER_CODE[file]}\n")
            with contextlib.suppress(semlake.SemlakeError):
                self.run("build")
            command = [sys.executable, "-m", "semlake", "analyze", "s", "--lake", self.run.lake]
            subprocess.run(command, env=os.environ | {"PYTHONPATH": str(copy.parent)}, capture_output=True)

        @rule(options=st.sampled_from(REMOVALS), kill=KILLS)
        def remove(self, options, kill):
            with killed_at(kill):
                self.run("remove", "s", *options, "--yes")
                assert not [
                    path
                    for path in self.run.lake.glob("[ra]*/**/record.json")
                    if all(
                        f"{option[2:]}={value}/" in str(path)
                        for option, value in zip(options[::2], options[1::2], strict=True)
                    )
                ]

        @precondition(has_study)
        @rule(kill=KILLS)
        def export_and_go_on_there(self, kill):
            target = tmp_path / f"lake{next(lakes)}"
            with killed_at(kill):
                self.run("export", "s", target)
            self.run("export", "s", target)
            query = "select is_current, n_bytes from studies"
            assert Commands(target).rows(query) == self.run.rows(query)
            shutil.rmtree(self.run.lake)
            self.run = Commands(target)

        @invariant()
        def is_fresh_or_flagged(self):
            for place, table in enumerate(["vocabulary", "word_splits"]):
                with warnings.catch_warnings(record=True) as flags:
                    warnings.simplefilter("always")
                    self.run.rows(f"from {table}")
                if any("out of date" in str(flag.message) for flag in flags):
                    History.n_flagged += place
                elif self.has_study():
                    expected = fresh(self.run.lake)[place]
                    assert read(self.run.lake, expected) == expected
                    History.n_current += place
                else:
                    assert not any(key[1:2] == ("s",) for key in published_parts(Store(self.run.lake)))

        def teardown(self):
            """Whatever happened, one more command makes it current, if a fresh lake can be analysed at all."""
            if hasattr(self, "run") and self.has_study() and fresh(self.run.lake)[1]:
                self.run("analyze", "s")
                assert self.run.rows("select is_current from studies") == [(True,)]
                self.is_fresh_or_flagged()
                assert "are sound" in self.run("verify")

    return History


@pytest.mark.slow
def test_results_equal_a_fresh_lakes_or_are_flagged(machine):
    options = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck), "phases": ["generate"]}
    run_state_machine_as_test(seed(0)(machine), settings=settings(max_examples=200, stateful_step_count=6, **options))
    print(f"{machine.n_current} times current and equal, {machine.n_flagged} times flagged")
    assert machine.n_current and machine.n_flagged


@pytest.mark.parametrize("n_changed_files", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_one_history_with_every_kind_of_data_and_a_change_of_code(machine, n_changed_files):
    history, filled = machine(), set()
    history.begin([*IMPORTS[:3], *IMPORTS[-2:]])
    steps = [
        (history.run_study, "llama", ["two runs", "own paradigm", "intervention", "texts"], None),
        *((history.analyze_with_other_code, file) for file in list(OTHER_CODE)[:n_changed_files]),
        (history.run_study, "llama", ["own paradigm"], None),
        (history.remove, ("--model", "people"), None),
        (history.run_study, "renamed", ["texts"], 3),
        (history.run_study, "llama", ["two runs", "intervention"], None),
    ]
    for step, *arguments in steps:
        before = read(history.run.lake, ["rsa"])
        step(*arguments)
        history.is_fresh_or_flagged()
        assert step != history.analyze_with_other_code or read(history.run.lake, ["rsa"]) != before
        history.teardown()
        filled |= {name for name, rows in read(history.run.lake, result_schemas()).items() if rows}
    assert {"rsa", "swap_effects", "gdv", "rating_correlations", "behavior_comparisons"} <= filled
