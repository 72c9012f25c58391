"""Whether a study can be analysed: with its settings, and in this machine's memory."""

import bisect
from dataclasses import replace

from semlake.analysis.facts import MIN_WORDS, Facts
from semlake.analysis.steps import everything_read
from semlake.lake.errors import SemlakeError
from semlake.lake.memory import machine_memory

BASE_BYTES = 1.3e9
"""Python, its libraries and DuckDB take this much."""
MOST_SPARE_MATRICES = 2


def check_settings(facts: Facts) -> None:
    if 0 < len(facts.words) < MIN_WORDS:
        raise SemlakeError(
            f"The study has too few words: {len(facts.words)}, and the analysis needs at least {MIN_WORDS}."
        )
    for reader in everything_read():
        reader.check(reader.own_settings(facts.settings), facts)


def least_memory(facts: Facts) -> float:
    """The steps take turns, so the largest counts."""
    return BASE_BYTES + max(
        reader.peak_bytes(reader.own_settings(facts.settings), facts) for reader in everything_read()
    )


def spare_matrices(facts: Facts) -> int:
    """Returns how many more word-by-word matrices the analysis may hold, to save time."""
    room = machine_memory() / 2 - least_memory(facts)
    return int(max(0, min(MOST_SPARE_MATRICES, room // max(1, facts.matrix_bytes))))


def peak_memory(facts: Facts) -> float:
    return least_memory(facts) + spare_matrices(facts) * facts.matrix_bytes


def memory_shortage(facts: Facts) -> str | None:
    """Returns what to tell the user, if the analysis cannot fit."""
    needed, room = least_memory(facts), float(machine_memory())
    if needed <= room:
        return None
    said = f"The analysis needs about {needed / 1e9:.1f} GB of memory, and this machine allows {room / 1e9:.1f} GB."
    sizes = range(100, facts.n_words, 100)
    if n_fitting := bisect.bisect(sizes, room, key=lambda size: least_memory(replace(facts, n_words=size))):
        return (
            f"{said} With max_words = {sizes[n_fitting - 1]} under [analysis], it takes a sample of the words and fits."
        )
    return (
        f"{said} Use fewer trials or texts, or run `semlake collect` and `semlake extract` here and the rest elsewhere."
    )


def check_memory(facts: Facts) -> None:
    if shortage := memory_shortage(facts):
        raise SemlakeError(shortage)
