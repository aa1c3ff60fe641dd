"""What can go wrong on the wire. The type says whose fault it is."""


class ProtocolError(Exception):
    """The peer broke the protocol so badly that the conversation cannot go on."""

    def __init__(self, message: str, rule: str | None = None) -> None:
        super().__init__(message)
        self.rule = rule  # of SPEC.md


class BadValueError(ValueError):
    """A value cannot be carried or read. Only the tuples that hold it are affected."""
