"""Hidden states in Zarr: [item, layer, dim], or [item, layer, token, dim] for generated text."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec

from semlake.lake.contents import Contents
from semlake.lake.errors import SemlakeError
from semlake.lake.layout import ACTIVATIONS
from semlake.lake.records import Notes
from semlake.lake.sealed import Document
from semlake.lake.shards import Shard
from semlake.lake.store import Store

if TYPE_CHECKING:
    import xarray

METADATA, OUTPUT_EMBEDDINGS = "zarr.json", "output_embeddings.npy"
ITEMS_PER_CHUNK = 256
WINDOWS_PER_CHUNK = 16


class Activations:
    """These are one model's states under one strategy. Each chunk is checked as it is read."""

    def __init__(self, shard: Shard) -> None:
        self._shard = shard
        with shard.laid_out([METADATA]) as folder:
            array = zarr.open_array(folder, mode="r")
        self._shape, self._items_per_chunk, self.has_tokens = array.shape, array.chunks[0], array.ndim == 4
        self.has_output_embeddings = OUTPUT_EMBEDDINGS in shard.files
        attributes: Document = dict(array.attrs)
        self.items: list[str] = attributes["items"]
        """These words or text ids are in the order of the rows."""
        self.layers: list[int] = attributes["layers"]
        """These layers were kept. 0 is the embedding."""

    def __repr__(self) -> str:
        return f"<Activations: {len(self.items)} items, {len(self.layers)} layers>"

    def layer(self, layer: int, rows: np.ndarray | None = None) -> np.ndarray:
        """Returns float32 [item, dim], of all items or of those at the places `rows`.

        For generated text that is the mean over its tokens, or NaN if it has none.
        """
        states = self._read(layer, rows)
        if states.ndim == 2:
            return states
        with np.errstate(invalid="ignore"):
            return np.nansum(states, axis=1) / np.isfinite(states).sum(axis=1, dtype=np.float32)

    def tokens(self, layer: int) -> np.ndarray:
        """Returns float32 [item, token, dim] of generated text, with NaN after an answer's end."""
        if not self.has_tokens:
            raise SemlakeError("Only the strategy `generated` keeps the state of each token.")
        return self._read(layer)

    def output_embeddings(self) -> np.ndarray | None:
        """Returns float32 [word, dim] from the model's head, or None if they were not stored with the states."""
        return np.load(self._shard.checked(OUTPUT_EMBEDDINGS)) if self.has_output_embeddings else None

    def to_xarray(self) -> "xarray.DataArray":
        """Returns [item, layer, dim], or with `token` before `dim`. A layer is read when its values are needed."""
        import dask.array
        import xarray

        shape = (self._shape[0], *self._shape[2:])
        layers = [dask.array.from_delayed(dask.delayed(self._read)(layer), shape, np.float32) for layer in self.layers]
        dimensions = ["item", "layer", *["token"] * (len(shape) == 3), "dim"]
        return xarray.DataArray(
            dask.array.stack(layers, axis=1), {"item": self.items, "layer": self.layers}, dimensions, "states"
        )

    def require_layer(self, layer: int) -> None:
        if layer not in self.layers:
            raise SemlakeError(f"There is no layer {layer}. The layers kept are {self.layers}.")

    def _read(self, layer: int, rows: np.ndarray | None = None) -> np.ndarray:
        self.require_layer(layer)
        index, places = self.layers.index(layer), np.arange(self._shape[0]) if rows is None else rows
        wanted = {(str(chunk), str(index)) for chunk in np.unique(places // self._items_per_chunk)}
        chunks = [name for name in self._shard.files if tuple(name.split("/")[1:3]) in wanted]
        with self._shard.laid_out([METADATA, *chunks]) as folder:
            array = zarr.open_array(folder, mode="r")
            return np.asarray(array[:, index] if rows is None else array.oindex[rows, index])


def find_activations(study: Contents, model: str, strategy: str, warn: Callable[[str], None]) -> Activations:
    stored = {(shard.key["model"], shard.key["strategy"]): shard for shard in study.stored[ACTIVATIONS]}
    if (model, strategy) not in stored:
        known = ", ".join(" / ".join(key) for key in stored) or "none"
        raise SemlakeError(f"{study.name} has no states of {model} / {strategy}. It has: {known}.")
    if reason := study.why_withheld(stored[model, strategy]):
        warn(f"An earlier release made these states, and {reason}. `semlake run` mends that.")
    return Activations(stored[model, strategy])


def write_activations(
    store: Store,
    key: dict[str, str],
    items: Sequence[str],
    layers: Sequence[int],
    blocks: Iterable[np.ndarray],
    identity: Document,
    notes: Callable[[list[int]], Document] = lambda _: {},
    output_embeddings: np.ndarray | None = None,
) -> Shard:
    """Commits the states of `items`, which arrive in order, a block at a time.

    An item whose states are all NaN has none, and is left out. `notes` is asked last, with the places of the others.
    """
    with store.scratch(key["study"]) as staging:
        array, kept, n_seen = None, list[int](), 0
        for block in blocks:
            has_tokens = block.ndim == 4
            rows = np.flatnonzero(has_tokens | ~np.isnan(block).reshape(len(block), -1).all(axis=1))
            first, n_seen = n_seen, n_seen + len(block)
            block = block if len(rows) == len(block) else block[rows]
            if np.isinf(block).any() or (not has_tokens and np.isnan(block).any()):
                raise SemlakeError(f"The states of {key['model']} are not all finite. Try dtype float32.")
            if array is None:
                array = zarr.create_array(
                    staging,
                    shape=(len(items), *block.shape[1:]),
                    chunks=(WINDOWS_PER_CHUNK if has_tokens else ITEMS_PER_CHUNK, 1, *block.shape[2:]),
                    dtype="float32",
                    fill_value=np.nan,  # so that other readers do not take a lost chunk for zeros
                    compressors=[BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"), Crc32cCodec()],
                    dimension_names=["item", "layer", *["token"] * has_tokens, "dim"],
                    config={"write_empty_chunks": True},
                )
            array[len(kept) : len(kept) + len(block)] = block
            kept += (first + rows).tolist()
        if array is None or n_seen != len(items):
            raise ValueError(f"Got the states of {n_seen} items out of {len(items)}")
        if not kept:
            raise SemlakeError(
                f"Under {key['strategy']}, every state of {key['model']} is an outlier. "
                'To keep them anyway, set start = "none" under [states].'
            )
        array.resize((len(kept), *array.shape[1:]))
        array.update_attributes({"items": [items[place] for place in kept], "layers": list(layers)})
        if output_embeddings is not None:
            np.save(staging / OUTPUT_EMBEDDINGS, output_embeddings[kept])
        size: Document = {
            "asked": len(items),
            "rows": len(kept),
            "layers": list(layers),
            "hidden_size": array.shape[-1],
        }
        return store.commit(staging, ACTIVATIONS, key, identity, Notes(**size | notes(kept)))
