"""The errors and the warning that are raised on purpose. Each message is one line that names the cause."""


class RecurraError(Exception):
    """Base class: the command line prints these without a traceback."""


class InputError(RecurraError, ValueError):
    """An argument, array or setting that cannot be used."""


class DataError(InputError):
    """A corpus or other data file that cannot be read."""


class CellError(InputError):
    """A mistake in a cell's function."""


class ModelFileError(InputError):
    """A model file that is damaged, not ours or too new."""


class TrainingError(RecurraError, ArithmeticError):
    """Training stopped because the loss or a gradient was no longer finite."""


class MissingExtraError(RecurraError, ImportError):
    """An optional dependency is not installed."""

    @classmethod
    def of(cls, extra: str, feature: str) -> "MissingExtraError":
        return cls(
            f"{feature} needs the '{extra}' extra: in Recurra's folder, run pip install \".[{extra}]\""
        )


class DataWarning(UserWarning):
    """Something in the data was repaired or left out."""
