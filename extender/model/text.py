"""Text that came from outside, made safe to show."""


def printable(text: str) -> str:
    """Escapes what would break a line or drive a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
