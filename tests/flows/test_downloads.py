"""Files that a study names by address and checksum, from a server of our own and from a local copy."""

import gzip
import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pooch
import pytest

from semlake import SemlakeError
from semlake.flows.planning.plan import make_plan
from semlake.lake.store import Store
from support.models import WORDS

FILES = {"one.csv": b"text\nthe dog\n", "two.csv": b"text\nthe cat\n", "pairs.csv": b"word1,word2,rating\ndog,cat,3\n"}
SHA = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setattr(pooch, "os_cache", lambda _: tmp_path / "cache")
    (served := tmp_path / "served").mkdir()
    for name, content in FILES.items():
        (served / name).write_bytes(content)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def plan(url, models, tmp_path):
    def make(**texts):
        copy = tmp_path / "copy"
        pairs = {"name": "r", "url": f"{url}/pairs.csv", "sha256": SHA["pairs.csv"], "file": copy / "pairs.csv"}
        several = {"url": url, "file": copy, "sha256": {name: SHA[name] for name in ("one.csv", "two.csv")}}
        study = {"name": "s", "models": [models["llama"]], "vocabulary": {"words": list(WORDS)}, "ratings": [pairs]}
        return make_plan(study | {"texts": several | texts, "states": {"strategies": ["last"]}}, Store(tmp_path / "l"))

    return make


def test_a_download_and_its_local_copy_give_the_same_study(plan, tmp_path):
    downloaded = plan()
    assert downloaded.study.items["labels"].to_pylist() == [[("file", "one")], [("file", "two")]]
    (tmp_path / "cache").rename(tmp_path / "old cache")
    (tmp_path / "served").rename(copy := tmp_path / "copy")
    (copy / "two.csv.gz").write_bytes(gzip.compress(FILES["two.csv"]))
    (copy / "two.csv").unlink()
    copied = plan()
    assert copied.identity == downloaded.identity and not (tmp_path / "cache").exists()
    assert [len(job.table) for job in copied.jobs if job.part == "r"] == [1]
    (copy / "one.csv").write_text("text\nanother\n")
    with pytest.raises(SemlakeError, match=r"one\.csv is no copy of"):
        plan()


@pytest.mark.parametrize(
    ("sha256", "message"),
    [
        ({"one.csv": SHA["two.csv"]}, "does not have the sha256"),
        ({"gone.csv": SHA["two.csv"]}, r"Cannot download .* put a copy at .*gone\.csv"),
        ({"../one.csv": SHA["one.csv"]}, "sha256"),
    ],
)
def test_a_wrong_or_missing_download_is_refused(plan, sha256, message):
    with pytest.raises(SemlakeError, match=message):
        plan(sha256=sha256)
