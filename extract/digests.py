"""Tells whether outside files have changed."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

SAMPLE_BYTES = 1 << 16
N_SAMPLES = 1024


def sampled_digest(paths: Iterable[Path]) -> str:
    """Files past 64 MiB are sampled: hashing 20 GB of weights before each command would take a minute."""
    digest = hashlib.sha256()
    for path in paths:
        size = path.stat().st_size
        digest.update(str(size).encode())
        with path.open("rb") as file:
            for offset in range(0, size, max(SAMPLE_BYTES, size // N_SAMPLES)):
                file.seek(offset)
                digest.update(file.read(SAMPLE_BYTES))
    return digest.hexdigest()[:32]
