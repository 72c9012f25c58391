"""Constrained decoding: only the options that are still unused can be spelled."""

from dataclasses import dataclass

from semlake.extract.backends.local.vocabulary import TokenVocabulary
from semlake.extract.backends.protocol import Choice

Branch = tuple[tuple[str, ...], tuple[int, ...]]
"""The options picked, the one being spelled last, and that one's remaining tokens."""


@dataclass(frozen=True)
class Spelling:
    """A spelling holds every way in which an answer can go on."""

    choice: Choice
    vocabulary: TokenVocabulary
    branches: list[Branch]
    may_end: bool = False

    @classmethod
    def start(cls, choice: Choice, vocabulary: TokenVocabulary) -> "Spelling":
        branches: list[Branch] = [((option,), vocabulary.spell(choice.lead + option)) for option in choice.options]
        return cls(choice, vocabulary, branches)

    @property
    def next_tokens(self) -> set[int]:
        return {tokens[0] for _, tokens in self.branches}

    def after(self, token: int) -> "Spelling":
        """With `car` and `carpet` on offer, both stay open after `car`."""
        branches: list[Branch] = []
        may_end = False
        for picked, tokens in self.branches:
            if tokens[0] != token:
                continue
            if len(tokens) > 1:
                branches.append((picked, tokens[1:]))
            elif len(picked) < min(self.choice.picks, len(self.choice.options)):
                unused = (option for option in self.choice.options if option not in picked)
                branches += [((*picked, option), self.vocabulary.spell(f", {option}")) for option in unused]
            else:
                may_end = True
        return Spelling(self.choice, self.vocabulary, branches, may_end)
