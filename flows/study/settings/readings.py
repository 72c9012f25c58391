"""The settings of a file of people's reading times."""

from typing import Annotated, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, StringConstraints, model_validator

from semlake.analysis.inputs.readings import BUILT_IN, factors_of
from semlake.flows.study.settings.sources import ReferenceFile
from semlake.lake.settings import BY_CONTENT, RECOMPUTES, Column, as_list

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def _check_pattern(pattern: str) -> str:
    """Arrow's patterns never backtrack, so none can take long."""
    try:
        pc.match_substring_regex(pa.array([""]), pattern)
    except pa.ArrowInvalid as error:
        raise ValueError(f"it is no pattern in the syntax of RE2, which cannot look ahead or back ({error})") from None
    return pattern


class ReadingSettings(ReferenceFile):
    id: Annotated[list[Column], BeforeValidator(as_list), BY_CONTENT] = []
    """The column or columns that name each row's text. By default those of `id` under `[texts]`, or else `item`."""
    position: Annotated[Column, BY_CONTENT] = "position"
    """The column with the word's place in its text, counted from 0 or from 1."""
    word: Annotated[Column, BY_CONTENT] = "word"
    """The column with the word as its text has it, with any punctuation. Words are what stands between spaces."""
    participant: Annotated[Column | None, BY_CONTENT] = None
    """The column that names the participant, if the file has a row for each participant and word. The lake keeps only
    means over participants, and never their ids."""
    measures: Annotated[list[Name], BeforeValidator(as_list), RECOMPUTES] = Field(min_length=1)
    """The columns to predict, such as a reading time or the size of a brain potential."""
    baseline: Annotated[list[Column], BeforeValidator(as_list), RECOMPUTES] = list(BUILT_IN)
    """What surprisal has to add to. `length`, `frequency` and `position` are built in. Any other name is a column of
    numbers in the file, and `"length:position"` is a product."""
    spillover: Annotated[NonNegativeInt, RECOMPUTES] = 2
    """How many of the words before also count, since a hard word slows the reading of the next ones."""
    skip: Annotated[Annotated[str, Field(max_length=1000), AfterValidator(_check_pattern)] | None, RECOMPUTES] = None
    """Leaves out the words in which this regular expression finds a match, as `"[.,]"` does for those with a full
    stop or a comma."""

    @model_validator(mode="after")
    def _check_columns(self) -> Self:
        measures = [name.lower() for name in self.measures]
        if len({*measures}) < len(measures):
            raise ValueError("`measures` names a column twice")
        if both := ({*measures} - {*BUILT_IN}) & {name for term in self.baseline for name in factors_of(term)}:
            raise ValueError(f"{min(both)!r} is among the `measures`, so it cannot be in their `baseline` too")
        keys = [*self.id, self.position, self.word, *filter(None, [self.participant])]
        if len({*keys}) < len(keys):
            raise ValueError("`id`, `position`, `word` and `participant` must name different columns")
        return self
