"""Finished work that an interrupted analysis takes up again. It is deleted once the results are published."""

import dataclasses
import json
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from semlake.analysis.stats.jackknife import Estimate
from semlake.lake.sealed import digest


class Checkpoints:
    """Each is a ZIP file of JSON and arrays. One that is cut short or damaged fails its CRC, and is made again."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def save(self, key: Any, value: Any) -> None:
        arrays: list[np.ndarray] = []

        def encode(part: Any) -> Any:
            if isinstance(part, Estimate):
                return {"$estimate": [getattr(part, field.name) for field in dataclasses.fields(part)]}
            if isinstance(part, np.generic):
                return part.item()
            arrays.append(part)
            return {"$array": len(arrays) - 1}

        document = np.frombuffer(json.dumps(value, default=encode).encode(), np.uint8)
        self._folder.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # another analysis has just ended, and cleared the folder
            np.savez(self._path(key), *arrays, document=document)

    def load(self, key: Any) -> Any:
        """Returns None if there is none."""
        with suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile), np.load(self._path(key)) as file:

            def decode(part: dict) -> Any:
                if "$estimate" in part:
                    return Estimate(*part["$estimate"])
                return file[f"arr_{part['$array']}"] if "$array" in part else part

            return json.loads(file["document"].tobytes(), object_hook=decode)
        return None

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _path(self, key: Any) -> Path:
        return self._folder / f"{digest(key)[:32]}.npz"
