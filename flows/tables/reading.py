"""A study's settings for the repaired reading, as the variables that dbt's macros take."""

from dataclasses import asdict, dataclass

from semlake.flows.study.settings.file import AnalysisFile, primary_language
from semlake.lake.records import Description
from semlake.lake.sealed import Document


@dataclass(frozen=True)
class Reading:
    language: str = "en"
    keep_case: bool = False
    non_answers: tuple[str, ...] = ()
    skip_repairs: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Description | AnalysisFile) -> "Reading":
        skipped = tuple(sorted(set(settings.skip_repairs)))
        return cls(primary_language(settings.language), settings.keep_case, tuple(settings.non_answers), skipped)

    @property
    def variables(self) -> Document:
        # dbt would run any Jinja in a variable and the macros write it into SQL, so text goes as hexadecimal.
        return asdict(self) | {"non_answers": "\n".join(self.non_answers).encode().hex()}
