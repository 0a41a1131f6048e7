"""The predicates, in the order in which an observation lists them, and the simulator's text template for
each.
"""

from typing import NamedTuple

from groundplan.errors import format_unknown_name, quote_text
from groundplan.logic.atoms import Fact

Atom = tuple[str, ...]
"""A ground or lifted atom: the predicate name followed by its arguments."""


class Predicate(NamedTuple):
    """The argument types of a predicate and its observation text."""

    types: tuple[str, ...]
    templates: tuple[str, ...]
    """For each argument, the text after its name in its observation block. `{}` is the other argument."""


def _make_unary_predicates(type_: str, **templates: str) -> dict[str, Predicate]:
    return {name: Predicate((type_,), (template,)) for name, template in templates.items()}


TYPES = ("station", "item", "player", "container", "meal")
_KIND_DESCRIPTIONS = {
    "station": {"table": "a table", "stove": "a stove", "board": "a cutting board"}
    | {"fryer": "a fryer", "sink": "a sink"},
    "player": {"robot": "a robot"},
    "item": {"topbun": "a top bun", "bottombun": "a bottom bun", "bread": "a bread slice"}
    | {"lettuce": "a head of lettuce", "onion": "an onion", "tomato": "a tomato"}
    | {"patty": "a hamburger patty", "chicken": "a chicken breast", "cheese": "a cheese slice"}
    | {"potato": "a potato"},
    "container": {"pot": "a pot", "bowl": "a bowl"},
    "meal": {"water": "water"},
}
TYPE_BY_KIND = {kind: type_ for type_, kinds in _KIND_DESCRIPTIONS.items() for kind in kinds}


def _make_kind_predicates(type_: str) -> dict[str, Predicate]:
    return _make_unary_predicates(
        type_, **{f"is{kind}": f"is {noun}" for kind, noun in _KIND_DESCRIPTIONS[type_].items()}
    )


PREDICATES = {
    **_make_kind_predicates("station"),
    **_make_kind_predicates("player"),
    **_make_kind_predicates("item"),
    **_make_unary_predicates(
        "item",
        isfryable="can be fried in a fryer",
        isfryableifcut="can be fried in a fryer after being cut",
        isfried="is fried",
        iscookable="can be cooked on a stove",
        iscooking="is cooking",
        iscooked="is cooked",
        iscuttable="can be cut on a cutting board",
        iscut="is cut",
    ),
    **_make_kind_predicates("container"),
    **_make_kind_predicates("meal"),
    **_make_unary_predicates("meal", isboiling="is boiling"),
    "loc": Predicate(("player", "station"), ("is at {}", "is occupied by {}")),
    "item_at": Predicate(("item", "station"), ("is at {}", "has {}")),
    **_make_unary_predicates("player", nothing="is holding nothing"),
    **_make_unary_predicates("station", station_empty="has nothing on it"),
    **_make_unary_predicates("container", container_empty="has nothing inside it"),
    "item_on": Predicate(("item", "station"), ("is directly on top of {}", "has {} directly on top of it")),
    **_make_unary_predicates("station", vacant="has no players at it"),
    **_make_unary_predicates("item", clear="has nothing above it"),
    "atop": Predicate(("item", "item"), ("is directly on top of {}", "is directly under {}")),
    "has_item": Predicate(("player", "item"), ("is holding {}", "is held by {}")),
    "has_container": Predicate(("player", "container"), ("is holding {}", "is held by {}")),
    "in": Predicate(("meal", "container"), ("is inside of {}", "contains {}")),
    "addedto": Predicate(("item", "meal"), ("is added to {}", "has {} added to it")),
    "container_at": Predicate(("container", "station"), ("is at {}", "has {}")),
}

SPATIAL_PREDICATES = frozenset(
    {"loc", "item_at", "item_on", "atop", "clear", "container_at", "station_empty", "vacant"}
    | {"nothing", "has_item", "has_container"}
)
"""Predicates that are derived from the locations of objects."""


def to_fact(atom: Atom) -> Fact:
    """Return `atom` as a positive `Fact`."""
    return Fact(atom[0], atom[1:])


def get_typed_arguments(atom: Atom) -> list[tuple[str, str]]:
    """Return `(argument, type)` for each argument of `atom`.

    Raises `ValueError` for an unknown predicate or a wrong arity.
    """
    if not atom or atom[0] not in PREDICATES:
        raise ValueError(format_unknown_name("predicate", atom[0] if atom else "", PREDICATES))
    types = PREDICATES[atom[0]].types
    if len(types) != len(atom) - 1:
        raise ValueError(f"{quote_text(str(to_fact(atom)))} should be {atom[0]}({', '.join(types)})")
    return list(zip(atom[1:], types, strict=True))
