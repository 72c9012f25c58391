"""`semlake plan` and `semlake fetch`."""

import functools
import hashlib
import re
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pooch
import pytest

from semlake import SemlakeError
from semlake.flows.jobs import planning
from semlake.flows.jobs.estimate import Estimate
from semlake.flows.study import resolved
from semlake.lake.store import Store
from support.models import WORDS
from support.studies import PARADIGMS, write_study


def test_the_papers_plan_needs_no_download(semlake_, monkeypatch):
    def refuse(error):
        def refusing(*_, **__):
            raise error("unreachable")

        return refusing

    monkeypatch.setattr(resolved, "resolve_commit", refuse(SemlakeError))
    monkeypatch.setattr(pooch, "retrieve", refuse(OSError))
    printed = semlake_("plan", "paper")
    assert re.search(r"forced_choice +trials +12,520,000 +0 +12,520,000", printed)
    assert re.search(r"forced_choice \(reliability\) +trials +500,800", printed)
    assert re.search(r"free_association +trials +5,040,000", printed)
    assert re.search(r"Disk: about 9\d\.\d+ GB", printed)
    assert not semlake_.lake.exists()


def test_the_plan_counts_what_is_done_and_warns_of_a_tight_token_limit(copied, semlake_):
    assert re.search(r"forced_choice +trials +96 +96 +0", semlake_("plan", copied))
    Estimate(planning.make_plan(copied, Store(semlake_.lake)), warnings := [])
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

        with pytest.raises(SemlakeError, match="does not have the sha256"):
            semlake_("fetch", study("0" * 64))
        semlake_("fetch", study(hashlib.sha256((tmp_path / "words.txt").read_bytes()).hexdigest()))
        server.shutdown()
    monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "another node")
    assert "Finished 1 shard" in semlake_("extract", tmp_path / "s.toml")
