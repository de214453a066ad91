"""What ftrnn raises and warns about."""


class InputError(ValueError):
    """The user's data, file or setting cannot be used. The message names the cause."""


class ModelFileError(InputError):
    """A model file is damaged, foreign, too large or from a newer release."""


class DataWarning(UserWarning):
    """The work went on, but the user should know something about the data or the result."""


class SpeedWarning(DataWarning):
    """A loop runs in NumPy, since it could not be compiled."""
