"""Which column has which role."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache

import attrs

from ckt_adapters.readers.tables import Table
from ckt_adapters.writers import META
from ckt_engine.errors import LogError, listed, shown

Synonyms = Mapping[str, Sequence[str]]
"""For each role, groups of names, with spaces between names. The first group present counts."""

Roles = dict[str, int]
"""The position of each role's column."""

BRACKETED = r"(?:[ _]?\((.+)\)|\.\.?(.+)\.)(?:\.\d+|_duplicated_\d+)?"
"""A name in brackets, or in the dots that R puts for them, and the ending by which R, pandas and
Polars tell apart the columns that a file gave one name."""

_CONDITION = re.compile("condition(name|type)")


@lru_cache(2**12)
def key(name: str) -> str:
    """A column's name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFC", name).casefold())


def words(title: str) -> str:
    """A title's words, in lower case with spaces between."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", title[:100])).lower()


def has(header: Iterable[str], *groups: str) -> bool:
    """Whether the header has a name from each group."""
    keys = set(map(key, header))
    return all(not keys.isdisjoint(map(key, group.split())) for group in groups)


def titled(titles: Sequence[str], *groups: str) -> list[int]:
    """The columns that have a name from the earliest group that any column has one from."""
    keys, wanted = list(map(key, titles)), (set(map(key, group.split())) for group in groups)
    each = ([at for at, name in enumerate(keys) if name in names] for names in wanted)
    return next(filter(None, each), [])


def find_roles(table: Table, synonyms: Synonyms, chosen: Mapping[str, str]) -> Roles:
    """The position of each role that has a column. The user's choices come first."""
    found = {role: chosen_for(table, role, name)[0] for role, name in chosen.items() if name}
    titles = ["" if title.startswith(META) else title for title in table.header]
    for role, at in found.items():  # A column that is given a new role loses its usual one.
        if not titled([titles[at]], *synonyms.get(role, [])):
            titles[at] = ""
    for role, groups in synonyms.items():
        if role in chosen or not (places := titled(titles, *groups)):
            continue
        if len(names := [titles[at] for at in places]) > 1:
            way_out = f"choose one with --column {role}=NAME"
            raise LogError(
                f"{table.source}: the columns {listed(names, 40)} could each be the {role}; "
                + (way_out if len(set(names)) > 1 else "remove or rename all but one")
            )
        found[role] = places[0]
    for role, what in (("student", "the student"), ("correct", "the outcome ('correct')")):
        if role not in found:
            raise missing(table, what, f"name it with --column {role}=NAME")
    return found


def chosen_for(table: Table, role: str, name: str) -> list[int]:
    """The column that the user named. The KCs may have several, with commas between them."""
    several = role == "kcs" and not has(table.header, key(name))
    names = name.split(",") if several else [name]
    return [named(table, each, f"--column {role}") for each in names]


def matching(titles: Sequence[str], name: str) -> list[int]:
    """The columns with this name, in any case and spacing if none has exactly this one."""
    exact = [at for at, title in enumerate(titles) if title == name]
    return exact or [at for at, title in enumerate(titles) if key(title) == key(name) != ""]


def named(table: Table, name: str, option: str) -> int:
    if len(found := matching(table.header, name)) != 1:
        raise LogError(
            f"{table.source}: {option}: {len(found) or 'no'} columns are named {shown(name)}; "
            f"the columns are {listed(table.header, 40)}"
        )
    return found[0]


def without(table: Table, ignored: Iterable[str]) -> Table:
    if not (unwanted := {at for name in ignored for at in matching(table.header, name)}):
        return table
    places = [at for at in range(len(table.header)) if at not in unwanted]
    letters = [table.letters[at] for at in places if at < len(table.letters)]
    titles, batches = [table.header[at] for at in places], (b.only(places) for b in table.batches)
    return attrs.evolve(table, header=titles, batches=batches, letters=letters)


def check_ignored(source: str, titles: Sequence[str], ignored: Iterable[str]) -> None:
    """A name that is mistyped would leave its column in."""
    if unknown := [name for name in ignored if not matching(titles, name)]:
        raise LogError(f"{source}: --ignore: no column is named {listed(unknown)}")


def missing(table: Table, what: str, way_out: str) -> LogError:
    names = table.header
    if all(re.fullmatch(r"[\d.]*", name) for name in names):
        way_out = "add a header; only three-line sequences need none, and they can have no title"
    if re.search("[\ud800-\udfff]", "".join(names)):
        way_out += ", or name the file's encoding with --encoding"
    return LogError(f"{table.source}: no column for {what} among {listed(names, 40)}; {way_out}")


def kept(table: Table, wanted: Iterable[str]) -> dict[str, list[int]]:
    """The columns to hold as tags: an export's own, and those named. A `*` stands for any text.

    Any other name may be a type of DataShop's conditions, and gets all their columns.
    """
    titles = dict(enumerate(table.header))
    found = {title[len(META) :]: [at] for at, title in titles.items() if title.startswith(META)}
    conditions = [at for at, title in titles.items() if _CONDITION.match(key(title))]
    for name in wanted:
        if "*" in name:
            pattern = name.casefold().replace("[", "[[]").replace("?", "[?]")
            found |= {t: [at] for at, t in titles.items() if fnmatchcase(t.casefold(), pattern)}
        elif name not in found:
            by_type = len(conditions) > 1 and not matching(table.header, name)
            found[name] = conditions if by_type else [named(table, name, "keep")]
    return found
