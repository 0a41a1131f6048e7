"""Finds the arguments under which the precondition atoms of an action are true, by joining the true facts."""

from collections.abc import Callable, Collection, Hashable, Sequence
from operator import itemgetter
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from groundplan.logic.atoms import Fact
from groundplan.worlds.pddl.numeric import is_numeric
from groundplan.worlds.pddl.schemas import ActionSchema

if TYPE_CHECKING:
    from groundplan.worlds.pddl.scene import PddlScene

V = TypeVar("V", bound=Hashable)
Arguments = tuple[str, ...]
_Table = dict[Hashable, list[Arguments]]


class _Join(NamedTuple):
    """Extends a row of bound names with the new parameters of one atom."""

    predicate: str
    """Empty for a parameter that occurs in no atom, and so ranges over all objects."""
    terms: Arguments
    get_row_key: Callable[[Arguments], Hashable]
    get_atom_key: Callable[[Arguments], Hashable]
    new_parameters: Arguments
    tables: dict[Hashable, _Table]
    """By version of the predicate's facts."""


class SchemaMatcher:
    """Matches `schema` in the states of `scene`, whose actions never change `static_predicates`.

    `consume_work` receives the size of each intermediate result before it is built, and may raise.
    """

    def __init__(
        self,
        schema: ActionSchema,
        scene: "PddlScene",
        static_predicates: Collection[str],
        consume_work: Callable[[int], None],
    ) -> None:
        self._scene, self._types, self._consume_work = scene, schema.parameters, consume_work
        atoms = [
            part
            for part in schema.preconditions
            if isinstance(part, Fact) and part.positive and part.predicate != "=" and not is_numeric(part)
        ]
        consume_work(len(atoms) ** 2 + len(schema.preconditions))
        self.other_conditions = [part for part in schema.preconditions if part not in atoms]
        """The preconditions that a match may still violate."""
        self.predicates = {atom.predicate for atom in atoms}
        self._constants = tuple({name: None for a in atoms for name in a.args if name not in self._types})
        self._joins: list[_Join] = []
        columns = list(self._constants)

        def rank_atom(atom: Fact) -> tuple[bool, bool, bool]:
            """Filters come first, then atoms that share a bound name. Fluents have fewer true atoms."""
            unbound = set(atom.args).difference(columns)
            return bool(unbound), len(unbound) == len(atom.args), atom.predicate in static_predicates

        while atoms:
            atoms.remove(atom := min(atoms, key=rank_atom))
            self._add_join(atom.predicate, atom.args, columns)
        for name in self._types:
            if name not in columns:
                self._add_join("", (name,), columns)
        self._parameter_columns = list(map(columns.index, self._types))

    def match_arguments(
        self, get_version: Callable[[str], V], list_arguments: Callable[[str, V], Sequence[Arguments]]
    ) -> list[Arguments]:
        """Return the well-typed argument tuples under which all precondition atoms are true.

        `get_version` identifies the true atoms of a predicate, and `list_arguments` returns their arguments.
        """
        rows = [self._constants]
        for join in self._joins:
            if (table := join.tables.get(version := get_version(join.predicate))) is None:
                table = join.tables[version] = self._build_table(
                    join,
                    list_arguments(join.predicate, version)
                    if join.predicate
                    else [(name,) for name in self._scene.objects],
                )
            extensions = [table.get(key, ()) for key in map(join.get_row_key, rows)]
            if not (row_count := sum(map(len, extensions))):
                return []
            self._consume_work(row_count)
            rows = [row + new for row, matches in zip(rows, extensions, strict=True) for new in matches]
        return [tuple(map(row.__getitem__, self._parameter_columns)) for row in rows]

    def _add_join(self, predicate: str, terms: Arguments, columns: list[str]) -> None:
        """Add the join for the atom of `predicate` and `terms`, and append its new names to `columns`."""
        positions = [index for index, name in enumerate(terms) if name in columns]
        new_parameters = tuple(dict.fromkeys(name for name in terms if name not in columns))
        get_row_key = _create_key_getter([columns.index(terms[index]) for index in positions])
        self._joins.append(
            _Join(predicate, terms, get_row_key, _create_key_getter(positions), new_parameters, {})
        )
        columns += new_parameters

    def _build_table(self, join: _Join, arguments: Sequence[Arguments]) -> _Table:
        self._consume_work(2 * len(arguments))
        objects, is_subtype = self._scene.objects, self._scene.types.is_subtype
        has_repeated_term = len(set(join.terms)) < len(join.terms)
        table: _Table = {}
        for args in arguments:
            binding = dict(zip(join.terms, args, strict=True))
            if has_repeated_term and tuple(map(binding.get, join.terms)) != args:
                continue
            if all(is_subtype(objects[binding[name]], self._types[name]) for name in join.new_parameters):
                new_names = tuple(map(binding.__getitem__, join.new_parameters))
                table.setdefault(join.get_atom_key(args), []).append(new_names)
        return table


def _create_key_getter(positions: Sequence[int]) -> Callable[[Arguments], Hashable]:
    return itemgetter(*positions) if positions else itemgetter(slice(0))
