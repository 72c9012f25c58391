"""Every preset asks with the trial ids, seeds and prompts of its first release, so that its studies go on unchanged."""

import json
from collections import defaultdict

import numpy as np
import pytest

from semlake.extract.backends.protocol import Answer, ignore_progress
from semlake.flows.jobs.sweeps import ScoringSweepJob
from semlake.flows.jobs.texts import TextItems
from semlake.flows.jobs.trials import TrialJob
from semlake.flows.jobs.words import WordItems
from semlake.flows.planning.plan import make_plan
from semlake.flows.prose import MODEL_WRITTEN
from semlake.flows.study import resolved
from semlake.flows.study.settings.file import preset_names
from semlake.lake.sealed import digest
from semlake.lake.store import Store
from support.studies import CASES

FROZEN = CASES / "frozen_presets.json"
STAND_IN_WORDS = [{"word": f"word{number}"} for number in range(40)]


class Recorder:
    """A model whose every answer is wrong, so that each trial goes through all of its stages."""

    def __init__(self):
        self.asked = []

    def generate(self, requests, decoding, progress):
        sampling = decoding.chat, decoding.temperature, decoding.top_p, decoding.stop
        self.asked += [(each.prompt, each.seed, each.choice and each.choice.options, sampling) for each in requests]
        return [Answer("?", 1, "stop")] * len(requests)

    def score(self, prompts, options, how, progress, changes):
        self.asked += zip(prompts, options, strict=True)
        return [np.zeros(len(each), np.float32) for each in options]


def what_is_asked(job):
    if isinstance(job, TrialJob):
        model = Recorder()
        rows = job.paradigm.collect(
            job.subject, job.work, lambda: model, lambda attempts: np.zeros(len(attempts), bool), ignore_progress
        )
        kept = [name for name in ("trial_id", "cue", "run", "candidates", "seed") if name in rows.column_names]
        return model.asked, rows.select(kept).to_pydict()
    if isinstance(items := getattr(job, "items", None), TextItems):
        return [(row["item"], "".join(items.framed(row)[:3])) for row in items.rows]
    if isinstance(items, WordItems):
        return items.frame
    return job.prompts(job.cues) if isinstance(job, ScoringSweepJob) else getattr(job, "cues", None)


def digests(preset, folder, monkeypatch):
    """The paper's words are a download, so stand-ins take their place."""
    load = resolved.load_vocabulary
    monkeypatch.setattr(resolved, "load_vocabulary", lambda source: STAND_IN_WORDS if source.url else load(source))
    monkeypatch.setattr(resolved, "resolve_commit", lambda *_: "0" * 40)
    asked = defaultdict(list)
    jobs = make_plan(preset, Store(folder)).jobs
    study = jobs[0].study
    if preset != "paper":
        [known_by] = (study.texts_identity if study.items else study.words_identity).values()
        assert known_by.split()[-1] in MODEL_WRITTEN, "the methods must say where these came from"
    for job in jobs:
        if job.model and (found := what_is_asked(job)):
            asked[f"{job.title}, {job.kind}"].append(found)
    return {title: digest(found)[:16] for title, found in asked.items()}


@pytest.mark.parametrize("preset", preset_names())
def test_a_preset_asks_what_it_always_has(preset, tmp_path, monkeypatch):
    assert digests(preset, tmp_path, monkeypatch) == json.loads(FROZEN.read_text())[preset]
