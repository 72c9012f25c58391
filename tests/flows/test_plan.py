"""`semlake plan` and `semlake fetch`."""

import functools
import hashlib
import re
import threading
import types
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pooch
import pytest
import torch

from semlake import SemlakeError
from semlake.extract.backends import hub
from semlake.flows.planning import budget, rehearsal
from semlake.flows.planning.estimate import Estimate
from semlake.flows.planning.plan import make_plan
from semlake.flows.study import resolved
from semlake.lake.store import Store
from support.models import WORDS
from support.studies import PARADIGMS, write_study


def test_the_papers_plan_needs_no_download(semlake_, monkeypatch, tmp_path):
    def refuse(error):
        def refusing(*_, **__):
            raise error("unreachable")

        return refusing

    monkeypatch.setattr(resolved, "resolve_commit", refuse(SemlakeError))
    monkeypatch.setattr(pooch, "retrieve", refuse(OSError))
    monkeypatch.setattr(httpx, "head", refuse(AssertionError))
    monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "downloads")
    monkeypatch.setattr(hub, "cache_folder", lambda: tmp_path / "hub")
    monkeypatch.setattr("semlake.flows.planning.budget.free_bytes", lambda _: 120e9)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: types.SimpleNamespace(total_memory=24e9))
    printed = semlake_("plan", "paper")
    assert re.search(r"forced_choice +trials +12,520,000 +0 +12,520,000", printed)
    assert re.search(r"forced_choice \(reliability\) +trials +500,800", printed)
    assert re.search(r"free_association +trials +5,040,000", printed)
    assert re.search(r"the lake's data +9\d\.", printed)
    assert re.search(r"scratch space +2\d\.", printed)
    assert re.search(r"weights of microsoft/phi-4 +29\.40", printed)
    assert re.search(r"cc\.en\.300\.vec\.gz +1\.33", printed)
    assert re.search(r"Disk: about 28\d\.\d+ GB to go, beside what is unknown, and 120\.0 GB free", printed)
    assert re.search(r"phi-4 +29\.40 .* over several GPUs", printed)
    assert re.search(r"Qwen2\.5-7B-Instruct +15\.20 .* on one GPU", printed)
    assert not semlake_.lake.exists()


def test_the_plan_counts_what_is_done_and_warns_of_a_tight_token_limit(copied, semlake_):
    assert re.search(r"forced_choice +trials +96 +96 +0", semlake_("plan", copied))
    Estimate(make_plan(copied, Store(semlake_.lake)), warnings := [])
    [warning] = warnings
    assert warning.startswith("free_association.max_new_tokens = 8 would cut about 100.0%")


def test_fetch_checks_downloads_and_leaves_a_study_that_needs_no_network(semlake_, models, tmp_path, monkeypatch):
    monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "cache")
    (tmp_path / "words.txt").write_text("\n".join(WORDS))
    (tmp_path / "v.vec").write_text("".join(f"{word} {place} 1 2\n" for place, word in enumerate(WORDS)))
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"

        def study(sha256):
            sources = f'[vocabulary]\nurl = "{url}/words.txt"\nsha256 = "{sha256}"\n'
            sources += f'[[vectors]]\nname = "v"\nurl = "{url}/v.vec"'
            return write_study(tmp_path / "s.toml", [models["llama"]], PARADIGMS + sources, words=None)

        def downloads():
            plan = make_plan(tmp_path / "s.toml", Store(semlake_.lake))
            disks = budget.disks(plan, plan.jobs, {}, runs_here=True, analyses=False)
            return [need.n_bytes for disk in disks for need in disk.needs if "download" in need.what]

        with pytest.raises(SemlakeError, match="does not have the sha256"):
            semlake_("fetch", study("0" * 64))
        path = study(hashlib.sha256((tmp_path / "words.txt").read_bytes()).hexdigest())
        assert downloads() == [(tmp_path / "v.vec").stat().st_size]
        semlake_("fetch", path)
        assert downloads() == []
        server.shutdown()
    monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "another node")
    assert "Finished 1 shard" in semlake_("extract", tmp_path / "s.toml")


def test_what_shares_a_disk_is_summed_and_must_fit(semlake_, models, tmp_path, monkeypatch):
    monkeypatch.setattr(hub, "cache_folder", lambda: tmp_path / "hub")
    monkeypatch.setattr(hub, "bytes_to_download", lambda _: 10**9)
    plan = make_plan(write_study(tmp_path / "s.toml", [models["llama"]]), Store(semlake_.lake))
    data = sum(budget.disk_bytes(job, {}) for job in plan.jobs)
    monkeypatch.setattr("semlake.flows.planning.budget.free_bytes", lambda _: 10**9 + data)
    budget.check_disks(plan, plan.jobs, {}, runs_here=True, analyses=False)
    budget.check_disks(plan, plan.jobs, {}, runs_here=False, analyses=True)
    with pytest.raises(SemlakeError, match=r"1\.00 GB free.*HF_HUB_CACHE"):
        budget.check_disks(plan, plan.jobs, {}, runs_here=True, analyses=True)


@pytest.mark.parametrize(("n_tokens", "most"), [(1, 16), (600, 40), (10**9, 128)])
def test_a_rehearsal_fits_its_budget_though_one_cue_has_more_trials(semlake_, models, tmp_path, n_tokens, most):
    words = [f"word{number}" for number in range(5000)]
    study = write_study(tmp_path / "s.toml", [models["llama"]], "[forced_choice]\n[free_association]", words=words)
    for job in {job.part: job for job in make_plan(study, Store(semlake_.lake)).jobs[::-1]}.values():
        sample = rehearsal._sample(job, n_tokens, on_cpu=True)
        assert most / 3 <= sample.size <= most
        assert len(sample.subject.items.trials(sample.work.cues, sample.work.runs)) == sample.size
