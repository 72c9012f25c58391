"""How a setting is declared, with what changing it does to a study that has data.

A setting is part of the data's identity unless its declaration says otherwise, so none can be forgotten.
"""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo, field_validator
from pydantic.fields import FieldInfo

from semlake.lake.sealed import Document


@dataclass(frozen=True)
class Effect:
    """An effect is declared in a setting's `Annotated` type."""

    change: Literal["refused", "adds", "recomputes", "none"]
    only: str | None = None
    """If this is set, the setting enters the identity of that kind of work alone."""
    is_indirect: bool = False
    """The identity then holds what the setting leads to, such as a file's digest, in place of its value."""


IDENTITY = Effect("refused")
BY_CONTENT = Effect("refused", is_indirect=True)
ADDS = Effect("adds")
RECOMPUTES = Effect("recomputes")
NO_EFFECT = Effect("none")

LIMITS = {
    name: limit
    for limit, names in {
        10: "spillover",
        100: "readings measures baseline sampled_retries strengths",
        1_000: "models own_paradigms conditions interventions vectors norms ratings properties layers picks "
        "matrices "
        "associations max_retries rank seeds alphas neighbors svd_dimensions budgets regions matched",
        10_000: "per_word folds concurrency",
        32_768: "max_new_tokens generated_tokens",
        100_000: "runs shuffles shape permutations choice_permutations alignment_permutations comparison_permutations",
        2_000_000: "window stride sample candidates groups",
    }.items()
    for name in names.split()
}
"""A setting that sizes work may have no larger value, or no more entries, in whichever table it stands."""

Column = Annotated[str, AfterValidator(lambda name: name.strip().lower())]
"""Letter case does not count in the name of a column of a user's file."""


def as_list(value: object) -> object:
    """Lets a setting that takes a list be given one name alone."""
    return [value] if isinstance(value, str) else value


def only_for(work: str) -> Effect:
    return Effect("refused", only=work)


class Section(BaseModel):
    """A section is a table of a study file. A misspelt setting is an error, never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    @field_validator("*")
    @classmethod
    def _check_limit(cls, value: Any, info: ValidationInfo) -> Any:
        amount = len(value) if isinstance(value, list | dict) else max(value) if isinstance(value, tuple) else value
        if isinstance(amount, int) and amount > (limit := LIMITS.get(info.field_name or "", amount)):
            raise ValueError(f"{amount:,} is more than the limit of {limit:,}")
        return value

    def changeable(self) -> Document:
        """Returns the values that results depend on, and data does not."""
        names = {name for name, field in type(self).model_fields.items() if effect_of(field) is RECOMPUTES}
        return self.model_dump(mode="json", include=names)

    def identity(self, prefix: str, *work: str) -> Document:
        """Returns the values that data depends on, by their full names. `work` says what kind of data it is."""
        names = _identifying(type(self), work)
        return {
            f"{prefix}.{name}".lstrip("."): value for name, value in self.model_dump(mode="json", include=names).items()
        }


def effect_of(field: FieldInfo) -> Effect:
    return next((mark for mark in field.metadata if isinstance(mark, Effect)), IDENTITY)


@cache
def _identifying(section: type[Section], work: tuple[str, ...]) -> set[str]:
    return {
        name
        for name, field in section.model_fields.items()
        if (effect := effect_of(field)).change == "refused" and not effect.is_indirect and effect.only in (None, *work)
    }
