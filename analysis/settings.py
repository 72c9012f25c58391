"""The `[analysis]` table of a study file: the settings of every step. They may change at any time."""

from typing import TYPE_CHECKING

from pydantic import Field, create_model

from semlake.analysis.facts import MIN_WORDS
from semlake.analysis.steps import everything_read
from semlake.lake.settings import Section


class SharedSettings(Section):
    max_words: int | None = Field(None, ge=MIN_WORDS)
    """Analyse a fixed random sample of this many words, where all of them would not fit in memory."""
    standardize: bool = False
    """Whether to z-score each dimension of the states before words or texts are compared. Without it, a layer that a
    few dimensions dominate enters no finding."""


if TYPE_CHECKING:
    AnalysisSettings = SharedSettings
else:
    _own = dict.fromkeys(reader.Settings for reader in everything_read() if reader.Settings is not Section)
    # Python wants a class before those that it extends, and pydantic lists the last base's fields first.
    _bases = sorted(_own, key=lambda each: len(each.__mro__))[::-1]
    AnalysisSettings = create_model("AnalysisSettings", __base__=(SharedSettings, *_bases))
