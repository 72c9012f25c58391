"""RSA with behaviour weighted and reduced in the other ways that the paper tries."""

from collections.abc import Iterator

from pydantic import PositiveInt

from semlake.analysis.inputs.behavior import Behavior, Behaviors
from semlake.analysis.layers import Layer, States, Subject, remembered
from semlake.analysis.stats.correlation import correlate
from semlake.analysis.stats.counts import svd_cosines
from semlake.analysis.stats.similarity import Similarity, in_memory
from semlake.analysis.step import Step
from semlake.lake.schemas.columns import CONDITION, integer, text
from semlake.lake.schemas.results import AT_LAYER, N_WORDS, REASON, REFERENCE, R, result
from semlake.lake.sealed import Document
from semlake.lake.settings import Section


class Variants(Step):
    reads = ("states", Behaviors)
    tables = {
        "rsa_variants": result(
            "A layer against behaviour under one weighting and SVD size.",
            *AT_LAYER,
            REFERENCE,
            CONDITION,
            text("weighting", "`counts` or `ppmi`."),
            integer("dimensions", "The dimensions that singular value decomposition kept. Null for the whole matrix."),
            R,
            N_WORDS,
            REASON,
        ),
    }

    class Settings(Section):
        svd_dimensions: list[PositiveInt] = [100, 300, 600]
        """The numbers of dimensions to which the counts of responses are reduced, by singular value decomposition, for
        the table `rsa_variants`. Those that are not below the number of words are skipped."""

    settings: Settings

    def prepare(self, states: States) -> None:
        self._variants(states.subject)

    def on_layer(self, layer: Layer) -> None:
        for key, behavior in self._variants(layer.states.subject):
            self.add("rsa_variants", **layer.key, **key, **correlate(layer.cosines, behavior, is_bare=True).bare("r"))

    @remembered
    def _variants(self, subject: Subject) -> list[tuple[Document, Similarity]]:
        return [each for behavior in self.read(Behaviors).of(subject.model) for each in self._variants_of(behavior)]

    def _variants_of(self, behavior: Behavior) -> Iterator[tuple[Document, Similarity]]:
        n, sizes = (
            len(self.work.words),
            sorted({k for k in self.settings.svd_dimensions if k < behavior.ppmi.has.sum()}),
        )
        for weighting, whole in {"counts": behavior.counts, "ppmi": behavior.ppmi}.items():
            key = behavior.as_reference | {"weighting": weighting}
            yield key, whole
            if sizes:
                reduced = svd_cosines(
                    in_memory(behavior.grams[weighting], (n, n))(slice(0, n)), sizes, self.work.shelve
                )
                yield from ((key | {"dimensions": size}, each) for size, each in zip(sizes, reduced, strict=True))
