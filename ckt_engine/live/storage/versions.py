"""How the built-in stores number a student's versions: an edition, and then a count of records.

An append adds one, and a rewrite starts a new edition. So two versions tell whether the records
between them were only added to.
"""

EDITION_BITS, _LENGTH_BITS = 37, 26
MAX_LENGTH = (1 << _LENGTH_BITS) - 1


def version_of(edition: int, records: int) -> int:
    return (edition << _LENGTH_BITS) + records


def length(version: int) -> int:
    return version & MAX_LENGTH


def same_edition(one: int, other: int) -> bool:
    return one >> _LENGTH_BITS == other >> _LENGTH_BITS
