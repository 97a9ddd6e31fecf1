"""The one exception that bad input raises."""


class SensmapError(ValueError):
    """Bad input. The message is one line that names the file or option, and the cause."""
