import gzip

import pytest


@pytest.fixture
def save(tmp_path):
    """Write text or bytes exactly as given, gzipped if the name says so."""

    def write(content, name="file.csv"):
        data = content.encode() if isinstance(content, str) else content
        path = tmp_path / name
        path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return path

    return write
