"""Times the analysis, the build and a query on made-up data at the paper's size.

    python benchmarks/lake.py [layer] [build] [analyze] [query] [--json] [--words N] [--width D] [--layers N]

All four take about ten minutes, and 10 GB in a temporary folder.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from made_up import STUDY, MadeUp

from semlake.analysis.stats.correlation import correlate
from semlake.analysis.stats.geometry import Geometry
from semlake.analysis.stats.neighbors import overlaps
from semlake.analysis.stats.regression import HeldOutRidge
from semlake.api import Lake
from semlake.lake.manifest import Part, publish, read_manifest
from semlake.lake.store import Store

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import plain

KS = [5, 10, 20, 50, 100, 200]
FEATURE_SETS = [[0, 1], [0, 1, 2], [0, 1, 2, 3], [0, 1, 2, 4], [0, 1, 2, 3, 4]]
Figures = dict[str, Any]


def seconds(function: Callable[[], object], repeats: int = 1) -> float:
    """Returns the median of `repeats`."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def gram_seconds(n_words: int, width: int) -> float:
    states = np.random.default_rng(0).standard_normal((n_words, width), np.float32)
    return seconds(lambda: states @ states.T, 5)


def command(lake: Path, *arguments: str, environment: dict[str, str] | None = None) -> Figures:
    """Returns its time from start to exit, and the peak memory of it and its children together."""
    start, peak = time.perf_counter(), 0
    line = [sys.executable, "-m", "semlake", *arguments, "--lake", lake]
    process = psutil.Popen(line, stdout=subprocess.DEVNULL, env=environment)
    while process.poll() is None:
        try:
            peak = max(peak, sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))
        except psutil.NoSuchProcess:
            continue
        time.sleep(0.05)
    if process.returncode:
        sys.exit(f"semlake {arguments[0]} failed")
    return {"seconds": time.perf_counter() - start, "peak_gb": peak / 1e9}


def layer(n_words: int, width: int) -> Figures:
    """Times RSA against five references, every NN@k and both ridges. Each side prepares its references first."""
    rng = np.random.default_rng(0)
    latent = rng.standard_normal((n_words, 48), np.float32)

    def view(size: int) -> np.ndarray:
        return (
            latent @ rng.standard_normal((48, size), np.float32)
            + 8 * rng.standard_normal((n_words, size), np.float32)
            + 3
        )

    states, vectors, is_test = view(width), [view(300) for _ in range(5)], np.arange(n_words) % 5 == 0
    masks = [np.arange(n_words) >= 10, *[np.ones(n_words, bool)] * 4]  # one reference lacks ten words
    references = [Geometry(each, has).uncentered() for each, has in zip(vectors, masks, strict=True)]
    ridge = HeldOutRidge(masks[0], is_test)
    columns = [ridge.pairs(reference) for reference in references]

    def ours() -> list[Any]:
        geometry = Geometry(states)
        cosines = geometry.centered()
        found: list[Any] = [correlate(cosines, reference).value for reference in references]
        found += [overlap for reference in references for overlap in overlaps(cosines, reference, KS).values()]
        for target in (geometry.centered_on(~is_test, upper=True), geometry.uncentered(upper=True)):
            pairs = ridge.pairs(target)
            found += [ridge.fit(pairs, [columns[index] for index in chosen]).r2 for chosen in FEATURE_SETS]
        return found

    found = ours()
    figures = {"gram_seconds": gram_seconds(n_words, width), "seconds": seconds(ours, 5)}
    matrices = [plain.cosines(each) for each in vectors]
    matrices[0][:10] = matrices[0][:, :10] = np.nan
    rankings, expected = [plain.ranking(matrix) for matrix in matrices], []

    def theirs() -> None:
        cosines = plain.cosines(states - states.mean(axis=0, dtype=np.float64))
        expected.extend(plain.rsa(cosines, matrix) for matrix in matrices)
        whole = plain.ranking(cosines)
        for matrix, ranking in zip(matrices, rankings, strict=True):
            own = plain.ranking(cosines + 0 * matrix) if len(ranking) < n_words else whole
            expected.extend(plain.overlap(own, ranking, k) for k in KS)
        for center in (states[~is_test].mean(axis=0, dtype=np.float64), 0):
            target = plain.cosines(states - center)
            # On the paper's 100,000 training pairs: scikit-learn would take an hour over all 8 million.
            expected.extend(
                plain.ridge(target, [matrices[i] for i in chosen], is_test, 100_000) for chosen in FEATURE_SETS
            )

    figures["plain_seconds"] = seconds(theirs)
    return figures | {
        "gram_products": figures["seconds"] / figures["gram_seconds"],
        "speedup": figures["plain_seconds"] / figures["seconds"],
        "largest_difference": float(np.abs(np.subtract(found, expected)).max()),
    }


def copy_trials(store: Store, models: list[str]) -> None:
    """Puts more models in `trials`, without a build of each: the first one's rows under other labels and ids."""
    with store.scratch() as scratch:
        parts = []
        for model in models:
            columns = f"* replace ('{model}' as model, md5('{model}' || trial_id)[:16] as trial_id)"
            rows = Lake(store.root).sql(f"select {columns} from trials where model = 'model1'")
            rows.to_parquet(str(scratch / model), compression="zstd")
            parts.append(Part(("trials", STUDY, model), "copy", {"trials": scratch / model}))
        publish(store, parts)


def lake_figures(parts: list[str], folder: Path, n_words: int, width: int, n_layers: int) -> dict[str, Figures]:
    results, lake = {}, folder / "lake"
    made = MadeUp(Store(lake), n_words)
    made.add_model("model1")
    first, files = command(lake, "build"), read_manifest(made.store)["tables"]["responses"]
    made.add_model("model2")
    second = command(lake, "build")
    if "build" in parts:
        MadeUp(Store(folder / "tenth"), n_words).add_model("model1", n_words // 10)
        tenth = command(folder / "tenth", "build")
        results["build"] = first | {
            "second_model_seconds": second["seconds"],
            "first_model_kept": set(files) < set(read_manifest(made.store)["tables"]["responses"]),
            "tenfold_trials_ratio": first["seconds"] / tenth["seconds"],
            "gb_a_model": sum(path.stat().st_size for path in lake.rglob("*.parquet")) / 2e9,
        }
    if "analyze" in parts:
        for model in ("model1", "model2"):
            made.add_states(model, n_layers, width)
        made.add_vectors("fasttext", n_missing=10)
        made.add_vectors("bert", n_missing=0)
        command(lake, "build")
        gram, found = gram_seconds(n_words, width), command(lake, "analyze", STUDY)
        results["analyze"] = found | {
            "gram_seconds": gram,
            "gram_products_a_layer": found["seconds"] / gram / (2 * n_layers),
        }
    if "query" in parts:
        copy_trials(made.store, [f"model{number}" for number in range(3, 9)])
        query = "select model, paradigm, count(*), avg(is_compliant::int) from trials group by all"
        results["query"] = {
            "trials": Lake(lake).sql("select count(*) from trials").fetchall()[0][0],
            "seconds": float(np.median([command(lake, "sql", query)["seconds"] for _ in range(5)])),
        }
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["layer", "build", "analyze", "query"])
    parser.add_argument("--words", type=int, default=5000)
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--layers", type=int, default=8, help="Of each of the two models that `analyze` gets.")
    parser.add_argument("--keep", type=Path, help="Make the lake in this new folder, and leave it there.")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    results = {"layer": layer(options.words, options.width)} if "layer" in options.parts else {}
    if set(options.parts) - {"layer"}:
        with tempfile.TemporaryDirectory() as folder:
            results |= lake_figures(
                options.parts, options.keep or Path(folder), options.words, options.width, options.layers
            )
    if options.json:
        print(json.dumps(results))
        return
    for name, figures in results.items():
        print(name, *(f"{what}: {value:.4g}" for what, value in figures.items()), sep="\n  ")


if __name__ == "__main__":
    main()
