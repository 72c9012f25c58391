"""A paradigm is one class: its settings, trials, prompts, judging rule and identity. Nothing else asks which it is."""

from semlake.flows.study.paradigms.association import FreeAssociation
from semlake.flows.study.paradigms.base import Paradigm
from semlake.flows.study.paradigms.choice import ForcedChoice, ScoredChoice

READY_MADE: dict[str, type[Paradigm]] = {
    "forced_choice": ForcedChoice,
    "free_association": FreeAssociation,
    "scored_choice": ScoredChoice,
}
