"""All that a layer is compared with: its model's behaviour, the outside references and the consensus."""

from semlake.analysis.inputs.behavior import Behaviors
from semlake.analysis.inputs.consensus import Consensus
from semlake.analysis.inputs.references import Outside
from semlake.analysis.layers import States
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.step import Input


class References(Input):
    reads = (Behaviors, Outside, Consensus)

    def start(self) -> None:
        self._behaviors, self._outside, self._consensus = self.read(Behaviors), self.read(Outside), self.read(Consensus)

    def of(self, states: States) -> dict[tuple[str, str | None], Similarity]:
        """By name and condition."""
        shared = self._outside.by_name | {"consensus": self._consensus.of(states.model, states.strategy)}
        own: dict[tuple[str, str | None], Similarity] = {
            series[1:]: each for series, each in self._behaviors.of(states.model).items()
        }
        return own | {(name, None): each for name, each in shared.items() if each}
