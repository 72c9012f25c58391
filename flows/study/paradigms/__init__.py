"""A paradigm is a kind of items, a kind of answer and a way to read it. Its class holds the settings that pick them."""

from semlake.flows.study.paradigms.association import FreeAssociation
from semlake.flows.study.paradigms.base import Paradigm
from semlake.flows.study.paradigms.choice import ForcedChoice, ScoredChoice

READY_MADE: dict[str, type[Paradigm]] = {
    "forced_choice": ForcedChoice,
    "free_association": FreeAssociation,
    "scored_choice": ScoredChoice,
}
