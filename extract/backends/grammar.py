"""A `Choice` as a grammar, in the notation that llama.cpp and vLLM both read."""

import json
from itertools import combinations
from math import comb

from semlake.extract.backends.protocol import Answer, Choice
from semlake.lake.errors import SemlakeError

SEPARATOR = ", "
MAX_RULES = 5_000


def choice_grammar(choice: Choice) -> str:
    """A grammar cannot remember, so each set of options already picked has a rule of its own."""
    options = list(dict.fromkeys(choice.options))
    picks = _picks(choice)
    if sum(comb(len(options), size) for size in range(picks)) > MAX_RULES:
        raise SemlakeError(
            f"{picks} picks from {len(options)} candidates make too large a grammar. "
            "Ask for fewer, or use the transformers back end."
        )

    def pick(index: int, used: tuple[int, ...]) -> str:
        if len(used) + 1 == picks:
            return _literal(options[index])
        return f"{_literal(options[index] + SEPARATOR)} {_rule_name((*used, index))}"

    indices = range(len(options))
    lead = f"{_literal(choice.lead)} " if choice.lead else ""
    rules = [f"root ::= {lead}{_rule_name(())}"]
    for size in range(picks):
        for used in combinations(indices, size):
            alternatives = " | ".join(pick(index, used) for index in indices if index not in used)
            rules.append(f"{_rule_name(used)} ::= {alternatives}")
    return "\n".join(rules) + "\n"


def obeys(answer: Answer, choice: Choice) -> bool:
    """Says whether the answer is one that `choice` allows or, at the token limit, the beginning of one."""
    is_cut = answer.finish_reason == "length"
    # Chat servers may trim the front, and the limit may fall inside a character.
    text = answer.text.lstrip().rstrip("\ufffd" if is_cut else "")

    def completes(said: str, unused: frozenset[str], picks: int) -> bool:
        if is_cut and said.startswith(text):
            return True
        if picks == 0 or not text.startswith(said):
            return text == said
        separator = SEPARATOR if picks > 1 else ""
        return any(completes(said + word + separator, unused - {word}, picks - 1) for word in unused)

    return completes(choice.lead.lstrip(), frozenset(choice.options), _picks(choice))


def _picks(choice: Choice) -> int:
    """A group with too few options is picked whole."""
    return min(choice.picks, len(set(choice.options)))


def _rule_name(used: tuple[int, ...]) -> str:
    return "-".join(["pick", *map(str, sorted(used))])


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
