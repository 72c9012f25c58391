"""The errors whose message is written for the user."""

from pathlib import Path


class SemlakeError(Exception):
    """The input is bad, or the request is refused. The message names the cause and the way forward."""


class BucketError(SemlakeError):
    """A bucket's server cannot be reached, or refuses a request."""


class RemovedError(SemlakeError):
    """Another command has removed data that this one was working on."""


class DamagedFileError(SemlakeError):
    """A file of the lake is missing or does not match its checksum. In a bucket, `url` is where it lies."""

    def __init__(self, path: Path, problem: str, url: str | None = None) -> None:
        super().__init__(path, problem, url)
        self.path, self.problem, self.url = path, problem, url

    def __str__(self) -> str:
        return f"{self.url or self.path} {self.problem}. Run `semlake verify --repair`, then repeat the command."
