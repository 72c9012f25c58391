"""The `[analysis]` table of a study file. These settings may change at any time."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, PositiveInt

from semlake.analysis.stats.regression import ALPHAS


class Section(BaseModel):
    """A table of a study file. A misspelt setting is an error, never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


Column = Annotated[str, AfterValidator(lambda name: name.strip().lower())]


class ProbeSettings(Section):
    label: Column
    """The column of the texts to predict."""
    held_out: list[Column] = Field([], max_length=3)
    """Group columns. Each gives a split that leaves one group out, and together they give one more."""
    nested: list[Column] = []
    """The held-out columns that are nested in the label: one value under two classes is two groups."""
    classifiers: list[Literal["centroid", "logistic"]] = Field(["centroid", "logistic"], min_length=1)
    """Nearest centroid, and class-balanced logistic regression."""
    features: list[Literal["deltas", "states"]] = Field(["deltas"], min_length=1)
    """Of generated tokens: the steps between their states, or their mean. Other strategies use `states`."""
    rank: list[PositiveInt] = []
    """Also fit probes confined to this many directions between the training centroids."""
    permutations: NonNegativeInt = 199
    """Of the labels, for the p-values."""
    tested: list[Literal["centroid", "logistic"]] = ["centroid", "logistic"]
    """The classifiers that get the permutation test. With thousands of texts, `logistic` takes hours."""
    max_folds: int = Field(20, ge=2)
    """A column with more groups has them bundled."""


class SeparationSettings(Section):
    labels: list[Column] = Field(min_length=1)
    """The columns to compute the GDV for. Each is permuted within the others."""
    permutations: NonNegativeInt = 999
    """For the p-values."""
    mds: bool = True
    """Whether to lay the texts out in two dimensions."""


class AnalysisSettings(Section):
    neighbors: list[PositiveInt] = [5, 10, 20, 50, 100, 200]
    """The k of NN@k. Those that the vocabulary is too small for are skipped."""
    seeds: list[NonNegativeInt] = [0]
    """One split of the words for the ridge under each."""
    test_share: float = Field(0.2, gt=0, lt=1)
    """The share of words that the ridge holds out."""
    test_words: list[str] = []
    """Hold out these words, in place of random splits: a list, or a file with one a line."""
    alphas: list[PositiveFloat] = Field(list(ALPHAS), min_length=1)
    """The ridge's penalties: 15 values, log-spaced from 1e-2 to 1e6."""
    folds: int = Field(5, ge=2)
    """Of the cross-validation that chooses the penalty."""
    lexical: list[str] | None = None
    """The vectors in the ridge's `lexical` set. By default, those that have at least half of the words."""
    consensus: list[str] = []
    """The labels of the models that may enter a consensus. By default, all."""
    svd_dimensions: list[PositiveInt] = [100, 300, 600]
    """The SVD sizes of `rsa_variants`. Those that are not below the number of words are skipped."""
    budgets: list[Annotated[float, Field(gt=0, lt=1)]] = [0.0625, 0.125, 0.25, 0.5]
    """Fractions of a paradigm's runs at which to repeat the RSA."""
    strata: bool = True
    """Whether to repeat the RSA within frequency tertiles and WordNet supersenses."""
    min_stratum_words: int = Field(10, ge=5)
    """A smaller stratum gets a null."""
    wordnet: str | None = None
    """WordNet's folder. By default Debian's `wordnet-base`, then NLTK's data."""
    specificity: bool = True
    """Whether to set every model's behaviour against every model's states."""
    permutations: NonNegativeInt = 0
    """Of the words, for a p-value beside each RSA."""
    example_cues: list[str] = []
    """The words whose neighbours the report shows. By default, eight spread over the vocabulary."""
    probes: ProbeSettings | None = None
    """For labelled texts."""
    separation: SeparationSettings | None = None
    """GDV and MDS, for labelled texts."""
