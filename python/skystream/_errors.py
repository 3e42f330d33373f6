"""What can go wrong."""

import warnings


class QueryError(ValueError):
    """A query or a keyword that is wrong, or does not fit the others or the columns."""

    __module__ = "skystream"


class DataError(ValueError):
    """Data that cannot be ranked, a job beyond one of its limits, or a checkpoint that does not fit."""

    __module__ = "skystream"


class DataWarning(UserWarning):
    """What the command would warn of, such as rows that were skipped or came late."""

    __module__ = "skystream"


def warn(messages: list[str], depth: int) -> None:
    """Warns in the name of the caller that is `depth` calls further up."""
    for message in messages:
        warnings.warn(message, DataWarning, stacklevel=depth + 2)
