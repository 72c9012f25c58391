"""Each page is a function that runs its queries, and a template of the same name."""

from collections.abc import Callable

from semlake.viewer.page import Page
from semlake.viewer.pages import studies, texts, trials, words

PAGES: dict[str, Callable[[Page], None]] = {
    "": studies.studies,
    "compliance": trials.compliance,
    "trials": trials.trials,
    "trial": trials.trial,
    "words": words.words,
    "layer": words.layer,
    "texts": texts.texts,
    "text": texts.text,
}
