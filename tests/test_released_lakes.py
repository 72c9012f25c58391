"""Lakes that earlier releases wrote: they open whole, and what was right in them is not made again."""

import json
import re
import shutil
from functools import partial

import numpy as np
import pytest
import zarr

import semlake
from semlake.extract import digests
from semlake.flows.planning.plan import make_plan
from semlake.flows.stages import run_stage
from semlake.flows.study import resolved
from semlake.flows.study.settings import file as settings_file
from semlake.lake.contents import Contents
from semlake.lake.store import Store
from support import lakes
from support.buckets import machine, new_address, server  # noqa: F401
from support.lakes import as_written, assert_has
from support.studies import Commands

pytestmark = pytest.mark.filterwarnings("ignore:.*another version of semlake")
STUDY_FILES = ["words.toml", "operators.toml", "texts.toml"]


def upload(objects, server, address):  # noqa: F811
    for path in (path for path in objects.rglob("*") if path.is_file()):
        server.objects().put(f"{address.rpartition('/')[2]}/{path.relative_to(objects)}", path)


def test_every_table_and_array_opens_unchanged(released):
    before = released.files()
    written = as_written(released.lake)
    assert {"attempts", "counts", "rsa", "probes", "gdv", "rating_correlations"} <= written.keys()
    assert_has(released, written)
    plain = zarr.open_array(released.lake / "activations/study=words/model=decoder/strategy=meaning", mode="r")
    states = semlake.Lake(released.lake).activations("words", "decoder", "meaning")
    np.testing.assert_array_equal(states.layer(2), plain[:, 2])
    assert "are sound" in released("verify")
    assert released.files() == before


@pytest.mark.usefixtures("prefect")
def test_it_resumes_and_only_the_states_of_words_without_sentences_are_made_again(released):
    raw, written = released.files("[ra][ac]*/**/*"), as_written(released.lake)
    for study in STUDY_FILES:
        released("run", released.lake.parent / study)
    made_again = {
        path.relative_to(released.lake).parts[3] for path, _ in raw.items() ^ released.files("[ra][ac]*/**/*").items()
    }
    assert made_again == {"strategy=averaged"}
    assert released.rows("select distinct reason from left_out where source = 'averaged'") == [("no sentence",)]
    fresh = Commands(released.lake.parent / "fresh")
    fresh("extract", released.lake.parent / "words.toml")
    ours, theirs = (semlake.Lake(run.lake).activations("words", "decoder", "averaged") for run in (released, fresh))
    assert ours.items == theirs.items
    np.testing.assert_allclose(ours.layer(2), theirs.layer(2), atol=1e-5)
    assert_has = partial(lakes.assert_has, but_for="averaged", is_read_anew=True)
    # `models` names each folder where it is now, and the strata depend on whether WordNet is installed.
    changed = ("models", "rsa_strata", "left_out", "neighbors")
    # In format 1, rounding decided this probe's ties, and differently on each processor.
    probes, confusion = written["probes"], written["confusion"]
    tied = "features == 'tokens' and probe == 'centroid' and split == 'both'"
    probes.loc[probes.eval(tied), "f1"] = 0.325
    for predicted, n in {"critique": 5, "summarize": 4}.items():
        confusion.loc[confusion.eval(f"{tied} and actual == 'summarize' and predicted == '{predicted}'"), "n"] = n
    assert_has(released, {name: table for name, table in written.items() if name not in changed}, 1e-4)
    # Format 1 also called two cues neighbours that had no response in common. Those rows are gone, and no others.
    released_lake = semlake.Lake(released.lake)
    sound = """from before where paradigm is null or exists (
        from ppmi as a join ppmi as b using (study, model, paradigm, condition, response)
        where (a.study, a.model, a.paradigm, a.condition, a.cue, b.cue)
            = (before.study, before.model, before.paradigm, before.condition, before.cue, before.neighbor)
            and a.ppmi * b.ppmi > 0)"""
    assert_has(released, {"neighbors": released_lake.sql(sound, tables={"before": written["neighbors"]}).df()})


@pytest.mark.usefixtures("prefect")
def test_the_same_trials_are_planned_with_the_same_seeds(released, tmp_path):
    query = """select trial_id, paradigm, condition, cue, run, candidate_group, candidates, seed
        from attempts where attempt = 1 and model = 'decoder' order by all"""
    counts = """select model, condition, cue, response, n, n_strict, n_repaired
        from counts where paradigm = 'scored_choice' order by all"""
    before = released.rows(query), released.rows(counts)
    shutil.rmtree(released.lake)
    released("collect", tmp_path / "words.toml")
    released("build")
    assert len(before[0]) == 132
    assert (released.rows(query), released.rows(counts)) == before


@pytest.mark.usefixtures("prefect")
def test_its_results_are_flagged_until_they_are_made_again_and_an_old_release_then_refuses_it(released):
    with pytest.warns(UserWarning, match="another version of semlake made them. Run `semlake analyze "):
        assert released.rows("select distinct is_complete from gdv") == [(True,)]
    released("analyze", "texts")
    assert released.rows("select study from studies where is_current") == [("texts",)]
    assert json.loads((released.lake / "lake.json").read_text())["format"] == 3
    assert "are sound" in released("verify")


@pytest.mark.usefixtures("prefect")
def test_a_sampled_digest_resumes_and_every_byte_counts_from_then_on(released, tmp_path, monkeypatch):
    (tmp_path / "decoder/eval_results.json").write_text("{}")
    assert "Nothing is left" in released("collect", tmp_path / "words.toml")
    monkeypatch.setattr(digests, "_sampled_values", lambda *_: [])
    assert "Nothing is left" in released("collect", tmp_path / "words.toml")
    with (tmp_path / "decoder/model.safetensors").open("r+b") as weights:
        weights.seek(-1, 2)
        weights.write(b"\x01")
    with pytest.raises(semlake.SemlakeError, match=r"models\.decoder\.revision has changed"):
        released("extract", tmp_path / "words.toml")


@pytest.mark.usefixtures("prefect")
def test_a_preset_goes_on_as_the_lake_recorded_it(released, tmp_path, monkeypatch, capsys):
    """The lake's `words` stands for a preset that has since got another prompt."""
    presets = tmp_path / "presets"
    presets.mkdir()
    old = re.sub(r'"(decoder|encoder|\w+\.(csv|txt|vec))"', r'"../\1"', (tmp_path / "words.toml").read_text())
    for module in (resolved, settings_file):
        monkeypatch.setattr(module, "PRESETS", presets)
    for text in (old, old.replace("runs = 4", "runs = 4\nprompt = '- {cue}:'")):
        (presets / "words.toml").write_text(text)
        assert run_stage("words", Store(released.lake), "collect", None, (0, 1)) == 0
    assert "began with an earlier version of the preset" in capsys.readouterr().err
    assert make_plan("words", Store(tmp_path / "new")).identity["free_association.prompt"] == "- {cue}:"


@pytest.mark.usefixtures("prefect")
def test_format_2_opens_unchanged_and_only_its_ratings_are_made_again(unpacked, tmp_path, monkeypatch):
    shutil.copytree(unpacked / "format2", tmp_path, dirs_exist_ok=True)
    run = Commands(tmp_path / "lake")
    before, written = run.files(), as_written(run.lake)
    assert all(len(written[name]) for name in ("swaps", "steering_effects", "drift", "judgments", "surprisals"))
    assert_has(run, written)
    assert run.rows("select position from swaps union select position from swap_effects") == [("cue",)]
    assert "are sound" in run("verify")
    assert run.files() == before
    monkeypatch.setenv("SEMLAKE_DATE", "2026-12-27")
    hosted = tmp_path / "hosted.toml"
    hosted.write_text(hosted.read_text().replace(', api_key_env = "UNSET_KEY"', ""))
    left = [
        job.part for name in (tmp_path / "causal.toml", hosted) for job in make_plan(name, Store(run.lake)).select()
    ]
    assert left == ["size"]
    run("run", tmp_path / "causal.toml")
    run("run", hosted)
    kept = {name: written[name] for name in ("counts", "rsa", "swaps", "drift", "surprisals")}
    assert_has(run, kept, 1e-4, is_read_anew=True)


def test_format_2_opens_in_a_bucket(unpacked, server, machine):  # noqa: F811
    folder, run = unpacked / "format2", Commands(new_address())
    upload(folder / "bucket", server, run.lake)
    assert_has(run, as_written(folder / "bucket"))
    assert "are sound" in run("verify")
    here, there = (
        semlake.Lake(lake).activations("causal", "decoder", "meaning") for lake in (folder / "lake", run.lake)
    )
    np.testing.assert_array_equal(there.layer(1), here.layer(1))


@pytest.mark.slow
@pytest.mark.usefixtures("prefect")
def test_format_2_is_corrected_in_a_bucket(unpacked, server, machine):  # noqa: F811
    folder, run = unpacked / "format2", Commands(new_address())
    upload(folder / "bucket", server, run.lake)
    assert run_stage(folder / "causal.toml", Store(run.lake), "collect", None, (0, 1)) == 1
    held, aside = Contents.load(Store(run.lake), "causal"), Store(run.lake).layout.superseded("causal")
    assert not held.withheld and all(part["is_complete"] for part in held.completeness)
    assert held.store.storage.find(aside) and "are sound" in run("verify")
    run("remove", "causal", "--paradigm", "size", "--yes")
    assert not Store(run.lake).storage.find(aside)


def assert_is_format_3_as_written(run, files, folder):
    """`files` are the lake's own, and `folder` has the study files and the same states as plain arrays."""
    written = as_written(files)
    new = ("item_choices", "word_surprisals", "patch_effects", "reading_fits", "matrix_rsa", "participant_trials")
    assert all(len(written[name]) for name in new)
    assert set(written["swap_effects"]["position"]) == {"cue", "last"}
    assert_has(run, written)
    for study, strategy in (("texts", "last"), ("words", "meaning")):
        array = folder / f"lake/activations/study={study}/model=decoder/strategy={strategy}"
        states = semlake.Lake(run.lake).activations(study, "decoder", strategy)
        layers = np.stack([states.layer(layer) for layer in states.layers], axis=1)
        np.testing.assert_array_equal(layers, zarr.open_array(array, mode="r"))
        assert not make_plan(folder / f"{study}.toml", Store(run.lake)).select()
    np.testing.assert_array_equal(states.output_embeddings(), np.load(array / "output_embeddings.npy"))
    assert "are sound" in run("verify")


def test_format_3_opens_unchanged_and_plans_no_inference(unpacked, tmp_path):
    shutil.copytree(unpacked / "format3", tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("bucket"))
    run = Commands(tmp_path / "lake")
    before = run.files()
    assert_is_format_3_as_written(run, run.lake, tmp_path)
    assert run.files() == before


def test_format_3_opens_unchanged_in_a_bucket(unpacked, server, machine):  # noqa: F811
    folder, run = unpacked / "format3", Commands(new_address())
    upload(folder / "bucket", server, run.lake)
    assert_is_format_3_as_written(run, folder / "bucket", folder)


@pytest.mark.slow
@pytest.mark.usefixtures("prefect")
def test_format_3_resumes_with_the_same_data_and_results(unpacked, tmp_path):
    shutil.copytree(unpacked / "format3", tmp_path, dirs_exist_ok=True)
    run = Commands(tmp_path / "lake")
    raw, written = run.files("[ra][ac]*/**/*"), as_written(run.lake)
    for study in ("words", "texts"):
        run("run", tmp_path / f"{study}.toml")
    assert run.files("[ra][ac]*/**/*") == raw
    # `models` names each folder where it is now, and the strata depend on whether WordNet is installed.
    assert_has(run, {name: table for name, table in written.items() if name not in ("models", "rsa_strata")}, 1e-4)
