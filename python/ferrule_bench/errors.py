"""The two ways in which a benchmark goes wrong."""


class UsageError(Exception):
    """A wrong call or an unreadable input, which ends the command."""


class RowError(Exception):
    """A failure of one row, which is recorded while the others go on."""
