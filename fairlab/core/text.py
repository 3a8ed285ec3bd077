"""Bytes to text, and text to strict JSON."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from fairlab.core.errors import InputError

# Left to choose among all encodings, the library takes short cp1252 files for cp1250.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decode_text(raw: bytes, name: str) -> tuple[str, str]:
    """Return the text of file `name`, and the name of its codec."""
    matches = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=100, steps=2)
    # Valid UTF-8 takes precedence over the library's ranking by letter frequencies.
    match = min(matches, key=lambda item: "utf_8" not in item.could_be_from_charset, default=None)
    if match is None:
        raise InputError(
            f"{name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8, or for a data "
            "file name its encoding with --encoding (read.encoding)."
        )
    return str(match), match.encoding


def read_json(path: Path, limit: int) -> Any:
    """Parse a file of at most `limit` bytes. Comments, repeated keys and NaN are errors."""
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(raw) > limit:
        raise InputError(f"{path} is larger than the limit of {limit >> 20} MiB for such a file.")
    text, _ = decode_text(raw, str(path))
    if not text.strip():
        raise InputError(f"{path} is empty.")

    def build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise InputError(f"{path}: the key {key!r} appears {count} times. Keep one.")
        return dict(pairs)

    def parse_finite_float(number: str) -> float:
        if not abs(float(number)) < float("inf"):
            raise InputError(f"{path}: {number[:30]} is not a finite number. Write one that is.")
        return float(number)

    def parse_finite_int(number: str) -> int:
        parse_finite_float(number)
        return int(number)

    try:
        return json.loads(
            text,
            object_pairs_hook=build_object,
            parse_constant=parse_finite_float,
            parse_float=parse_finite_float,
            parse_int=parse_finite_int,
        )
    except json.JSONDecodeError as error:
        location = f"{path}, line {error.lineno}, column {error.colno}"
        raise InputError(f"{location}: {_describe_json_error(error)}") from None
    except RecursionError:
        raise InputError(f"{path} nests its brackets too deeply to be read.") from None


def _describe_json_error(error: json.JSONDecodeError) -> str:
    before = error.doc[: error.pos].rstrip()
    rest = error.doc[error.pos :]
    if rest.startswith(("#", "//", "/*")):
        return "JSON does not allow comments. Remove them."
    if re.match(r",\s*[]}]", rest) or (before.endswith(",") and rest.startswith(("]", "}"))):
        return "JSON does not allow a comma after the last item. Remove it."
    if rest.startswith(tuple("'“”‘’„")):
        return 'JSON needs straight double quotes ("). Replace the other quotes.'
    if "escape" in error.msg:
        return "a backslash must be doubled in JSON. In a path, / works too."
    return f"this is not valid JSON ({error.msg.lower()})."
