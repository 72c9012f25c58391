"""Results that are current or say that they are not, and the commands that list, remove and export."""

import contextlib
import errno
import fcntl
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import semlake
from semlake.analysis import limits
from semlake.analysis.inputs import supersenses
from semlake.analysis.steps.neighbors import NeighborOverlap
from semlake.analysis.steps.rsa import Rsa
from semlake.extract import digests
from semlake.flows.planning.beginning import describe
from semlake.flows.planning.estimate import Estimate
from semlake.flows.planning.plan import make_plan
from semlake.flows.results import analyze
from semlake.flows.stages import run_stage
from semlake.flows.tables import dbt
from semlake.lake import store as store_module
from semlake.lake.store import Store
from support.models import WORDS
from support.studies import PARADIGMS, Commands, write_study

STATES = '[states]\nstrategies = ["meaning"]\n'
RSA = "select layer, reference, r from rsa order by all"


def import_states(run, folder, model, seed=0, study="tiny"):
    np.savez(folder / "states.npz", words=np.array(WORDS), states=np.random.default_rng(seed).normal(size=(24, 4, 8)))
    run("import", "activations", folder / "states.npz", "--study", study, "--model", model, "--strategy", "meaning")


def test_new_data_flags_the_results_in_sql_in_python_and_in_the_report(copied, semlake_, tmp_path):
    page = semlake_.lake / "reports/tiny/report.html"
    assert "current" in semlake_("list") and "out of date" not in page.read_text()
    import_states(semlake_, tmp_path, "other")
    with pytest.warns(UserWarning, match="results of the study 'tiny' are out of date: its data has changed"):
        assert semlake_.rows("select distinct is_complete from rsa_means") == [(False,)]
    _, err = semlake_.start("sql", "from counts").communicate()
    assert "Warning: The tables of the study 'tiny' are out of date" in err
    assert "out of date: its data has changed" in semlake_("list") and "This report is out of date" in page.read_text()
    semlake_("analyze", "tiny")
    semlake_("report", "tiny")
    assert semlake_.rows("select distinct is_complete from rsa_means") == [(True,)]
    assert "out of date" not in page.read_text()
    assert "--model=other" not in page.read_text()  # imported states are no leftovers
    assert semlake_.rows("select command, outcome, device, study_file from runs order by started_at") == [
        ("run", "finished", "cpu", copied.read_text()),
        ("import activations", "finished", None, None),
        ("analyze", "finished", None, None),
    ]
    assert semlake_.rows("select model, device, path from models order by all") == [
        ("llama", "cpu", "fast"),
        ("other", None, None),
    ]


def test_a_run_with_nothing_to_do_starts_neither_prefect_nor_dbt_and_writes_nothing(copied, semlake_):
    before = semlake_.files()
    script = f"""import semlake, subprocess, sys
subprocess.Popen = type("Barred", (subprocess.Popen,), {{"__init__": None}})
outcome = semlake.run({str(copied)!r}, {str(semlake_.lake)!r})
print(outcome.headlines[0], {{"prefect", "torch", "transformers"}} & set(sys.modules))"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "the correlation r" in printed and printed.endswith("set()\n")
    for command in ("audit", "analyze", "report"):
        semlake_(command, "tiny")
    assert semlake_.files() == before and not list(semlake_.lake.glob("tmp/*@*"))


def test_what_the_file_no_longer_names_leaves_the_results_and_is_named_with_the_command_that_removes_it(
    copied, semlake_, models, tmp_path, capsys
):
    body = PARADIGMS[PARADIGMS.index("[free_association]") :].replace('"meaning"', '"isolated"')
    study = write_study(tmp_path / "s.toml", [models["llama"]], body)
    run_stage(study, Store(semlake_.lake), "extract", None, (0, 1))
    commands = [
        line.partition("you run: semlake ")[2] for line in capsys.readouterr().err.splitlines() if "no longer" in line
    ]
    assert all(f" --lake={semlake_.lake} " in command for command in commands)
    commands = [command.replace(f" --lake={semlake_.lake}", "") for command in commands]
    assert commands == ["remove --paradigm=forced_choice tiny", "remove --strategy=meaning tiny"]
    semlake_("analyze", "tiny")
    semlake_("report", "tiny")
    assert all(command in (semlake_.lake / "reports/tiny/report.html").read_text() for command in commands)
    results = semlake_.rows("select distinct strategy, reference, is_complete from rsa order by all")
    assert results == [("isolated", "free_association", True), ("isolated", "scored_choice", True)]
    prompts = semlake_.rows("select distinct paradigm from prompts order by all")
    assert prompts == [("free_association",), ("scored_choice",)]
    assert "cannot be undone" in semlake_(*commands[0].split(), status=1)  # nobody answers the question
    assert semlake_.rows("select paradigms from studies") == [(["forced_choice", "free_association", "scored_choice"],)]
    for command in commands:
        semlake_(*command.split(), "--yes")
    analyze(Store(semlake_.lake), "tiny")
    assert "no longer" not in capsys.readouterr().err
    assert semlake_.rows("select distinct strategy, reference, is_complete from rsa order by all") == results
    with pytest.raises(semlake.SemlakeError, match="by model: llama"):
        semlake_("remove", "tiny", "--model", "lama", "--yes")
    semlake_("remove", "tiny", "--yes")
    assert semlake_.rows("from studies") == semlake_.rows("from counts") == [] and "are sound" in semlake_("verify")
    assert not list(semlake_.lake.glob("[rsa]*/**/*.*"))


def test_an_export_holds_one_study_and_joins_another_lake(copied, semlake_, tmp_path):
    alone, other = Commands(tmp_path / "alone"), Commands(tmp_path / "other")
    import_states(semlake_, tmp_path, "m", study="private")
    import_states(other, tmp_path, "m", study="theirs")
    for target in (alone, other):
        semlake_("export", "tiny", target.lake)
        assert "are sound" in target("verify") and "Report: " in target("report", "tiny")
    assert alone.rows("select study, is_current from studies") == [("tiny", True)]
    assert not any(b"private" in path.read_bytes() for path in alone.files())
    assert other.rows("select study from studies order by all") == [("theirs",), ("tiny",)]
    import_states(alone, tmp_path, "more")
    with pytest.raises(semlake.SemlakeError, match="already has a study 'tiny'"):
        semlake_("export", "tiny", alone.lake)
    with pytest.raises(semlake.SemlakeError, match="is not a lake"):
        semlake_("export", "tiny", tmp_path)


def test_a_study_that_was_deleted_by_hand_leaves_no_trials_behind(copied, semlake_, tmp_path):
    for folder in semlake_.lake.glob("**/study=tiny"):
        shutil.rmtree(folder)
    shutil.rmtree(semlake_.lake / "studies/tiny")
    import_states(semlake_, tmp_path, "llama")
    (tmp_path / "v.vec").write_text("".join(f"{word} {place} 1 {place % 5}\n" for place, word in enumerate(WORDS)))
    semlake_("import", "vectors", tmp_path / "v.vec", "--study", "tiny", "--name", "v")
    semlake_("analyze", "tiny")
    assert semlake_.rows("select distinct reference from rsa") == [("v",)] and semlake_.counts() == []
    assert semlake_.rows("select distinct r2 is null, delta_r2, reason from regression where features = 'full'") == [
        (False, None, "there is no forced choice or free association to add")
    ]


def test_the_same_weights_are_one_family_whatever_their_labels(semlake_, models, tmp_path):
    copy = shutil.copytree(models["llama"], tmp_path / "copy")
    (copy / "generation_config.json").write_text('{"eos_token_id": 2}')
    semlake_("extract", write_study(tmp_path / "s.toml", [models["llama"], models["gpt2"]], STATES))
    semlake_("extract", write_study(tmp_path / "s.toml", [models["llama"], models["gpt2"], copy], STATES))
    semlake_("analyze", "tiny")
    assert semlake_.rows("select model, family from models order by all") == [
        ("copy", "copy"),
        ("gpt2", "gpt2"),
        ("llama", "copy"),
    ]
    assert semlake_.value("select max(r) from rsa where reference = 'consensus'") < 0.5


def test_an_interrupt_keeps_the_finished_layers_and_a_changed_setting_redoes_only_its_step(
    copied, semlake_, finished, tmp_path, monkeypatch
):
    seen, stop_at = [], [2]

    def watch(step):
        on_layer = step.on_layer

        def watched(self, layer):
            if layer.number in stop_at:
                raise KeyboardInterrupt
            seen.append((step, layer.number))
            return on_layer(self, layer)

        monkeypatch.setattr(step, "on_layer", watched)

    watch(Rsa), watch(NeighborOverlap)
    (tmp_path / "a.toml").write_text("analysis.seeds = [1]")
    semlake_("analyze", "tiny", "--config", tmp_path / "a.toml", status=130)
    stop_at.clear()
    semlake_("analyze", "tiny")
    assert seen == [(NeighborOverlap, 1), (Rsa, 1), (NeighborOverlap, 2), (Rsa, 2)]
    assert semlake_.rows("from rsa_means order by all") == finished[1].rows("from rsa_means order by all")
    (tmp_path / "a.toml").write_text("analysis = {seeds = [1], neighbors = [3]}")
    semlake_("analyze", "tiny", "--config", tmp_path / "a.toml")
    assert seen[4:] == [(NeighborOverlap, 1), (NeighborOverlap, 2)]
    assert semlake_.rows("select distinct k from neighbor_overlap") == [(3,)] and not list(
        semlake_.lake.glob("tmp/**/*.npz")
    )


@pytest.mark.skipif(not (supersenses.DEBIAN_FOLDER / "data.noun").exists(), reason="needs wordnet-base")
def test_installing_wordnet_after_a_run_brings_the_strata(copied, semlake_, tmp_path, monkeypatch):
    installed = supersenses.DEBIAN_FOLDER
    monkeypatch.setattr(supersenses, "DEBIAN_FOLDER", tmp_path / "wordnet")
    monkeypatch.setattr("nltk.data.path", [])
    (tmp_path / "a.toml").write_text("analysis.min_stratum_words = 5")
    semlake_("analyze", "tiny", "--config", tmp_path / "a.toml")
    assert semlake_.rows("from rsa_strata") == []
    shutil.copytree(installed, tmp_path / "wordnet")
    assert "is new or has changed" in semlake_("list")
    semlake_("analyze", "tiny")
    assert semlake_.value("select count(r) from rsa_strata where stratum = 'noun.artifact'") > 0


def test_an_analysis_that_cannot_fit_is_refused_with_the_setting_that_makes_it_fit(
    semlake_, models, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "machine_memory", lambda: 8e9)
    study = write_study(tmp_path / "s.toml", [models["llama"]], STATES, words=[f"w{n}" for n in range(30_000)])
    assert "Memory: the analysis will take about 1" in semlake_("plan", study)
    with pytest.raises(semlake.SemlakeError, match=r"allows 8.0 GB. With max_words = 2\d{4} under") as refusal:
        semlake_("run", study)
    assert not semlake_.lake.exists()
    with study.open("a") as file:
        file.write("[analysis]\nmax_words = " + str(refusal.value).partition("max_words = ")[2].split()[0])
    assert "about 8.0 GB at its peak" in semlake_("plan", study)


def test_a_sample_of_the_words_gives_their_results(copied, semlake_, tmp_path):
    from support import plain

    (tmp_path / "a.toml").write_text("analysis.max_words = 15")
    semlake_("analyze", "tiny", "--config", tmp_path / "a.toml")
    kept = np.isin(WORDS, semlake_.value("select list(word) from left_out where source = 'max_words'"), invert=True)
    states, weights = (
        semlake.Lake(semlake_.lake).activations("tiny", "llama", "meaning").layer(2)[kept],
        np.zeros((24, 24)),
    )
    for cue, response, value in semlake_.rows("select cue, response, ppmi from ppmi where paradigm = 'scored_choice'"):
        weights[WORDS.index(cue), WORDS.index(response)] = value
    expected = plain.rsa(plain.cosines(states - states.mean(axis=0)), plain.cosines(weights[kept]))
    assert semlake_.rows("select r, n_words from rsa where layer = 2 and reference = 'scored_choice'") == [
        (pytest.approx(expected, abs=1e-5), 15)
    ]


def test_of_two_commands_with_different_settings_the_overtaken_one_fails_and_adds_nothing(semlake_, models, tmp_path):
    def begun(frame):
        study = write_study(
            tmp_path / "s.toml", [models["llama"]], f'[states]\nstrategies = ["meaning"]\nmeaning_frame = "{frame}"'
        )
        describe(plan := make_plan(study, Store(semlake_.lake)), {})
        return plan

    slow, fast = begun("Define {word}"), begun("Spell {word}")
    for _ in ("before the other has committed", "and after"):
        with pytest.raises(semlake.SemlakeError, match=r"Another command has meanwhile .* states\.meaning_frame"):
            slow.jobs[0].run_unless_done(lambda _: None)
        fast.jobs[0].run_unless_done(lambda _: None)
    with pytest.raises(semlake.SemlakeError, match="meaning_frame has changed"):
        describe(slow, {})


def test_every_byte_of_a_large_file_counts_and_is_read_once(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(digests, "SETTLED_AFTER_SECONDS", 0.05)
    path, checksum, reads = tmp_path / "large", digests.checksum, []
    monkeypatch.setattr(digests, "checksum", lambda path: reads.append(path) or checksum(path))
    with path.open("wb") as file:
        file.truncate(130 << 20)
    time.sleep(0.1)
    before, times = digests.Content.of("", 32, [path]), path.stat()
    assert digests.Content.of("", 32, [path]) == before and len(reads) == 1
    sampled = before.earlier()
    with path.open("r+b") as file:
        file.seek(100_000)
        file.write(b"1")
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert digests.Content.of("", 32, [path]) != before and before.earlier() == sampled


def test_notes_in_a_models_folder_change_nothing_and_a_missing_input_is_an_error(semlake_, models, tmp_path):
    folder = shutil.copytree(models["llama"], tmp_path / "m")
    (tmp_path / "v.vec").write_text("dog 1 2\n")
    study = write_study(tmp_path / "s.toml", [folder], STATES + '[[vectors]]\nname = "v"\nfile = "v.vec"')
    semlake_("extract", study)
    for name in ("eval_results.json", "._config.json", "notes.txt", "pytorch_model.bin"):
        (folder / name).write_text("{}")
    assert "Nothing is left" in semlake_("extract", study)
    (tmp_path / "v.vec").unlink()
    with pytest.raises(semlake.SemlakeError, match=r"v\.vec does not exist"):
        semlake_("extract", study)
    shutil.rmtree(folder)
    with pytest.raises(semlake.SemlakeError, match="it is not a folder"):
        semlake_("extract", study)


def test_locks_need_no_flock_and_time_out_with_a_message(semlake_, tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    import_states(semlake_, tmp_path, "m")
    monkeypatch.setattr(store_module, "LOCK_LIMIT_SECONDS", 0.2)
    script = (
        "import sys; from semlake.lake.store import Store\nwith Store(sys.argv[1]).locked(): print(flush=True); input()"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script, semlake_.lake], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        with pytest.raises(semlake.SemlakeError, match="has held the lake's lock"):
            import_states(semlake_, tmp_path, "other")
        holder.kill()
    import_states(semlake_, tmp_path, "other")


def test_a_tilde_a_url_a_mistyped_study_and_the_version(semlake_, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    import_states(Commands("~/lake"), tmp_path, "m")
    assert semlake.Lake("~/lake").sql("select study from studies").fetchall() == [("tiny",)]
    _, err = semlake_.start(
        "import", "activations", "~/states.npz", "--study", "tyni", "--model", "m", "--strategy", "a"
    ).communicate()
    assert "Making a new study, 'tyni'. The lake's other studies: tiny." in err
    with pytest.raises(semlake.SemlakeError, match="The lake is a URL"):
        Commands("s3://bucket/lake")("list")
    assert subprocess.check_output([sys.executable, "-m", "semlake", "--version"], text=True).startswith("semlake 0.")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_dbt_ends_with_semlake(semlake_, tmp_path, number):
    import_states(semlake_, tmp_path, "m")
    process = semlake_.start("build")
    while not (children := [each for each in psutil.Process(process.pid).children() if dbt.DBT_MAIN in each.cmdline()]):
        time.sleep(0.02)
    process.send_signal(number)
    process.wait()
    time.sleep(1.5)
    with contextlib.suppress(psutil.NoSuchProcess):
        assert children[0].status() == psutil.STATUS_ZOMBIE
    process.communicate()


def test_check_compares_and_times_without_touching_the_lake(semlake_, models, tmp_path):
    printed = semlake_("check", write_study(tmp_path / "s.toml", [models["llama"]]))
    assert "llama takes the fast path on cpu, in float32" in printed and "Its decode steps differ" in printed
    assert [line.split()[-2] for line in printed.splitlines() if line.startswith("llama ") and "path" not in line] == [
        "144",
        "96",
        "24",
        "24",
    ]
    assert not semlake_.lake.exists()


def test_a_prompt_that_splits_its_words_gets_a_warning(semlake_, models, tmp_path):
    study = write_study(
        tmp_path / "s.toml",
        [models["llama"]],
        '[free_association]\nstyle = "few_shot"\n[states]\nstrategies = ["task_fa"]',
    )
    Estimate(make_plan(study, Store(semlake_.lake)), warnings := [])
    assert any("task_fa has no space before the word" in warning for warning in warnings)
