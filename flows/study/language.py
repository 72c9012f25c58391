"""What a study in another language than English should know before it runs."""

from collections.abc import Iterator

from semlake.extract.stimuli import prompts
from semlake.flows.study.settings.file import StudyFile, primary_language

_TASKS = {"task_fc": "forced_choice", "task_fa": "free_association"}


def english_prompt_warnings(settings: StudyFile) -> list[str]:
    if primary_language(settings.language) == "en" or not (names := list(dict.fromkeys(_left_english(settings)))):
        return []
    return [
        f"The study's language is {settings.language!r}, but it uses built-in prompts, which are in English. "
        f"To ask in the study's language, set {', '.join(names)}."
    ]


def _left_english(settings: StudyFile) -> Iterator[str]:
    """Yields the settings whose built-in text a model would see."""
    for name, paradigm in settings.paradigms.items():
        if paradigm.prompt is None:
            yield f"{name}.prompt"
    choice = settings.forced_choice
    if choice and choice.constrain != "always" and choice.greedy_retries + choice.sampled_retries:
        used = {choice.templates(condition)["corrective_prompt"] for condition in choice.wordings}
        if used & set(prompts.CORRECTIVE.values()):
            yield "forced_choice.corrective_prompt"
    for strategy in settings.states.strategies:
        if strategy == "meaning" and "meaning_frame" not in settings.states.model_fields_set:
            yield "states.meaning_frame"
        if strategy in _TASKS and _TASKS[strategy] not in settings.paradigms:
            yield f"{_TASKS[strategy]}.prompt"
        if strategy == "generated" and settings.texts and "placeholder" not in settings.texts.model_fields_set:
            yield "texts.placeholder"
