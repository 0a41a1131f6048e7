"""The type hierarchy of a domain.

A type may have several parents, and `(either a b)` is the union type `a|b`.
"""

from collections.abc import Iterable
from itertools import chain

ROOT_TYPE = "object"
MAX_TYPES = 500


class TypeHierarchy:
    """The declared types and their parents, rooted at `object`."""

    def __init__(self) -> None:
        self.parents: dict[str, set[str]] = {ROOT_TYPE: set()}
        self._ancestors: dict[str, set[str]] = {}

    def __copy__(self) -> "TypeHierarchy":
        hierarchy = TypeHierarchy()
        hierarchy.parents = {name: set(parents) for name, parents in self.parents.items()}
        return hierarchy

    def declare_type(self, type_name: str, parent: str = ROOT_TYPE) -> None:
        """Declare `type_name` as a subtype of `parent`.

        Raises ValueError if there are more than `MAX_TYPES` types.
        """
        self.parents.setdefault(parent, set())
        self.parents.setdefault(type_name, set()).add(parent)
        self._ancestors.clear()
        if len(self.parents) > MAX_TYPES:
            raise ValueError(f"there are more than {MAX_TYPES} types")

    def is_subtype(self, type_name: str, expected_type: str) -> bool:
        """Return whether `type_name` is `expected_type` or a subtype of it.

        `expected_type` may be a union.
        """
        return not self.get_ancestors(type_name).isdisjoint(expected_type.split("|"))

    def has_common_subtype(self, type_name: str, expected_type: str) -> bool:
        """Return whether an object could have both `type_name` and `expected_type`."""
        return any(
            self.is_subtype(k, type_name) and self.is_subtype(k, expected_type)
            for k in chain((type_name, expected_type), self.parents)
        )

    def get_ancestors(self, type_name: str) -> set[str]:
        """Return `type_name` and all of its supertypes."""
        if type_name not in self._ancestors:
            found, frontier = {ROOT_TYPE, type_name}, {type_name}
            while frontier := {p for child in frontier for p in self.parents.get(child, ())} - found:
                found |= frontier
            self._ancestors[type_name] = found
        return self._ancestors[type_name]


def make_union_type(type_names: Iterable[str]) -> str:
    """Return the canonical name of the union of `type_names`."""
    return "|".join(sorted(set(type_names)))


def format_type(type_name: str) -> str:
    """Return `type_name` in PDDL syntax, with a union as `(either ...)`."""
    return f"(either {type_name.replace('|', ' ')})" if "|" in type_name else type_name
