"""A test suite of SyntaxGym is a JSON file of items. Each has a sentence in every condition, cut into regions."""

import json
from collections.abc import Iterator
from typing import Any

from semlake.extract.readers import limits
from semlake.extract.readers.files import InputFile, read_blocks
from semlake.extract.readers.records import as_text, is_json_lines, read_document
from semlake.extract.stimuli.templates import join_parts
from semlake.lake.errors import SemlakeError
from semlake.lake.items import CONDITION_NAME, FORMULA, REGION_NAMES, SUITE, SUITE_ITEM

Node = dict[str, Any]
_KINDS: dict[type, str] = {str: "a text or a number", list: "a list", dict: "an object"}


def find_suite(file: InputFile) -> Node | None:
    """Returns the file's document if it is a suite, and None if it may be a table."""
    if file.suffix != ".json" or is_json_lines(file):
        return None
    text = b"".join(read_blocks(file))
    if not any(key in text for key in (b'"region_meta"', b'"region_number"')):
        return None
    document = read_document(file)
    return document if isinstance(document, dict) and "items" in document else None


def suite_items(file: InputFile, suite: Node) -> list[Node]:
    """Returns a row of `ITEMS` for each condition of each item."""
    meta = _field(suite, "meta", dict, str(file), {})
    if as_text(metric := meta.get("metric")).strip().lower() not in ("sum", ""):
        raise SemlakeError(f"{file} has the metric {metric!r}, and a region's surprisal is always its tokens' `sum`.")
    name = _field(meta, "name", str, str(file), "").strip() or file.stem
    names = {key: str(value).strip() for key, value in _field(suite, "region_meta", dict, str(file), {}).items()}
    as_json = json.dumps(names, ensure_ascii=False, sort_keys=True)
    of_suite = {FORMULA: _first_formula(file, suite), REGION_NAMES: as_json}
    found: dict[str, Node] = {}
    for number, item, place in _named(suite, "items", "item_number", str(file)):
        for condition, sentence, where in _named(item, "conditions", "condition_name", place):
            regions = {
                _region_number(region, at): _field(part, "content", str, at).strip()
                for region, part, at in _named(sentence, "regions", "region_number", where)
            }
            text, spans = join_parts((str(key), regions[key]) for key in sorted(regions))
            labels = {SUITE: name, "item_number": number, SUITE_ITEM: f"{name}/{number}", CONDITION_NAME: condition}
            key = f"{name}/{number}/{condition}"
            found[key] = {"item": key, "text": text, "labels": labels | of_suite, "regions": spans}
            limits.check_limit(len(found), limits.MAX_TEXTS, "texts", file)
    return list(found.values())


def _first_formula(file: InputFile, suite: Node) -> str | None:
    first = next(iter(_field(suite, "predictions", list, str(file), [])), None)
    formula = first.get("formula") if isinstance(first, dict) else first
    return formula if isinstance(formula, str) else None


def _region_number(written: str, place: str) -> int:
    if not written.isdecimal() or len(written) > 6 or str(int(written)) != written:
        raise SemlakeError(f"{place} is not a whole number. Number the regions 1, 2, 3 and so on.")
    return int(written)


def _named(node: Node, key: str, name_key: str, place: str) -> Iterator[tuple[str, Node, str]]:
    """Yields each entry of a list after its name, which no other may have, and then its place for messages."""
    if not (entries := _field(node, key, list, place)):
        raise SemlakeError(f"{place} has no `{key}`.")
    seen = set()
    for number, entry in enumerate(entries, start=1):
        name = _field(entry, name_key, str, f"{place}, entry {number} of `{key}`").strip()
        name = name.removesuffix(".0") if name_key.endswith("number") else name  # as pandas writes whole numbers
        if not name or name in seen:
            raise SemlakeError(f"{place}, entry {number} of `{key}` needs its own `{name_key}`, and has {name!r}.")
        seen.add(name)
        yield name, entry, f"{place}, {key.removesuffix('s')} {name}"


def _field(node: Any, key: str, kind: type, place: str, default: Any = None) -> Any:
    """Numbers have been read as text."""
    value = node.get(key) if isinstance(node, dict) else None
    if not isinstance(value := default if value is None else value, kind):
        raise SemlakeError(f"{place} needs `{key}`, as {_KINDS[kind]}, to be read as a suite of SyntaxGym.")
    return value
