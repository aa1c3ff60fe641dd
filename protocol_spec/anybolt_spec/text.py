"""Showing what a client wrote, briefly and harmlessly."""

LONGEST = 400


def printable(text: str) -> str:
    """Escape what could steer a terminal or break an XML file."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def clipped(text: str) -> str:
    if len(text) > LONGEST:
        text = f"{text[: LONGEST - 80]} … {len(text) - LONGEST + 20:,} more … {text[-60:]}"
    return printable(text)


def raw(data: bytes | bytearray) -> str:
    return clipped(data.decode(errors="backslashreplace"))


def shown(value: object) -> str:
    try:
        return clipped(repr(value))
    except (RecursionError, ValueError):
        return "a value too deep or too long to show"
