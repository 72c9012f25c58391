"""How evenly each layer spreads its variance over its dimensions."""

from semlake.analysis.stats.spread import LEAST_AGREEMENT, MOST_ITEMS
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import flag, integer, number
from semlake.lake.schemas.results import AT_LAYER, IS_MASKED, REASON, result


class LayerSpread(Step):
    reads = ("states",)
    tables = {
        "layer_spread": result(
            "A layer, with how far a few dimensions decide its cosines. The states are taken as they are stored.",
            *AT_LAYER,
            IS_MASKED,
            number("top_share", "The share of the variance that lies in the three dimensions which have most."),
            number("standardized_r", "The correlation of its centred cosines with those of its z-scored dimensions."),
            flag(
                "is_dominated",
                f"Whether `standardized_r` is below {LEAST_AGREEMENT}, and `standardize` is off. The layer's cosines "
                "then enter no finding, no mean over layers and no consensus.",
            ),
            flag("is_standardized", "Whether the study sets `standardize`."),
            integer("n_items", f"The words or texts used. Of more than {MOST_ITEMS}, they are a fixed random sample."),
            REASON,
        )
    }

    def end(self) -> None:
        """By now the other steps have read most layers, and each was measured then."""
        for states in (each for each in self.read("states") if self.covers(each.model)):
            for layer in states.layers:
                found = states.spread(layer)._asdict() | {"is_standardized": self.work.facts.standardize}
                self.add("layer_spread", **states.key, layer=layer, **found, is_dominated=states.is_dominated(layer))
