"""Tables that the analysis writes."""

import pyarrow as pa

from semlake.lake.schemas.columns import (
    CONDITION,
    CUE,
    ITEM,
    LAYER,
    MODEL,
    PARADIGM,
    STRATEGY,
    STUDY,
    WORD,
    flag,
    integer,
    number,
    table,
    text,
    texts,
)

REFERENCE = text("reference", "A paradigm, `consensus`, `bert`, or an imported name.")
R = number("r", "Pearson's r over all pairs of words.")
N_WORDS = integer("n_words", "The words used.")
REASON = text("reason", "Why the value is null.")
LABEL = text("label", "The column of `items` that gives the classes.")
IS_MASKED = flag("is_masked", "Whether a placeholder stood in for the instruction.")
_LAYER = (MODEL, STRATEGY, LAYER)
_PROBE = (
    *_LAYER,
    LABEL,
    text("features", "`deltas`, `states`, or `tokens` for the bag-of-tokens control, which has no layer."),
    integer("rank", "The directions that the probe is confined to. Null if it is not."),
    text("probe", "`centroid` or `logistic`."),
    text("split", "`stratified`, `loco`, `lopo`, `both`, or the held-out columns' names."),
    IS_MASKED,
)


def _interval(name: str) -> tuple[pa.Field, pa.Field]:
    return (
        number(f"{name}_low", "Lower end of the 95% delete-one-word jackknife interval."),
        number(f"{name}_high", "Its upper end."),
    )


def _result(one_row: str, *columns: pa.Field) -> pa.Schema:
    is_complete = flag("is_complete", "False if part of the study's plan was missing.")
    return table(one_row, STUDY, *columns, is_complete)


_RSA = (R, *_interval("r"), N_WORDS, REASON)

RESULTS = {
    "rsa": _result(
        "A layer against a reference.",
        *_LAYER,
        REFERENCE,
        CONDITION,
        *_RSA,
        number("p_value", "From the word-permutation test, if `permutations` is set."),
    ),
    "rsa_means": _result("The mean of `rsa` over layers.", MODEL, STRATEGY, REFERENCE, CONDITION, *_RSA),
    "rsa_differences": _result(
        "Forced choice less free association at a layer, on the words that both have. "
        "The row with no layer is the mean over layers.",
        *_LAYER,
        CONDITION,
        number("difference", "r of forced choice less r of free association."),
        *_interval("difference"),
        N_WORDS,
        REASON,
    ),
    "neighbor_overlap": _result(
        "A layer against a reference, at one k.",
        *_LAYER,
        REFERENCE,
        CONDITION,
        integer("k", "The number of nearest neighbours."),
        number("overlap", "The mean shared fraction. Chance is k / (n_words - 1)."),
        N_WORDS,
        REASON,
    ),
    "regression": _result(
        "One fit of the held-out-words ridge.",
        *_LAYER,
        CONDITION,
        integer("seed", "Of the split in `word_splits`."),
        flag("centered", "Whether states were centred on the training words' mean."),
        text("features", "`lexical`, `baseline`, `baseline+<paradigm>` or `full`."),
        texts("predictors", "The references that the study has for this set."),
        number("r2", "R² on all pairs of test words."),
        number("delta_r2", "`r2` less that of `baseline`."),
        number("alpha", "The penalty that cross-validation chose."),
        N_WORDS,
        REASON,
    ),
    "word_splits": _result(
        "A word under a seed.",
        integer("seed", "Of the split."),
        WORD,
        flag("is_test", "Whether the ridge holds it out."),
    ),
    "rsa_variants": _result(
        "A layer against behaviour under one weighting and SVD size.",
        *_LAYER,
        REFERENCE,
        CONDITION,
        text("weighting", "`counts` or `ppmi`."),
        integer("dimensions", "The SVD size. Null for the whole matrix."),
        R,
        N_WORDS,
        REASON,
    ),
    "rsa_strata": _result(
        "A layer against a reference, within one group of words.",
        *_LAYER,
        REFERENCE,
        CONDITION,
        text("stratified_by", "`frequency` or `supersense`."),
        text("stratum", "`low`, `middle` or `high`, or a supersense such as `noun.animal`."),
        *_RSA,
    ),
    "reliability": _result(
        "A paradigm's split halves, or its RSA at a layer with part of its trials.",
        MODEL,
        PARADIGM,
        CONDITION,
        text("measure", "`split_half` or `retest`; for budgets `runs`, or `coverage` below one shuffle."),
        text("strategy", "Of a budget's states."),
        integer("layer", "Of a budget's states."),
        number("runs", "The runs in each half, or in the budget."),
        number("r", "Between the halves, or between the budget's behaviour and the layer."),
        number("reliability", "Of all the runs, by Spearman-Brown. Null for budgets."),
        number("noise_ceiling", "Its square root: the highest RSA to expect."),
        N_WORDS,
        REASON,
    ),
    "specificity": _result(
        "One model's behaviour against one model's states, as a mean over layers.",
        text("model", "The model whose states are used."),
        text("behavior_model", "The model whose behaviour is used."),
        STRATEGY,
        PARADIGM,
        CONDITION,
        *_RSA,
        number("delta_r2", "What this behaviour adds to the centred ridge's baseline."),
        number("partial_r", "Of own behaviour, given the consensus. Descriptive: noise alone raises it."),
    ),
    "specificity_advantage": _result(
        "How much better behaviour fits its own model's states than other models'.",
        STRATEGY,
        PARADIGM,
        CONDITION,
        number("advantage", "Mean diagonal less mean off-diagonal r, row and column means removed."),
        *_interval("advantage"),
        number("delta_r2_own", "The mean ΔR² of a model's own behaviour."),
        number("delta_r2_other", "The same with another model's behaviour in its place."),
        integer("n_models", "The models with both behaviour and states."),
        REASON,
    ),
    "behavior_rsa": _result(
        "A model's behaviour against a reference. It needs no states of that model.",
        MODEL,
        PARADIGM,
        CONDITION,
        REFERENCE,
        text("strategy", "Of the consensus. Null for other references."),
        *_RSA,
    ),
    "rating_correlations": _result(
        "A layer, or a paradigm, against word-pair ratings.",
        *_LAYER,
        PARADIGM,
        CONDITION,
        text("ratings", "The imported name."),
        number("rho", "Spearman's rho over the pairs covered."),
        integer("n_pairs", "The pairs covered."),
        REASON,
    ),
    "neighbors": _result(
        "A near neighbour of an example cue, at a layer or in a paradigm.",
        *_LAYER,
        PARADIGM,
        CONDITION,
        CUE,
        integer("rank", "From 1."),
        text("neighbor", "The word."),
    ),
    "left_out": _result(
        "A word that one source lacks.",
        text("model", "Null if the source is the same for all models."),
        text("source", "A reference, a strategy, `frequency` or `supersense`."),
        CONDITION,
        WORD,
        text("reason", "What it lacks, and what follows."),
    ),
    "probes": _result(
        "A probe at a layer.",
        *_PROBE,
        number("f1", "Macro-F1 of the pooled out-of-fold predictions."),
        number("chance", "One over the number of classes."),
        number("p_value", "Against the permutations' maximum over layers. Null on untested splits."),
        number("null_f1", "The 95th percentile of that maximum."),
        integer("n_items", "The texts used."),
        REASON,
    ),
    "confusion": _result(
        "A cell of a probe's confusion matrix, at its best layer.",
        *_PROBE,
        text("actual", "The true class."),
        text("predicted", "The probe's answer."),
        integer("n", "The texts."),
    ),
    "stability": _result(
        "A class at a layer.",
        *_LAYER,
        LABEL,
        text("features", "`deltas` or `states`."),
        IS_MASKED,
        text("class", "A value of the label."),
        number("stability", "The mean cosine between its centroids in different groups."),
        REASON,
    ),
    "gdv": _result(
        "A labelling at a layer.",
        *_LAYER,
        LABEL,
        IS_MASKED,
        number("gdv", "0 is no separation; lower is more."),
        number("p_value", "Against the permutations' minimum over layers."),
        integer("n_items", "The texts used."),
        REASON,
    ),
    "mds": _result(
        "A text at a layer.",
        *_LAYER,
        IS_MASKED,
        ITEM,
        number("x", "First coordinate, aligned with the layer before."),
        number("y", "Second coordinate."),
    ),
}
