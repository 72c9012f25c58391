"""The errors whose message is written for the user."""


class SemlakeError(Exception):
    """Bad input or a refused request. The message names the cause and the way forward."""


class DamagedFileError(SemlakeError):
    """A file of the lake does not match its checksum."""
