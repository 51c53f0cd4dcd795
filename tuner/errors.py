"""The errors that reach a user as one message, with no traceback."""


class TunerError(Exception):
    """The sweep broke. The command exits with `exit_code`."""

    exit_code = 1


class InputError(TunerError, ValueError):
    """A file, flag or folder that the user gave is wrong."""

    exit_code = 2
