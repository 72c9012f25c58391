from itertools import product

from semlake.analysis.report.topics import patching as topic
from semlake.analysis.steps.patches import patch_effects
from support.worlds import LITTLE, NOISE, world


@world(topic.patching, names=["of a, patching the region “verb” in layer 2 recovers"], never=["noun"])
def patching(tables, rng, kind):
    """Any foreign state recovers a little, so under noise only the control stands in the way of a claim."""
    for direction in ("singular", "plural"):
        rows = []
        for group, difference in enumerate(rng.normal(3, 0.5, 5 if kind is LITTLE else 12)):
            row = {"item_group": group, "item": group, "region_order": 0, "reason": None, "is_last_only": False}
            row |= {"unchanged": 0, "of_partner": difference}
            for arm, region, layer in product(("donor", "other"), ("noun", "verb"), (1, 2)):
                is_planted = kind is not NOISE and (arm, region, layer) == ("donor", "verb", 2)
                patched = rng.normal(0.9 if is_planted else 0.2, 0.15) * difference
                rows.append(row | {"arm": arm, "region": region, "layer": layer, "patched": patched})
        for effect in patch_effects(rows):
            tables.add("patch_effects", effect, model="a", intervention="it", measure="qa.yes", direction=direction)
