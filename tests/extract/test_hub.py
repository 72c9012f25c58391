"""The hub's client, on a made-up cache and with no network."""

import errno
import hashlib
import json
import shutil

import huggingface_hub
import pytest
from huggingface_hub import constants, errors
from huggingface_hub.utils import httpx

from semlake.extract.backends import hub
from semlake.extract.backends.protocol import ModelSpec
from semlake.lake.errors import SemlakeError

COMMIT = "a" * 40
SPEC = ModelSpec("org/model", COMMIT)


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    repository = tmp_path / "models--org--model"
    for folder in ("refs", "blobs", "trees", f"snapshots/{COMMIT}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text(COMMIT)
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        (repository / "snapshots" / COMMIT / name).write_text("{}")
    return repository / "snapshots" / COMMIT


def list_also(snapshot, *names):
    from huggingface_hub._tree_cache import TreeCacheEntry, write_tree_cache

    entries = dict.fromkeys(
        [*(path.name for path in snapshot.iterdir()), *names], TreeCacheEntry(size=2, blob_id="b" * 40)
    )
    write_tree_cache(str(snapshot.parents[1]), COMMIT, entries)


def test_weights_in_the_shared_store_have_the_digest_of_their_copy(snapshot, tmp_path):
    copy, weights = shutil.copytree(snapshot, tmp_path / "copy"), snapshot / "model.safetensors"
    (tmp_path / "blobs/ee").mkdir(parents=True)
    shared = weights.rename(tmp_path / "blobs/ee" / ("e" * 64))
    (blob := snapshot.parents[1] / "blobs" / hashlib.sha256(b"{}").hexdigest()).symlink_to(shared)
    weights.symlink_to(f"../../blobs/{blob.name}")
    assert hub.weights_digest(SPEC) == hub.weights_digest(ModelSpec(str(copy)))
    assert hub.bytes_to_download(SPEC) == 0


def test_offline_a_model_does_without_the_files_that_it_never_reads(snapshot):
    list_also(snapshot, "trainer_state.json", "LICENSE.txt", "vocab.json")
    assert hub.resolve_commit(SPEC.id, None) == COMMIT


@pytest.mark.parametrize("name", ["generation_config.json", "chat_template.jinja", "adapter_config.json"])
def test_offline_a_model_is_refused_without_a_file_that_changes_its_answers(snapshot, name):
    list_also(snapshot, name)
    with pytest.raises(SemlakeError, match="not whole in the local cache"):
        hub.resolve_commit(SPEC.id, None)


def test_a_cached_model_needs_no_working_proxy(snapshot, monkeypatch):
    def blocked(function):
        def call(*arguments, local_files_only=False, **options):
            if not local_files_only:
                raise httpx.ProxyError("403")
            return function(*arguments, local_files_only=True, **options)

        return call

    for name in ("hf_hub_download", "snapshot_download"):
        monkeypatch.setattr(huggingface_hub, name, blocked(getattr(huggingface_hub, name)))
    assert hub.resolve_commit(SPEC.id, None) == COMMIT
    with pytest.raises(SemlakeError, match=r"connection .* failed \(ProxyError\)"):
        hub.resolve_commit("org/other", None)


def test_an_adapter_beside_the_weights_is_downloaded_too(snapshot, monkeypatch):
    def download(*_, allow_patterns, **__):
        if "adapter_model.bin" in allow_patterns:
            (snapshot / "adapter_model.bin").touch()

    (snapshot / "adapter_config.json").write_text("{}")
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    assert (hub.model_folder(SPEC, weights=True) / "adapter_model.bin").exists()


def refusal(status):
    return errors.HfHubHTTPError(
        "no", response=httpx.Response(status, request=httpx.Request("GET", "http://127.0.0.1"))
    )


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.EDQUOT, "full"), "HF_HUB_CACHE"),
        (RuntimeError("I/O error: No space left on device (os error 28)"), "HF_HUB_CACHE"),
        (refusal(402), "quota of downloads"),
        (httpx.ReadTimeout("slow"), r"connection .* failed \(ReadTimeout\)"),
        (refusal(404), "Check its id"),
    ],
)
def test_a_failed_download_names_its_cause(error, message):
    with pytest.raises(SemlakeError, match=message) as raised, hub._hub_errors("org/model"):
        raise error
    assert ("its id" in str(raised.value)) == ("its id" in message)


@pytest.mark.parametrize(("saved", "used"), [("bfloat16", "bfloat16"), ("float16", "float32"), (None, "float32")])
def test_auto_is_never_float16(snapshot, saved, used):
    (snapshot / "config.json").write_text(json.dumps({"torch_dtype": saved}))
    assert hub.own_dtype(SPEC) == used
