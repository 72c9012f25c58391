"""Bad input gets one clear message, a non-zero exit and an untouched lake."""

import codecs
import json
import shutil

import httpx
import pytest

from semlake import SemlakeError
from semlake.extract.backends import hub
from semlake.flows.study.settings.file import load_study_file, preset_names
from support.models import WORDS, save_model
from support.studies import PARADIGMS, write_study


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"body": "[free_association]\ntemprature = 1"},
            "no setting free_association.temprature. Did you mean 'temperature'",
        ),
        ({"body": "[free_association]\nseed = 1"}, "Put seed at the top"),
        (
            {"body": "[free_association]\ntop_p = 2"},
            "free_association.top_p: Input should be less than or equal to 1",
        ),
        ({"body": "[free_association]\nprompt = 'say {word}'"}, "lacks the slot {cue}"),
        ({"body": "[forced_choice]\npicks = 3"}, "write a `prompt`"),
        ({"body": "[states]\nstrategies = ['averaged']"}, r"averaged needs a \[sentences\] table"),
        ({"body": "[states]\nstrategies = ['averaged']\n[sentences]\nfiles = ['no.txt']"}, "no.txt"),
        ({"body": "[states]\nstrategies = ['meaning']\nlayers = [9]"}, "layers 0 to 2"),
        ({"body": PARADIGMS + "[[vectors]]\nname = 'consensus'\nfile = 'x'"}, "'consensus' is taken"),
        (
            {"body": PARADIGMS + "[analysis]\ntest_words = ['zebra']"},
            "'zebra', which is not one of the study's words",
        ),
        ({"body": ""}, "nothing to run"),
        ({"body": "[free_association]\nstyle = “chat”"}, "curly quotes"),
        ({"body": "[free_association]\nruns =\xa02"}, r"The line is .runs =\\xa02"),
        ({"words": [*WORDS, "dog"]}, "dog"),
        ({"words": WORDS[:3]}, "too few words"),
        ({"name": ""}, "empty or too long"),
    ],
)
def test_a_bad_study_file(semlake_, models, tmp_path, changes, message):
    study = write_study(tmp_path / "s.toml", [models["llama"]], **changes)
    with pytest.raises(SemlakeError, match=message):
        semlake_("extract", study)
    assert not semlake_.lake.exists()


def test_models_that_cannot_do_the_study(semlake_, models, tmp_path):
    no_template = save_model(tmp_path / "base")
    (no_template / "chat_template.jinja").unlink()
    cases = {
        "cannot generate": [models["bert"]],
        "no chat template": [no_template],
        "'llama' is taken": [models["llama"]] * 2,
        "Cannot get the model ./no/such/folder": ['"./no/such/folder"'],
        "is not a model": [tmp_path],
    }
    for message, listed in cases.items():
        with pytest.raises(SemlakeError, match=message):
            semlake_("collect", write_study(tmp_path / "s.toml", listed, "[free_association]"))
    assert not semlake_.lake.exists()


def test_a_gated_model_says_how_to_get_access(monkeypatch):
    import huggingface_hub

    def refuse(*_, **__):
        response = httpx.Response(403, request=httpx.Request("GET", "http://127.0.0.1/"))
        raise huggingface_hub.errors.GatedRepoError("gated", response=response)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(SemlakeError, match=r"gated\. Accept its terms"):
        hub.resolve_commit("org/model", None)


def test_a_changed_setting_of_a_study_that_has_data(copied, semlake_, models, tmp_path):
    retrained = save_model(tmp_path / "llama", seed=9)
    half = f'{{id = {json.dumps(str(models["llama"]))}, dtype = "bfloat16"}}'
    cases = {
        "vocabulary has changed": {"words": WORDS[::-1]},
        "reask_on has changed": {"top": 'reask_on = "strict"'},
        r"free_association.temperature has changed.*0.7; now 0.9.*new name": {
            "body": PARADIGMS.replace("runs = 4", "runs = 4\ntemperature = 0.9")
        },
        "scored_choice.prompt has changed.*as a condition": {
            "body": PARADIGMS.replace("shuffles = 2", "shuffles = 2\nprompt = '{cue} and'"),
            "models": [models["gpt2"]],
        },
        "free_association.runs is 2.*only grow": {"body": PARADIGMS.replace("runs = 4", "runs = 2")},
        "models.llama.revision has changed": {"models": [retrained]},
        "models.llama.dtype has changed.*new label": {"models": [half]},
    }
    before = semlake_.files()
    for message, changes in cases.items():
        with pytest.raises(SemlakeError, match=message):
            semlake_("collect", write_study(tmp_path / "s.toml", **{"models": [models["llama"]], **changes}))
    assert {path.parent.name for path, _ in semlake_.files().items() ^ before.items()} == {"runs"}

    moved = shutil.copytree(models["llama"], tmp_path / "moved" / "llama")
    same = write_study(tmp_path / "s.toml", [f"{{id = {json.dumps(str(moved))}, batch_size = 3, family = 'f'}}"])
    assert "Nothing is left" in semlake_("collect", same)


def test_a_plan_that_the_disk_cannot_hold(semlake_, models, tmp_path, monkeypatch):
    monkeypatch.setattr("semlake.flows.planning.budget.free_bytes", lambda _: 1000)
    with pytest.raises(SemlakeError, match="GB free"):
        semlake_("collect", write_study(tmp_path / "s.toml", [models["llama"]]))
    assert not semlake_.lake.exists()


@pytest.mark.parametrize("preset", preset_names())
def test_a_preset_saved_by_windows_reads_the_same(semlake_, preset, tmp_path):
    (tmp_path / "s.toml").write_bytes(codecs.BOM_UTF8 + semlake_("init", preset).replace("\n", "\r\n").encode())
    assert load_study_file(tmp_path / "s.toml") == load_study_file(preset)
    assert load_study_file(preset).name == preset


@pytest.mark.parametrize(
    "arguments",
    [
        ("run", "quickstrat"),
        ("sql", "from rsa"),
        ("analyze", "x"),
        ("collect", "quickstart", "--shard", "3/2"),
    ],
)
def test_the_command_prints_one_line_and_fails(semlake_, arguments):
    process = semlake_.start(*arguments)
    out, err = process.communicate()
    assert (process.returncode, out, err.count("\n"), err[:7]) == (1, "", 1, "Error: ")
    assert not semlake_.lake.exists()
