"""Whether the labels of a similarity matrix fit a study's words or texts."""

from collections.abc import Iterator

from semlake.extract.readers.matrices import MIN_LABELS
from semlake.flows.study.resolved import Study
from semlake.lake.errors import SemlakeError
from semlake.lake.schemas.raw import TEXT_STRATEGIES
from semlake.lake.spelling import own_places


def check_labels(labels: list[str], study: Study, file: object) -> Iterator[str]:
    """Raises if they do not fit, and yields what their user should know."""
    has_text_states = bool({*TEXT_STRATEGIES} & {*study.settings.states.strategies})
    ids = study.items["item"].to_pylist() if study.items and has_text_states else []
    if _are_shifted(labels, ids):
        raise SemlakeError(
            f"{file} numbers its labels from {min(map(int, labels))}, and the texts' ids run from "
            f"{min(map(int, ids))}, so each text would get another's row. Label the matrix with the texts' ids."
        )
    sides = {"words": study.words, "texts": ids}
    n_found = {
        what: sum(place >= 0 for place in own_places(names, labels, any_case=what == "words"))
        for what, names in sides.items()
    }
    if max(n_found.values()) < MIN_LABELS:
        known = [f"{what} such as {names[0]!r}" for what, names in sides.items() if names]
        raise SemlakeError(
            f"{file} has labels such as {labels[0]!r}, and fewer than {MIN_LABELS} of them are the study's words, "
            f"or the ids of texts whose states it takes. The study has {' and '.join(known) or 'neither'}."
        )
    for what, n in n_found.items():
        if MIN_LABELS <= n < len(sides[what]):
            yield f"{file} has {n:,} of the study's {len(sides[what]):,} {what}, and is compared on those alone."


def _are_shifted(labels: list[str], ids: list[str]) -> bool:
    """Says whether one side counts from 0 and the other from 1, as an unlabelled table of pandas does."""
    counted = [{*map(str, range(first, first + len(labels)))} for first in (0, 1)]
    from_zero, from_one = ({*labels} == each for each in counted)
    if not all(each.isdecimal() for each in ids):
        return False
    return (from_zero and "0" not in ids and counted[1] <= {*ids}) or (from_one and {*ids} == counted[0])
