"""The manual's files, commands, queries and code, run on tiny models under the real ones' names."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import typer.main

from semlake import Lake
from semlake.cli import app
from semlake.flows.study.settings.file import StudyFile, load_study_file
from semlake.flows.study.settings.toml import fields
from support.studies import Commands

ROOT = Path(__file__).parents[1]
PAGES = "first-study own-study controls causal questions models hosted texts sql sharing lake cluster".split()
PAGES += ["languages", "repairs", "experiments", "effects", "surprisal"]
PAGES += ["matrices", "pairs", "reading-times"]
STAND_INS = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": "llama",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "gpt2",
    "google-bert/bert-base-uncased": "bert",
}


def blocks(page):
    text = (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8")
    return re.findall(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', text, re.DOTALL | re.MULTILINE)


def test_the_manual_runs(tmp_path, monkeypatch, models, prefect):
    for name, stand_in in STAND_INS.items():
        shutil.copytree(models[stand_in], tmp_path / name)
    shutil.copytree(ROOT / "docs/examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    run, n_run = Commands(tmp_path / "lake-data"), 0
    for language, title, body in (block for page in PAGES for block in blocks(page)):
        if title:
            Path(title).write_text(body, encoding="utf-8")
        elif language == "toml":
            assert tomllib.loads(body).keys() <= fields(StudyFile).keys()
        elif language == "sql":
            assert json.loads(run("sql", body, "--format", "json")), f"this recipe finds no rows:\n{body}"
        elif language == "python":
            exec(body, {})
        elif language == "sh":
            for line in body.splitlines():
                command, target = re.fullmatch(r"(.*?)(?: > ([\w.]+))?", line).groups()
                printed = run(*shlex.split(command, comments=True)[1:])
                assert printed
                if command.startswith("semlake sql"):
                    assert json.loads(run(*shlex.split(command)[1:], "--format", "json")), f"no rows: {command}"
                if target:
                    Path(target).write_text(printed, encoding="utf-8")
                n_run += 1
    assert n_run > 10
    studies = [study for (study,) in run.rows("select distinct study from models order by all")]
    assert studies == "bank barks deutsch garden mine moods negation number pairs people quickstart untidy".split()
    assert run.value("select n_pairs from rating_correlations where study = 'pairs'") == 8
    assert run.value("select count(distinct participant) from participant_trials") == 30
    assert run.value("select runs from reliability where model = 'people' and study = 'people'") == 15
    assert run.value("select p_value from behavior_comparisons where study = 'people'") == 1 / 200


def test_the_example_of_a_new_statistic_works_in_a_copy_of_the_source(copied, semlake_, tmp_path):
    package = tmp_path / "source/semlake"
    shutil.copytree(ROOT / "src/semlake", package)
    new_files = {package / title: code for _, title, code in blocks("extending") if title}
    assert len(new_files) == 2
    for path, code in new_files.items():
        assert not path.exists()
        path.write_text(code)

    def run(*arguments):
        command = [sys.executable, "-m", "semlake", *arguments, "--lake", semlake_.lake]
        return subprocess.check_output(command, cwd=package.parent, text=True)

    run("analyze", "tiny")
    [found] = json.loads(run("sql", "select participation_ratio from dimensionality where layer = 1", "--format=json"))
    covariance = np.cov(Lake(semlake_.lake).activations("tiny", "llama", "meaning").layer(1).T)
    assert found["participation_ratio"] == pytest.approx(covariance.trace() ** 2 / (covariance**2).sum(), rel=1e-4)

    run("report", "tiny")
    [best] = json.loads(run("sql", "from dimensionality order by participation_ratio desc limit 1", "--format=json"))
    page = (Path(semlake_.lake) / "reports/tiny/report.html").read_text(encoding="utf-8")
    assert f"llama spread over at most {best['participation_ratio']:.1f} directions, in layer {best['layer']}." in page
    assert "<td>dimensions in use in llama</td>" in page
    assert "The participation ratio is the squared sum" in page
    assert (Path(semlake_.lake) / "reports/tiny/figures/dimensionality.pdf").read_bytes().startswith(b"%PDF")


def test_commands_that_are_only_shown_name_real_options():
    commands = typer.main.get_command(app).commands
    shown = [block for page in (*PAGES, "buckets", "extending") for block in blocks(page)]
    text = "".join(body for language, _, body in shown if language in ("console", "bash"))
    used = re.findall(r"semlake (\w+)([^\n&#]*)", text)
    assert len(used) > 5
    for name, rest in used:
        assert set(re.findall(r"--[\w-]+", rest)) <= {flag for option in commands[name].params for flag in option.opts}


@pytest.mark.parametrize("page", ["settings.md", "tables.md"])
def test_the_generated_pages_are_current(page):
    write = runpy.run_path(str(ROOT / "docs/generate.py"))["PAGES"][page]
    assert (ROOT / "docs" / page).read_text(encoding="utf-8") == write(), "run `make docs`"


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)


def test_the_manuals_experiment_takes_at_most_20_lines():
    [study] = (body for _, title, body in blocks("experiments") if title == "negation.toml")
    assert len(study.splitlines()) <= 20 and "patch" in study and "factors" in study


@pytest.mark.parametrize("path", sorted(ROOT.glob("docs/published/*.toml")), ids=lambda path: path.stem)
def test_a_published_study_names_all_its_data_by_address_and_checksum(path):
    study = load_study_file(path)
    assert study.texts.downloads and all(each.url and each.sha256 for each in (*study.texts.downloads, *study.readings))
