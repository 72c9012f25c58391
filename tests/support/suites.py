"""Small suites in SyntaxGym's format."""

import json


def suite(name, items, formula, region_names=("Start", "Comma", "Verb")):
    """Each item has the texts of its regions by condition."""

    def condition(name, regions):
        numbered = [{"region_number": n, "content": content} for n, content in enumerate(regions, 1)]
        return {"condition_name": name, "regions": numbered}

    return {
        "meta": {"name": name, "metric": "sum"},
        "region_meta": dict(enumerate(region_names, 1)),
        "predictions": [{"type": "formula", "formula": each} for each in (formula, "not read")],
        "items": [
            {"item_number": n, "conditions": [condition(*each) for each in item.items()]}
            for n, item in enumerate(items, 1)
        ],
    }


def save_suite(path, document):
    path.write_text(json.dumps(document, indent=1), encoding="utf-8")
    return path
