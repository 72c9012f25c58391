"""The operator study. Each score stands beside the published one from the same kind of split."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from semlake.analysis.report.published.claims import Claim, Outcome, Publication, outcomes, peaks_in
from semlake.analysis.report.rows import Rows, Source, highest, lowest, select, where
from semlake.analysis.report.slots import say
from semlake.analysis.report.topics.probes import DECODED, GAIN, GAINS
from semlake.analysis.report.trust import admitted
from semlake.analysis.report.wording import SIGNIFICANT, layer_set, number

LITTLE = 0.1
"""That no effect is clear does not show that there is none. Every interval must also end within this much F1."""
_PROBES = select(
    "probes",
    f"*, f1 as score, coalesce(p_value, if(is_above_chance, {SIGNIFICANT}, 1)) as p_bound, "
    "(select max(n_layers) from models where (study, model) = (probes.study, probes.model)) as n_blocks",
    "subset is null and features = 'deltas' and rank is null",
)
_ABOVE = replace(DECODED, value="score", p_value="p_bound")
"""The permutation test decides where there is one, and elsewhere the simultaneous limits. Both allow for the layers."""
Decided = tuple[str, bool | None]


def _test(split: str, condition: str, decide: Callable[[Rows], Decided]) -> Callable[[Source], Iterator[Outcome]]:
    """The published probe is the nearest centroid, and the other only stands in for it."""

    def test(source: Source) -> Iterator[Outcome]:
        rows = admitted(source, f"from ({_PROBES}) where split = '{split}' and {condition}")
        rows = where(rows, probe="centroid") or rows
        return outcomes(source, _ABOVE, rows, "model+strategy+label", decide, per="layer+is_masked")

    return test


def _is_decoded(rows: Rows) -> bool | None:
    if where(rows, is_clear=True):
        return True
    return False if all((row["f1_high"] or 1) < row["chance"] + LITTLE for row in rows) else None


def _decodable(rows: Rows) -> Decided:
    best = highest(where(rows, is_clear=True) or rows, "f1")
    test = "" if best["p_value"] is None else ", {p_value}"
    return say("F1 {f1}{f1_interval} at layer {layer}, chance {chance}" + test, best), _is_decoded(rows)


def _mid_depth(rows: Rows) -> Decided:
    first, best, last = lowest(rows, "layer"), highest(rows, "f1"), highest(rows, "layer")
    depth = best["n_blocks"] or last["layer"] or 1
    middle = [row["layer"] for row in rows if 0.25 <= row["layer"] / depth <= 0.75]
    tied = sorted({best["layer"], *(row["layer"] for row in where(rows, is_best=True))})
    ours = (
        f"{number(first['f1'])}, {number(best['f1'])} and {number(last['f1'])} at layers "
        f"{first['layer']}, {best['layer']} and {last['layer']}; the best: {layer_set(tied)}"
    )
    return ours, _is_decoded(rows) and peaks_in(middle, tied, len(rows))


def _masking_of_layer_0(rows: Rows) -> Decided:
    before, after = where(rows, is_masked=False), where(rows, is_masked=True)
    if not (before and after):
        return "cannot be tested: layer 0 was not probed both unmasked and masked", None
    if all(before[0][column] == after[0][column] for column in ("f1", "f1_low", "f1_high")):
        return "cannot be tested: masking does not change this model's probe of layer 0", None
    remains = _is_decoded(after)
    ours = f"F1 {number(before[0]['f1'])} unmasked, and {number(after[0]['f1'])} masked"
    return ours, False if remains else _is_decoded(before) and (None if remains is None else True)


def _adds_little(source: Source) -> Iterator[Outcome]:
    def decide(rows: Rows) -> Decided:
        ours = say("the highest gain is {gain}{gain_interval}, at layer {layer}", highest(rows, "gain"))
        if all(row["gain_high"] is not None and row["gain_high"] < LITTLE for row in rows):
            return ours, True
        return ours, False if where(rows, is_clear=True) else None

    rows = where(admitted(source, GAINS), features="deltas", split="lopo")
    return outcomes(source, GAIN, rows, "model+label", decide)


_ABOVE_CHANCE = "Some layer is above chance, allowing for the number of layers."
PUBLICATION = Publication(
    "Soliman (2025), “Measuring Latent Operator States in Transformer Mid-Layers”",
    "A random split lets a probe learn the wordings themselves, so its scores flatter. The published later run has "
    "10 operators, and so a chance level of 0.10. A signal counts as absent only if every layer's interval ends "
    f"within {LITTLE:.2f} of chance, and otherwise an unclear one is undecided.",
    (
        Claim(
            "The operator can be decoded on a random split",
            "F1 about 0.61 (chance 0.33); 0.32 in the later run",
            _ABOVE_CHANCE,
            _test("stratified", "not is_masked", _decodable),
        ),
        Claim(
            "It can be decoded from held-out paraphrases",
            "0.22 in the later run",
            "The best layer beats permuted labels.",
            _test("lopo", "not is_masked", _decodable),
        ),
        Claim(
            "It generalises over content",
            "Decoded with contents held out",
            _ABOVE_CHANCE,
            _test("loco", "not is_masked", _decodable),
        ),
        Claim(
            "Decoding peaks at mid-depth",
            "0.29, 0.32 and 0.27 at layers 0, 15 and 24 of the later run",
            "On the random split, the best layers reach into the middle half, and are at most half of all.",
            _test("stratified", "not is_masked", _mid_depth),
        ),
        Claim(
            "Masking removes the signal at layer 0",
            "Gone at layer 0",
            "On the random split, layer 0 is above chance when unmasked, and the signal is absent when masked.",
            _test("stratified", "layer = 0", _masking_of_layer_0),
        ),
        Claim(
            "The signal survives masking",
            "Kept after layer 0",
            _ABOVE_CHANCE,
            _test("stratified", "is_masked and layer > 0", _decodable),
        ),
        Claim(
            "Mid-layers add little to the answer's tokens",
            "0.03 over the embeddings, which the author calls a negative result",
            f"With paraphrases held out, every gain's interval ends below {LITTLE:.2f}. Else a clear gain refutes it.",
            _adds_little,
        ),
    ),
)
