"""What can go wrong on the wire. The type says whose fault it is."""


class ProtocolError(Exception):
    """The peer broke the protocol so badly that the conversation cannot go on."""


class BadValueError(ValueError):
    """A value cannot be carried or read. Only the tuples that hold it are affected."""
