"""The user's own columns of a study's texts."""

import pyarrow as pa
import pyarrow.compute as pc

SUITE, SUITE_ITEM, CONDITION_NAME = "suite", "suite_item", "condition_name"
FORMULA, REGION_NAMES = "formula", "region_names"
"""A suite of SyntaxGym gives its texts these labels. The last has each region's name by its number, as JSON."""


def item_columns(items: pa.Table) -> dict[str, pa.ChunkedArray]:
    """Returns `item`, `text`, `instruction` and each label. A label wins over ours, whatever its name."""
    own = {name: items[name] for name in ("item", "text", "instruction")}
    return own | {name: pc.map_lookup(items["labels"], name, "first") for name in dict(items["labels"][0].as_py())}


def slot_values(items: pa.Table, item: str) -> dict[str, str]:
    """Returns what one text gives the slots of a prompt."""
    own = item_columns(items.filter(pc.field("item") == item))
    return {name: (values[0].as_py() or "").strip() for name, values in own.items()}
