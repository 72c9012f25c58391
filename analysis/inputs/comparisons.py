"""All that a layer is compared with: its model's behaviour, the outside references and the consensus."""

from semlake.analysis.inputs.behavior import Behaviors
from semlake.analysis.inputs.consensus import Consensus
from semlake.analysis.inputs.given import GivenMatrices
from semlake.analysis.inputs.references import Outside
from semlake.analysis.layers import States
from semlake.analysis.stats.similarity import Similarity
from semlake.analysis.step import Input
from semlake.lake.sealed import Document


class References(Input):
    reads = (Behaviors, Outside, Consensus, GivenMatrices)

    def of(self, states: States) -> list[tuple[Document, Similarity]]:
        """Each comes with the columns that name it. Texts have only the matrices that the study file gives."""
        if not states.is_of_words:
            return self.read(GivenMatrices).keyed(states)
        shared = self.read(Outside).by_name | {"consensus": self.read(Consensus).of(states.model, states.strategy)}
        own = [(each.as_reference, each.ppmi) for each in self.read(Behaviors).of(states.model)]
        return own + [({"reference": name, "condition": None}, each) for name, each in shared.items() if each]
