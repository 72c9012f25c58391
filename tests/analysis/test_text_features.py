import numpy as np
import pytest

from semlake.analysis.stats.text_features import delta_features, mean_features, stability, token_counts
from semlake.lake.errors import SemlakeError

PAD = [np.nan, np.nan]
TOKENS = np.array(
    [
        [[0, 0], [3, 4], [3, 2]],
        [[1, 1], [1, 1], [6, 1]],
        [[1, 1], [1, 3], PAD],
        [[2, 5], PAD, PAD],
        [PAD, PAD, PAD],
    ],
    dtype=np.float32,
)


def test_deltas_are_the_mean_and_variance_of_unit_steps():
    expected = [[0.3, -0.1, 0.09, 0.81], [0.5, 0, 0.25, 0], [0, 1, 0, 0], PAD + PAD, PAD + PAD]
    np.testing.assert_allclose(delta_features(TOKENS), expected)


def test_means_are_over_the_answer_alone():
    np.testing.assert_allclose(mean_features(TOKENS), [[2, 2], [8 / 3, 1], [1, 2], [2, 5], PAD])


@pytest.mark.parametrize("features", [delta_features, mean_features])
def test_more_padding_changes_nothing(features):
    padded = np.pad(TOKENS, [(0, 0), (0, 4), (0, 0)], constant_values=np.nan)
    np.testing.assert_array_equal(features(padded), features(TOKENS))


@pytest.mark.parametrize("token", [PAD, [np.nan, 1], [np.inf, 1]])
def test_a_hole_inside_an_answer_is_refused(token):
    with pytest.raises(SemlakeError, match="Item 0 has NaN or infinity"):
        mean_features(np.array([[[1, 2], token, [3, 4]]]))


def test_tokens_are_counted():
    assert token_counts([[900, 7, 900], [], [8]]).tolist() == [[1, 0, 2], [0, 0, 0], [0, 1, 0]]
    assert token_counts([[], []]).shape == (2, 0)


def test_stability_is_the_mean_cosine_between_a_classes_centroids():
    features = [[2, 1], [2, -1], [0, 3], [5, 0], [1, 1], [1, 2], [0, 0], [1, 1]]
    result = stability(features, list("aaaabbcc"), list("xxyzxxxy"))
    assert result == {"a": pytest.approx(1 / 3), "b": None, "c": None}
