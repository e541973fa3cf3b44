"""The error for input that cannot be used, as opposed to a fault of the program."""


class InputError(ValueError):
    """The data, a file or an argument cannot be used. The message says why, and what to do."""
