import numpy as np
import pytest

from semlake.extract.readers import limits
from semlake.extract.readers.activations import read_activations
from semlake.lake.errors import SemlakeError

STATES = np.arange(24.0).reshape(2, 3, 4) * 1e5


@pytest.mark.parametrize("words", [["nan", "cafe\u0301"], [b"nan", "café".encode()]])
def test_words_and_states(tmp_path, words):
    np.savez(tmp_path / "a.npz", words=words, states=STATES)
    read, states = read_activations(tmp_path / "a.npz")
    assert read == ["nan", "café"]
    assert states.dtype == np.float32
    np.testing.assert_array_equal(states, STATES)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"words": np.array(["a", "b"], object)}, "pickled"),
        ({"words": [1, 2]}, "array of strings"),
        ({"words": ["a", "a"]}, "duplicate"),
        ({"states": STATES[:, 0]}, r"shape \(2, 4\)"),
        ({"states": STATES.swapaxes(0, 1)}, "with 2 words"),
        ({"states": STATES.astype(np.uint32)}, "holds uint32"),
        ({"states": np.where(STATES == 17e5, np.nan, STATES)}, "'b' at layer 1"),
        ({"states": STATES * 1e100}, "infinite"),
    ],
)
def test_bad_arrays(tmp_path, change, message):
    np.savez(tmp_path / "a.npz", **{"words": ["a", "b"], "states": STATES} | change)
    with pytest.raises(SemlakeError, match=message):
        read_activations(tmp_path / "a.npz")


def test_bad_files(tmp_path, save, monkeypatch):
    np.savez(path := tmp_path / "a.npz", words=["a", "b"], hidden=STATES)
    with pytest.raises(SemlakeError, match="no array `states`"):
        read_activations(path)
    with pytest.raises(SemlakeError, match="not a whole"):
        read_activations(save(path.read_bytes()[:-30], "cut.npz"))
    monkeypatch.setattr(limits, "MAX_ACTIVATION_BYTES", 100)
    with pytest.raises(SemlakeError, match="limit of 100 bytes"):
        read_activations(path)
