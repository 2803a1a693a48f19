"""The lines of OBJ and MTL files, which come in many encodings and layouts."""

import re


def tidied(data: bytes) -> str:
    """Each line comes after a newline, and has no comment, tab or spare space at its ends."""
    text = "\n".join(["", *map(str.strip, _text(data).replace("\t", " ").splitlines()), ""]).replace("\\\n", " ")
    return re.sub(r"\n#.*| # .*", "", text)


def _text(data: bytes) -> str:
    try:
        return data.decode("utf-16" if data.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")
