"""A study's settings for the repaired reading, as the variables that dbt's macros take."""

from dataclasses import dataclass
from typing import NamedTuple

from semlake.flows.study.settings.file import AnalysisFile, primary_language
from semlake.lake.records import Description
from semlake.lake.sealed import Document


class Words(NamedTuple):
    """The rules look for these words of one language, beside the English ones. `|` parts them."""

    conjunctions: str
    """They stand before the last word of a list."""
    sentence_words: str
    """They show that a phrase is part of a sentence."""
    denials: str
    """They show that the words near them are not the answer."""


# These lists are model-written. A word that is also a common part of a name or a phrase is left out.
LANGUAGES = {
    "de": Words(
        "und",
        "ich|wir|du|es|hier|ist|sind|war|kann|kannst|habe|würde|leider|entschuldigung",
        "nicht|kein|keine|weder|leider|entschuldigung",
    ),
    "nl": Words("en", "ik|wij|hier|is|zijn|kan|helaas", "niet|geen|helaas"),
    "fr": Words(
        "et",
        r"je|j['’]\pL+|nous|vous|voici|est|c['’]est|sont|peux|désolée?",
        "pas|ni|aucune?|désolée?",
    ),
    "es": Words("y|e", "yo|aquí|es|son|está|están|puedo|siento", "no|ni|siento"),
    "it": Words("e|ed", "io|ecco|è|sono|posso|dispiace", "non|né|dispiace"),
    "pt": Words("e", "eu|aqui|é|está|estão|posso|desculpe", "não|nem|desculpe"),
    "pl": Words("i|oraz", "ja|oto|jest|są|mogę|przepraszam", "nie|ani|przepraszam"),
    "ru": Words("и", "я|мы|вот|это|могу|извините", "не|ни|извините"),
    "el": Words("και", "εγώ|εδώ|είναι|μπορώ|συγγνώμη", "δεν|ούτε|συγγνώμη"),
    "tr": Words("ve", "ben|işte|değil|üzgünüm|maalesef", "değil|üzgünüm|maalesef"),
}
_WITH_DOTLESS_I = ("tr", "az")


@dataclass(frozen=True)
class Reading:
    language: str = "en"
    keep_case: bool = False
    non_answers: tuple[str, ...] = ()

    @classmethod
    def of(cls, settings: Description | AnalysisFile) -> "Reading":
        return cls(primary_language(settings.language), settings.keep_case, tuple(settings.non_answers))

    @property
    def variables(self) -> Document:
        words = LANGUAGES[self.language]._asdict() if self.language in LANGUAGES else {}
        return {
            # dbt would run any Jinja in a variable and the macros write it into SQL, so text goes as hexadecimal.
            "non_answers": "\n".join(self.non_answers).encode().hex(),
            **{name: "|" + pattern.replace("'", "''") for name, pattern in words.items()},
            "keep_case": self.keep_case,
            "has_dotless_i": self.language in _WITH_DOTLESS_I,
        }
