"""Failures that are shown as a message, never as a traceback."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Users' text that cannot steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


class FairsidError(Exception):
    """The work could not be done. The message says why, and what to do."""

    exit_status = 1

    def __str__(self) -> str:
        return printable(super().__str__())


class TransientError(FairsidError):
    """A crash or a server's failure, which another try may get past."""


class InputError(FairsidError, ValueError):
    """A mistake in the user's files, settings or request."""

    exit_status = 2
