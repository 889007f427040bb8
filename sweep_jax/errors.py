"""The one error that is the user's to fix."""


class InputError(ValueError):
    """A setting, file or folder that cannot be used. The message names it and gives the cause."""
