"""The settings of an intervention, and of a condition that applies one."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt, model_validator

from semlake.extract.interventions.swap import SUBSPACE_ARMS, Arm, Position
from semlake.lake.sealed import Document
from semlake.lake.settings import ADDS, BY_CONTENT, Column, Section, as_list, only_for

SWEEP = only_for("sweep")
DISTINCT = AfterValidator(lambda values: sorted(set(values)))
ONLY_FOR = {
    "swap": {"strategy", "cues", "words", "positions", "arms", "rank"},
    "steer": {"strategy", "cues", "words", "toward", "strengths", "permutations"},
    "patch": {"measure", "factor", "within", "levels", "matched", "regions", "groups"},
}
SIZES = {"swap": (100, 200), "steer": (8, 32), "patch": (100, 0)}
Level = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]


class InterventionSettings(Section):
    kind: Literal["swap", "steer", "patch"]
    """`swap` gives a cue the state of another word, its donor. `steer` pushes a state toward a class or a property.
    `patch` gives a region of one item's prompt the states that it has in an item of another condition."""
    strategy: Annotated[str | None, BY_CONTENT] = None
    """The stored states that the added vectors come from. By default, the first of `[states] strategies`."""
    models: Annotated[list[str], ADDS] = []
    """The labels of the models to intervene on. By default, all but the untrained twins."""
    layers: Annotated[list[NonNegativeInt], DISTINCT, SWEEP] = []
    """The layers to try, one at a time. By default a swap or a patch takes about eight, from 0 to the last, and
    steering takes those at a quarter, a half and three quarters of the depth."""
    cues: Annotated[int | None, BY_CONTENT] = Field(None, ge=2)
    """The most cues to try it on, a fixed random sample. By default 100 for a swap, and 8 for steering."""
    words: Annotated[int | None, BY_CONTENT] = Field(None, ge=6)
    """The most words whose probability is read after each cue. By default 200 for a swap, and 32 for steering."""
    positions: Annotated[list[Position], BeforeValidator(as_list), DISTINCT, SWEEP] = Field(
        ["cue", "last"], min_length=1
    )
    """Where a swap changes the state, one at a time: at the tokens of the `cue`, or at the prompt's `last` token. There
    the states come from the scored prompts themselves, and not from `strategy`."""
    arms: Annotated[list[Arm], DISTINCT, SWEEP] = Field(
        ["complement", "donor", "principal", "random", "random_subspace", "subspace"], min_length=1
    )
    """What a swap adds: the whole difference to the `donor`, a `random` difference of the same length, only its part
    inside (`subspace`) or outside (`complement`) the directions that predict behaviour, or its part inside the
    states' first `principal` components or a `random_subspace`."""
    rank: Annotated[PositiveInt, SWEEP] = 8
    """How many directions the subspaces of a swap have."""
    toward: dict[str, str] | None = None
    """What to steer toward: a class, as in `{ category = "animals" }`, or the `high` or `low` end of a number, as in
    `{ concreteness = "high" }`. It names a property of the words, or a column of the texts."""
    strengths: Annotated[list[float], DISTINCT, SWEEP] = [-2.0, -1.0, 1.0, 2.0]
    """The multiples of the direction to try. At 1 it is as long as the step from the mean state to the class's. With an
    empty list the direction is only stored, for conditions to use."""
    permutations: Annotated[NonNegativeInt, SWEEP] = 99
    """How many directions are fitted to permuted labels and tried in the same way, for the p-value of steering."""
    measure: Annotated[str | None, BY_CONTENT] = None
    """What a patch is to move. A paradigm about the texts and one of its options, as in `"qa.yes"`, gives that option's
    log-odds against the others, after the paradigm's own `prompt`. `"surprisal.verb"` gives the surprisal of the
    texts' region `verb`, read as `[texts.surprisal]` says."""
    factor: Annotated[Column | None, BY_CONTENT] = None
    """The column of the texts in which the two items of a patched pair differ."""
    within: Annotated[Column | None, BY_CONTENT] = None
    """The column that says which items belong together. Pairs are found within these groups, and intervals are over
    them."""
    levels: Annotated[list[Level] | None, BY_CONTENT] = Field(None, min_length=2, max_length=2)
    """The two values of `factor` to patch between, if it has more."""
    matched: Annotated[list[Column] | None, BeforeValidator(as_list), BY_CONTENT] = None
    """The columns in which the two items of a pair agree, where a group has several pairs. By default, those that vary
    within a group and have the same values at both levels of `factor`."""
    regions: Annotated[list[Level], BeforeValidator(as_list), BY_CONTENT] = []
    """The regions to patch. By default, all: the prompt's slots, the regions of its `{text}`, and `last`, its last
    token. With a region's surprisal as the measure, they are the regions before it, and `last` is the token just
    before it."""
    groups: Annotated[int | None, BY_CONTENT] = Field(None, ge=2)
    """The most groups to patch, a fixed random sample. By default 100."""

    @property
    def n_cues(self) -> int:
        return self.cues or self.groups or SIZES[self.kind][0]

    @property
    def n_words(self) -> int:
        return self.words or SIZES[self.kind][1]

    @property
    def measured_region(self) -> str | None:
        """Returns the region whose surprisal a patch measures, or None if it measures something else."""
        part, _, region = (self.measure or "").partition(".")
        return region if part == "surprisal" and region else None

    @property
    def has_subspaces(self) -> bool:
        return any(arm in SUBSPACE_ARMS for arm in self.arms)

    def identity(self, prefix: str, *work: str) -> Document:
        """The settings of other kinds are left out, so that a new default of theirs changes nothing here."""
        foreign = {f"{prefix}.{name}" for own in ONLY_FOR.values() for name in own - ONLY_FOR[self.kind]}
        return {name: value for name, value in super().identity(prefix, *work).items() if name not in foreign}

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        for name in sorted(self.model_fields_set - ONLY_FOR[self.kind]):
            if kinds := [f'"{kind}"' for kind, own in ONLY_FOR.items() if name in own]:
                raise ValueError(f"`{name}` is for kind = {' or '.join(kinds)}")
        if self.kind == "patch":
            self._check_patch()
        if self.kind == "steer" and len(self.toward or ()) != 1:
            raise ValueError('steering needs one thing to steer toward, such as toward = { category = "animals" }')
        return self

    def _check_patch(self) -> None:
        if not (self.measure and self.factor and self.within):
            raise ValueError(
                'a patch needs a `measure`, a `factor` and `within`, such as "qa.yes", "polarity" and "set"'
            )
        if self.factor in (self.within, *(self.matched or ())):
            raise ValueError(f"the items of a pair differ in {self.factor!r}, so it cannot be `within` or `matched`")
        if self.levels and self.levels[0] == self.levels[1]:
            raise ValueError("the two `levels` are the same")


class AppliedIntervention(Section):
    name: str
    """The name of one of the study's `[interventions]`."""
    layer: NonNegativeInt
    """The layer whose states are changed."""
    strength: float = 1
    """The multiple of the intervention's vector that is added. At 0 the answers are the unchanged ones."""
