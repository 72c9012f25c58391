"""Labelled texts from a factorial design."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from semlake.lake.schemas.raw import ITEMS


def cross(instructions: Mapping[str, Sequence[str]], contents: Mapping[str, str]) -> pa.Table:
    """Returns every paraphrase of every operator, after every content."""
    rows = [
        {
            "item": f"{operator}/{number}/{content}",
            "text": text,
            "instruction": instruction,
            "labels": {"operator": operator, "paraphrase": str(number), "content": content},
        }
        for operator, paraphrases in instructions.items()
        for number, instruction in enumerate(paraphrases, start=1)
        for content, text in contents.items()
    ]
    return pa.Table.from_pylist(rows, ITEMS)
