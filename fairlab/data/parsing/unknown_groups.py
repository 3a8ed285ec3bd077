"""Recognise the labels of a protected column that record no answer instead of a group."""

import re

from fairlab.data.parsing.notation import normalize_label

_ATTRIBUTE = r"(race|sex|gender|ethnicity|age|information|data|patient|applicant)"
_UNKNOWN_LABEL = re.compile(
    rf"({_ATTRIBUTE} )?("
    r"unk(nown)?|missing|blank|null|nan|n/a|#n/a|-+|\?+"
    r"|un(available|specified|disclosed|reported|declared|stated|recorded|determined|answered)"
    r"|not (known|available|applicable|provided|reported|specified|stated|disclosed|declared"
    r"|recorded|given|collected|answered|ascertained|identified|self identified)( .+)?"
    r"|no (answer|response|reply|data|information|co applicant)"
    r"|(decline[ds]?|refuse[ds]?|unable) to .+|declined?|refused|refusal|withheld"
    r"|(i )?((would )?(prefer(s|red)?|rather)|cho(o?se|oses)|elect(ed)?) not .+"
    r"|(i )?(do not|don't|did not|does not) (know|(wish|want) to .+|answer|disclose|self identify)"
    r"|free form text only"
    r")"
)
_ALTERNATIVES = re.compile(r" ?/ ?| or |, ")


def is_unknown_group(label: str) -> bool:
    """Return whether `label` means that the group was not recorded, as "Prefer not to say" does.

    A label with alternatives, such as "Other/Unknown", is unknown if any alternative is.
    "NA" and "None" can be groups, so `infer_column_type` decides those from the whole column.
    """
    text = re.sub(r"(?<=\w)[-_](?=\w)", " ", normalize_label(label).strip("()[]<>"))
    return any(_UNKNOWN_LABEL.fullmatch(part) for part in (text, *_ALTERNATIVES.split(text)))
