"""Chat templates: where one puts the user's message, the model's thoughts and the model's answer."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from jinja2 import TemplateError

from semlake.lake.errors import SemlakeError

# Private-use characters, which stand in for a message and an answer while a template is examined.
MESSAGE, ANSWER = "\ue000", "\ue001"
# Some chat templates print today's date. This one keeps a prompt's ids the same on any day.
TEMPLATE_DATE = datetime(2025, 1, 1)
# transformers passes no functions into a template, so its clock is shadowed by a macro.
_FIELDS = "".join(f' | replace("%{code}", "{TEMPLATE_DATE:%{code}}")' for code in "aAbBdHIjmMpSyY")
_FIXED_CLOCK = '{% macro strftime_now(format) %}{{ format | replace("%-d", "1")' + _FIELDS + ' }}{% endmacro %}{{ "" }}'


class ThoughtMarks(NamedTuple):
    opening: str
    closing: str
    before_answer: str = ""

    def are_open_in(self, prompt: str) -> bool:
        return prompt.rstrip().endswith(self.opening.strip())

    def after(self, thought: str) -> str:
        """Returns what stands between this thought and the answer."""
        needs_line_break = self.before_answer.isspace() and not thought.endswith("\n")
        return "\n" * needs_line_break + self.closing + self.before_answer


THOUGHT_MARKS = (
    *(ThoughtMarks(f"<{name}>\n", f"</{name}>", "\n\n") for name in ("think", "thinking", "thought", "reasoning")),
    ThoughtMarks("<seed:think>", "</seed:think>"),
    ThoughtMarks("[THINK]", "[/THINK]"),  # Mistral
    ThoughtMarks("<|channel>thought\n", "<channel|>"),  # Gemma 4
    ThoughtMarks("<|channel|>analysis<|message|>", "<|end|>", "<|start|>assistant<|channel|>final<|message|>"),
)


def thought_marks(tokenizer: Any) -> ThoughtMarks | None:
    """Returns the marks that the model's template has for thoughts. Some templates name only their end."""
    template = tokenizer.get_chat_template()
    for marks in THOUGHT_MARKS:
        if marks.opening.strip() in template or (marks.closing + marks.before_answer).strip() in template:
            return marks
    return None


def render_chat(tokenizer: Any, prompts: Sequence[str], system_prompt: str | None, thinks: bool = False) -> list[str]:
    """Returns each prompt as a user's turn, up to where the model's answer begins, or with `thinks` its thoughts."""
    ending = added_ending(tokenizer, system_prompt, thinks)
    return [text + ending for text in _render(tokenizer, prompts, system_prompt, thinks)]


def added_ending(tokenizer: Any, system_prompt: str | None, thinks: bool = False) -> str:
    """Returns what must follow the template's own prompt, since many templates ignore the switch for thinking."""
    [prompt], marks = _render(tokenizer, [MESSAGE], system_prompt, thinks), thought_marks(tokenizer)
    if marks is None:
        return ""
    if marks.are_open_in(prompt):
        return "" if thinks else marks.after("")
    if thinks:
        return marks.opening
    # gpt-oss thinks unless the channel for answers is opened, as its template does in past turns.
    before_answer = _before_past_answer(tokenizer, system_prompt)
    return before_answer if before_answer.strip() and marks.before_answer.endswith(before_answer) else ""


def space_before_answer(tokenizer: Any, system_prompt: str | None) -> str:
    """Returns the space that some templates write between a label such as `Assistant:` and the answer."""
    [prompt] = _render(tokenizer, [MESSAGE], system_prompt, False)
    has_space = prompt.endswith(" ") or _before_past_answer(tokenizer, system_prompt) == " "
    return " " * (has_space and not added_ending(tokenizer, system_prompt))


def check_chat_template(label: str, tokenizer: Any, system_prompt: str | None, thinks: bool, way_out: str) -> None:
    if not tokenizer.chat_template:
        raise SemlakeError(f"{label} has no chat template. {way_out}")
    try:
        [prompt] = _render(tokenizer, [MESSAGE], system_prompt and ANSWER, thinks)
    except TemplateError as error:
        raise SemlakeError(f"The chat template of {label} refuses the prompt: {error}") from None
    if MESSAGE not in prompt:
        raise SemlakeError(f"The chat template of {label} leaves out the user's message. {way_out}")
    if system_prompt and ANSWER not in prompt:
        raise SemlakeError(
            f"The chat template of {label} has no place for a system_prompt. Put its text into the prompt itself."
        )
    if thinks and not thought_marks(tokenizer):
        raise SemlakeError(f"The chat template of {label} has no marks for thoughts, so take `thinking` out.")


def _before_past_answer(tokenizer: Any, system_prompt: str | None) -> str:
    with suppress(TemplateError):
        [prompt] = _render(tokenizer, [MESSAGE], system_prompt, False)
        before = _render(tokenizer, [MESSAGE], system_prompt, False, ANSWER)[0].partition(ANSWER)[0]
        return before.removeprefix(prompt) if before.startswith(prompt) else ""
    return ""


def _render(
    tokenizer: Any, prompts: Sequence[str], system_prompt: str | None, thinks: bool, answer: str | None = None
) -> list[str]:
    system = [{"role": "system", "content": system_prompt}] if system_prompt else []
    answered = [{"role": "assistant", "content": answer}] if answer else []
    return tokenizer.apply_chat_template(
        [[*system, {"role": "user", "content": prompt}, *answered] for prompt in prompts],
        tokenize=False,
        add_generation_prompt=not answer,
        enable_thinking=thinks,
        chat_template=_FIXED_CLOCK + tokenizer.get_chat_template(),
    )
