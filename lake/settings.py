"""How a setting is declared, with what changing it does to a study that has data.

A setting is part of the data's identity unless its declaration says otherwise, so none can be forgotten.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict
from pydantic.fields import FieldInfo

from semlake.lake.sealed import Document


@dataclass(frozen=True)
class Effect:
    """Goes in a setting's `Annotated` type."""

    change: Literal["refused", "adds", "recomputes", "none"]
    only: str | None = None
    """The one kind of work whose identity it enters."""
    is_indirect: bool = False
    """Whether the identity holds what it leads to, such as a file's digest, in place of its value."""


IDENTITY = Effect("refused")
BY_CONTENT = Effect("refused", is_indirect=True)
ADDS = Effect("adds")
RECOMPUTES = Effect("recomputes")
NO_EFFECT = Effect("none")


Column = Annotated[str, AfterValidator(lambda name: name.strip().lower())]
"""The name of a column of a user's file, in which letter case does not count."""


def only_for(work: str) -> Effect:
    return Effect("refused", only=work)


class Section(BaseModel):
    """A table of a study file. A misspelt setting is an error, never ignored."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)

    def identity(self, prefix: str, *work: str) -> Document:
        """The values that data depends on, by their full names. `work` says what kind of data it is."""
        names = {
            name
            for name, field in type(self).model_fields.items()
            if (effect := effect_of(field)).change == "refused"
            and not effect.is_indirect
            and effect.only in (None, *work)
        }
        return {
            f"{prefix}.{name}".lstrip("."): value for name, value in self.model_dump(mode="json", include=names).items()
        }


def effect_of(field: FieldInfo) -> Effect:
    return next((mark for mark in field.metadata if isinstance(mark, Effect)), IDENTITY)
