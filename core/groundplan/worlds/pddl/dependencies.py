"""Finds what each step of a plan requires, and which earlier steps it must follow."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from groundplan.io.sexpr import format_expression
from groundplan.logic.atoms import Action
from groundplan.planning.behavior_tree import TreeStep
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.notation import Binding, Step
from groundplan.worlds.pddl.syntax import iter_sections, parse_definition

_ASSIGNMENTS = ("increase", "decrease", "assign", "scale-up", "scale-down")
_OPERATORS = ("and", "or", "not", "imply", "=", "<", ">", "<=", ">=", "+", "-", "*", "/")
_ANY_ARGUMENTS = ("?",)


class _Variable(NamedTuple):
    """A ground atom or function term. With `_ANY_ARGUMENTS`, it stands for all that have its `name`."""

    name: str
    args: tuple[str, ...]


class _AccessIndex:
    """Maps state variables to a bitset of the steps that access them."""

    def __init__(self) -> None:
        self._steps_by_variable = defaultdict[_Variable, int](int)
        self._steps_by_name = defaultdict[str, int](int)

    def add_step(self, index: int, variables: set[_Variable]) -> None:
        """Record that the step at `index` accesses `variables`."""
        for variable in variables:
            self._steps_by_variable[variable] |= 1 << index
            self._steps_by_name[variable.name] |= 1 << index

    def find_steps(self, variables: set[_Variable]) -> int:
        """Return the bitset of the steps that access any of `variables`."""
        steps = 0
        for name, args in variables:
            if args == _ANY_ARGUMENTS:
                steps |= self._steps_by_name[name]
            else:
                steps |= self._steps_by_variable[_Variable(name, args)]
                steps |= self._steps_by_variable[_Variable(name, _ANY_ARGUMENTS)]
        return steps


def build_tree_steps(domain: str, plan: Sequence[Action], deadline: Deadline) -> list[TreeStep]:
    """Return the steps of the sequentially valid `plan` in the PDDL text `domain`.

    A step follows each earlier one that writes a variable which it reads or writes, or reads one that it
    writes. Any execution that keeps this order reaches the same state.
    """
    sections = list(iter_sections(parse_definition(domain, "domain", deadline)))
    schemas = {
        section[1]: dict(zip(section[2::2], section[3::2], strict=False))
        for section in sections
        if section.head in (":action", ":durative-action")
    }
    names_by_derived = defaultdict[str, set[str]](set)
    for _, head, body in (section for section in sections if section.head == ":derived"):
        names_by_derived[head[0]].update(variable.name for variable in _iter_reads(body))
    readers, writers, steps = _AccessIndex(), _AccessIndex(), []
    for index, action in enumerate(plan):
        deadline.raise_if_expired()
        schema = schemas[action.verb]
        binding = dict(zip(_list_variables(schema.get(":parameters", ())), action.args, strict=True))
        condition, duration, effect = (
            _bind_variables(part, binding)
            for part in (
                schema.get(":precondition") or schema.get(":condition", []),
                schema.get(":duration", []),
                schema.get(":effect", []),
            )
        )
        reads, writes = {*_iter_reads(condition), *_iter_reads(duration)}, set[_Variable]()
        _collect_effect(effect, reads, writes)
        _add_derived_reads(reads, names_by_derived)
        predecessors = writers.find_steps(reads | writes) | readers.find_steps(writes)
        readers.add_step(index, reads)
        writers.add_step(index, writes)
        conditions = dict.fromkeys(map(format_expression, _iter_start_conditions(condition, writes)))
        steps.append(TreeStep(action.verb, str(Step(*action[:2])), [*conditions], (), predecessors))
    return steps


def _list_variables(typed_list: Sequence[Any]) -> list[str]:
    return [item for item in typed_list if isinstance(item, str) and item.startswith("?")]


def _bind_variables(expression: Any, binding: Binding) -> Any:
    match expression:
        case str():
            return binding.get(expression, expression)
        case ["forall" | "exists", list() as declared, _]:
            binding = {name: value for name, value in binding.items() if name not in declared}
    return [_bind_variables(part, binding) for part in expression]


def _iter_reads(expression: Any) -> Iterator[_Variable]:
    match expression:
        case str():  # It may be a function without parentheses.
            yield _Variable(expression, ())
        case ["forall" | "exists" | "at" | "over", _, list() as body]:
            yield from _iter_reads(body)
        case [operator, *operands] if operator in _OPERATORS:
            for operand in operands:
                yield from _iter_reads(operand)
        case [name, *args]:
            yield _Variable(name, _ANY_ARGUMENTS if _list_variables(args) else tuple(args))


def _collect_effect(effect: Any, reads: set[_Variable], writes: set[_Variable]) -> None:
    match effect:
        case ["and", *parts]:
            for part in parts:
                _collect_effect(part, reads, writes)
        case ["forall" | "at", _, list() as body]:
            _collect_effect(body, reads, writes)
        case ["when", condition, body]:
            reads.update(_iter_reads(condition))
            _collect_effect(body, reads, writes)
        case [operator, target, amount] if operator in _ASSIGNMENTS:
            reads.update(_iter_reads(amount))
            writes.update(variable for variable in _iter_reads(target) if variable.name != "total-cost")
        case _:
            writes.update(_iter_reads(effect))


def _add_derived_reads(reads: set[_Variable], names_by_derived: dict[str, set[str]]) -> None:
    pending = list(reads)
    while pending:
        variables = {_Variable(name, _ANY_ARGUMENTS) for name in names_by_derived.get(pending.pop().name, ())}
        pending += variables - reads
        reads |= variables


def _iter_start_conditions(condition: Any, writes: set[_Variable]) -> Iterator[Any]:
    """Yield the conjuncts of `condition` that must hold just before a step that changes `writes` starts."""
    match condition:
        case ["and", *parts]:
            for part in parts:
                yield from _iter_start_conditions(part, writes)
        case ["at", "start", list() as body]:
            yield from _iter_start_conditions(body, writes)
        case ["over", "all", list() as body]:  # The step's own start effects may establish it.
            written_names = {variable.name for variable in writes}
            for part in _iter_start_conditions(body, writes):
                if written_names.isdisjoint(variable.name for variable in _iter_reads(part)):
                    yield part
        case [] | ["at", "end", list()] | ["=", str(), str()] | ["not", ["=", str(), str()]]:
            pass
        case _:
            yield condition
