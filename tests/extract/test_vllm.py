"""What is refused before an engine starts. test_vllm_live.py runs the engine."""

import sys

import pytest

from semlake.extract.backends.protocol import ModelSpec, Needs
from semlake.extract.backends.vllm import VllmBackend, check_needs, memory_share
from semlake.lake.errors import SemlakeError


@pytest.mark.parametrize("start", [check_needs, VllmBackend])
@pytest.mark.parametrize(
    ("device", "needs", "message"),
    [
        ("auto", Needs(scores=True), "scored choice"),
        ("cuda:1", Needs(chat=True), "CUDA_VISIBLE_DEVICES"),
        ("auto", Needs(stop=tuple("abcde")), "takes 4 stop strings"),
        ("auto", Needs(temperature=2.5), "temperature of up to 2"),
        ("auto", Needs(chat=True), r'pip install "\.\[vllm\]"'),
    ],
)
def test_refuses_before_it_reads_the_model(monkeypatch, tmp_path, start, device, needs, message):
    monkeypatch.setitem(sys.modules, "vllm", None)
    with pytest.raises(SemlakeError, match=message):
        start(ModelSpec(str(tmp_path), device=device), needs)


def test_its_share_of_memory_is_one_that_every_gpu_has_free(models):
    spec = ModelSpec(str(models["llama"]))
    assert memory_share(spec, [(79e9, 80e9)]) == 0.92
    assert memory_share(spec, [(79e9, 80e9), (41.5e9, 80e9)]) == 0.5
    with pytest.raises(SemlakeError, match=r"only 0\.0 GB are free for vLLM"):
        memory_share(spec, [(1e9, 80e9)])
