"""What the package raises. Each message is the one that the command would print."""


class Error(Exception):
    """A job failed."""


class UsageError(Error, ValueError):
    """A query, a topology or a setting has a mistake."""


class HeldError(Error):
    """The file that was waited for is held."""


class WaitTimeout(Error, TimeoutError):
    """The file that was waited for was not committed in time."""


class DataWarning(UserWarning):
    """A job finished, but rows were rejected, or keys nearly matched."""
