"""Failures that are shown as a message, never as a traceback."""


class FairsidError(Exception):
    """The work could not be done. The message says why, and what to do."""

    exit_status = 1


class TransientError(FairsidError):
    """A crash or a server's failure, which another try may get past."""


class InputError(FairsidError, ValueError):
    """A mistake in the user's files, settings or request."""

    exit_status = 2
