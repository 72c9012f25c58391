"""The statistics in float64, with SciPy and scikit-learn used plainly. A missing word's row is NaN."""

import numpy as np
from scipy import stats
from sklearn.linear_model import RidgeCV
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def cosines(vectors):
    return cosine_similarity(np.asarray(vectors, dtype=np.float64))


def present(*matrices):
    return np.flatnonzero(~np.isnan(sum(matrices)).all(axis=1))


def pairs(matrix, words):
    return matrix[np.ix_(words, words)][np.triu_indices(len(words), 1)]


def rsa(a, b):
    words = present(a, b)
    return stats.pearsonr(pairs(a, words), pairs(b, words)).statistic


def ranking(matrix):
    words = present(matrix)
    similarities = matrix[np.ix_(words, words)]
    np.fill_diagonal(similarities, -np.inf)
    return np.argsort(-similarities, axis=1, kind="stable")


def overlap(first, second, k):
    return np.mean([len(set(a[:k].tolist()) & set(b[:k].tolist())) / k for a, b in zip(first, second, strict=True)])


def ridge(target, predictors, is_test, most_pairs=None):
    words = present(target, *predictors)
    training, test = (
        np.column_stack([pairs(matrix, group) for matrix in (*predictors, target)])
        for group in (words[~is_test[words]], words[is_test[words]])
    )
    if most_pairs and most_pairs < len(training):
        training = training[np.random.default_rng(0).choice(len(training), most_pairs, replace=False)]
    model = make_pipeline(StandardScaler(), RidgeCV(np.logspace(-2, 6, 15), cv=5))
    return model.fit(training[:, :-1], training[:, -1]).score(test[:, :-1], test[:, -1])


def ppmi(counts):
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = counts * counts.sum() / (counts.sum(axis=1, keepdims=True) * counts.sum(axis=0))
        return np.where(counts > 0, np.maximum(0, np.log(ratio)), 0)
