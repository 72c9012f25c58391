"""The operator study. Each score stands beside the published one from the same kind of split."""

from collections.abc import Callable, Iterator

from semlake.analysis.report.published.claims import Claim, Outcome, Publication, by_setting, peaks_in
from semlake.analysis.report.rows import Row, Rows, Source, highest, lowest, select, where
from semlake.analysis.report.slots import say
from semlake.analysis.report.topics.probes import GAINS
from semlake.analysis.report.trust import admitted
from semlake.analysis.report.wording import is_significant, layer_set, number

_PROBES = select("probes", where="subset is null and features = 'deltas' and rank is null and f1 is not null")


def _curves(source: Source, split: str) -> Iterator[tuple[str, list[Row], list[Row]]]:
    """Yields the unmasked and masked curves of the published probe, the nearest centroid, or else of the other."""
    rows = where(admitted(source, _PROBES), split=split)
    for setting, same in by_setting(where(rows, probe="centroid") or rows, "model+strategy+label"):
        if plain := where(same, is_masked=False):
            yield setting, plain, where(same, is_masked=True)


def _is_decoded(rows: Rows) -> bool:
    """The permutation test decides on the split that has one, and the simultaneous limits on the others."""
    return any(row["is_above_chance"] if row["p_value"] is None else is_significant(row) for row in rows)


def _score(rows: Rows) -> str:
    best = highest(rows, "f1")
    test = "" if best["p_value"] is None else ", {p_value}"
    return say("F1 {f1}{f1_interval} at layer {layer}, chance {chance}" + test, best)


def _decodable(split: str) -> Callable[[Source], Iterator[Outcome]]:
    return lambda source: (
        Outcome(_score(plain), _is_decoded(plain), each) for each, plain, _ in _curves(source, split)
    )


def _mid_depth(source: Source) -> Iterator[Outcome]:
    blocks = {r["model"]: r["n_layers"] for r in source.rows("select * from models where study = $study")}
    for setting, plain, _ in _curves(source, "stratified"):
        first, best, last = lowest(plain, "layer"), highest(plain, "f1"), highest(plain, "layer")
        depth = blocks.get(best["model"]) or last["layer"] or 1
        middle = [row["layer"] for row in plain if 0.25 <= row["layer"] / depth <= 0.75]
        tied = sorted({best["layer"], *(row["layer"] for row in where(plain, is_best=True))})
        ours = (
            f"{number(first['f1'])}, {number(best['f1'])} and {number(last['f1'])} at layers "
            f"{first['layer']}, {best['layer']} and {last['layer']}; the best: {layer_set(tied)}"
        )
        yield Outcome(ours, _is_decoded(plain) and peaks_in(middle, tied, len(plain)), setting)


def _masking_of_layer_0(source: Source) -> Iterator[Outcome]:
    at_0 = where(admitted(source, _PROBES), layer=0)
    for setting, plain, masked in _curves(source, "stratified"):
        if (before := where(plain, layer=0)) and (after := where(masked, layer=0)):
            own = where(at_0, model=before[0]["model"])
            if [row["f1"] for row in where(own, is_masked=True)] == [row["f1"] for row in where(own, is_masked=False)]:
                why = "masking does not change this model's layer 0, which holds only the answer's own tokens"
                yield Outcome(f"cannot be tested: {why}", None, setting)
            else:
                ours = f"F1 {number(before[0]['f1'])} unmasked, and {number(after[0]['f1'])} masked"
                yield Outcome(ours, _is_decoded(before) and not _is_decoded(after), setting)


def _survives_masking(source: Source) -> Iterator[Outcome]:
    for setting, _, masked in _curves(source, "stratified"):
        if later := [row for row in masked if row["layer"] > 0]:
            yield Outcome(_score(later), _is_decoded(later), setting)


def _adds_little(source: Source) -> Iterator[Outcome]:
    for setting, same in by_setting(where(admitted(source, GAINS), features="deltas", split="lopo"), "model+label"):
        ours = say("at most {gain}{gain_interval} over the answer's tokens, at layer {layer}", highest(same, "gain"))
        yield Outcome(ours, not where(same, adds=True), setting)


_ABOVE_CHANCE = "Some layer is above chance, allowing for the number of layers."
PUBLICATION = Publication(
    "Soliman (2025), “Measuring Latent Operator States in Transformer Mid-Layers”",
    "A random split lets a probe learn the wordings themselves, so its scores flatter. The published later run has "
    "10 operators, and so a chance level of 0.10.",
    (
        Claim(
            "The operator can be decoded on a random split",
            "F1 about 0.61 (chance 0.33); 0.32 in the later run",
            _ABOVE_CHANCE,
            _decodable("stratified"),
        ),
        Claim(
            "It can be decoded from held-out paraphrases",
            "0.22 in the later run",
            "The best layer beats permuted labels.",
            _decodable("lopo"),
        ),
        Claim("It generalises over content", "Decoded with contents held out", _ABOVE_CHANCE, _decodable("loco")),
        Claim(
            "Decoding peaks at mid-depth",
            "0.29, 0.32 and 0.27 at layers 0, 15 and 24 of the later run",
            "On the random split, the best layers reach into the middle half, and are at most half of all.",
            _mid_depth,
        ),
        Claim(
            "Masking removes the signal at layer 0",
            "Gone at layer 0",
            "On the random split, layer 0 is above chance only when unmasked.",
            _masking_of_layer_0,
        ),
        Claim("The signal survives masking", "Kept after layer 0", _ABOVE_CHANCE, _survives_masking),
        Claim(
            "Mid-layers add little to the answer's tokens",
            "0.03 over the embeddings, which the author calls a negative result",
            "With paraphrases held out, no layer clearly adds to the bag of tokens.",
            _adds_little,
        ),
    ),
)
