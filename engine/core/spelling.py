"""Help with a misspelt name."""

import difflib
from collections.abc import Iterable


def suggestion(wrong: str, names: Iterable[str]) -> str:
    """A sentence to end a message with: the nearest name, or else all of them."""
    known = {name.lower(): name for name in names}
    if close := difflib.get_close_matches(wrong.lower(), known, 1):
        return f" Did you mean {known[close[0]]!r}?"
    return f" The choices are: {', '.join(known.values())}." if known else ""
