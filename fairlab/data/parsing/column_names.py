"""Classify a column by the words in its name."""

import re

_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ADDRESS_PREFIXES = (
    r"((home|billing|shipping|mailing|applicant|borrower|customer|property|census|county) )?"
)
_CODES = re.compile(
    rf"{_ADDRESS_PREFIXES}(zip|zipcode|postcode|plz|fips|tract)( number)?|(.+ )?(postal)?code"
)
_PREPOSITIONS = {"by", "in", "of", "per", "to"}  # as in "income by zip code"


_ID_WORDS = {"id", "uuid", "guid", "rowid"}
_NUMBERING_WORDS = {"no", "nr", "number", "key", "row"}
_PERSON = (
    "applicant|borrower|candidate|claimant|client|customer|driver|employee|member|patient|person"
    "|policyholder|student|user"
)
_IDENTIFIER = re.compile(
    r"(.+ )?(email|e mail|phone|telephone|ssn|iban|passport|username|surname|address)( number)?"
    rf"|((first|last|full|given|family|{_PERSON}) ?)?name|{_PERSON}"
)
_SCALE_WORDS = {
    *("age", "year", "years", "month", "months", "term", "duration"),
    *("rank", "ranking", "percentile", "score", "seniority"),
}


def split_words(name: str) -> list[str]:
    """Split `name` (snake case, camel case or spaced) into lowercase words."""
    return [word.lower() for word in _WORDS.findall(name)]


def is_code_name(name: str) -> bool:
    """Return whether `name` denotes codes, such as postcodes, whose numbers are labels."""
    words = split_words(name)
    return bool(_CODES.fullmatch(" ".join(words))) and _PREPOSITIONS.isdisjoint(words)


def is_id_name(name: str) -> bool:
    """Return whether `name` ends in a word such as `id`."""
    return not _ID_WORDS.isdisjoint(split_words(name)[-1:])


def is_numbering_name(name: str) -> bool:
    """Return whether `name` is like `policy_no`, which is an id if its values are unique."""
    words = split_words(name)
    return words == ["index"] or not _NUMBERING_WORDS.isdisjoint(words[-1:])


def is_identifier_name(name: str) -> bool:
    """Return whether `name` denotes a person or their contact details, as `email` does."""
    return bool(_IDENTIFIER.fullmatch(" ".join(split_words(name))))


def is_scale_name(name: str) -> bool:
    """Return whether `name` denotes a quantity that may run 1, 2, 3 in a sorted table."""
    return not _SCALE_WORDS.isdisjoint(split_words(name))
