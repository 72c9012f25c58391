"""The engine on a pretend CUDA device, which counts waits and kernels and refuses what CUDA would."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.on_fake_cuda import N_BLOCKS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The pretend device works only on Linux.")
SPREAD = ["two GPUs", "two GPUs, reversed"]


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    command = [sys.executable, "-m", "support.on_fake_cuda", tmp_path_factory.mktemp("model")]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    return json.loads(done.stdout.splitlines()[-1])


@pytest.mark.parametrize("where", ["one GPU", *SPREAD])
def test_gpus_keep_the_fast_path_and_give_the_numbers_of_a_cpu(seen, where):
    found, expected = seen[where], seen["cpu"]
    assert found["devices"] == ["cuda:0", "cuda:1"][: 1 + (where in SPREAD)]
    assert (found["path"], found["answers"]) == ("fast", expected["answers"])
    for part in ("scores", "changed scores", "sweep", "patched", "states", "surprisal"):
        np.testing.assert_allclose(found[part], expected[part], atol=1e-4, err_msg=part)


def test_other_ways_to_surprisal_give_the_numbers_of_a_cpu(seen):
    expected, found = seen["surprisals"]
    assert found["paths"] == ["fast", "plain"]
    np.testing.assert_allclose(found["values"], expected["values"], atol=1e-4)


def test_a_step_waits_for_the_device_at_most_three_times(seen):
    waits = {name: step["waits"] for name, step in seen["steps"].items()}
    assert waits["greedy"] == waits["sampled"] == seen["two GPUs"]["waits"] == 1
    assert max(waits.values()) == 3


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_block_takes_22_kernels_in_a_step_and_both_its_attentions_are_fused(seen, dtype):
    assert seen[dtype]["kernels"] <= 22 * N_BLOCKS + 45
    assert sum(count for name, count in seen[dtype]["calls"].items() if "_scaled_dot" in name) == 2 * N_BLOCKS


@pytest.mark.parametrize("where", SPREAD)
def test_a_spread_model_has_the_fused_modules(seen, where):
    calls = seen[where]["calls"]
    assert (calls["rms_norm"], calls["addmm.default"]) == (2 * N_BLOCKS + 1, N_BLOCKS)


def test_joined_weights_are_held_once(seen):
    assert seen["weights held"] == pytest.approx(1, abs=0.01)


def test_cudas_code_is_as_close_to_float32_as_sdpa(seen):
    assert max(seen["errors against sdpa"]) < 1.1
