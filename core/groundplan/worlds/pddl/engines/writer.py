"""Writes a compiled task as PDDL text in a plain form that every engine reads."""

import re
from collections.abc import Iterable, Mapping, Sequence

from groundplan.logic.atoms import Fact
from groundplan.logic.formulas import AtLeast, Condition
from groundplan.worlds.pddl.engines.compilation import CompiledTask
from groundplan.worlds.pddl.notation import QuantifiedCondition
from groundplan.worlds.pddl.numeric import (
    TOLERANCE,
    TOTAL_TIME,
    Operation,
    format_template,
    is_numeric,
    parse_template,
)
from groundplan.worlds.pddl.scene import create_value_fact
from groundplan.worlds.pddl.schemas import ActionSchema, Effect

_REQUIREMENTS = (
    ":typing :adl :fluents :durative-actions :duration-inequalities "
    ":timed-initial-literals :derived-predicates"
)
_TEMPLATE_FUNCTION = re.compile(r"(?<=\()[^\s()]++")


class TaskWriter:
    """Formats `task`, with generated names in place of all of the user's, which an engine
    might not accept. With `is_tolerant`, conditions treat values within `TOLERANCE` as equal.
    """

    def __init__(self, task: CompiledTask, *, is_tolerant: bool = False) -> None:
        self._task, self._scene, self._is_tolerant = task, task.scene, is_tolerant
        self._terms = {name: f"o{index}" for index, name in enumerate(task.scene.objects)}
        self._predicates = {name: f"p{index}" for index, name in enumerate(task.predicates)} | {"=": "="}
        functions = (name for name in task.scene.functions if name != TOTAL_TIME)
        self._functions = {name: f"f{index}" for index, name in enumerate(functions)}
        self._types = {name: f"t{index}" for index, name in enumerate(task.scene.types.parents)}
        self._types["object"] = "object"

    def format_domain(self) -> str:
        """Return the text of the domain. All objects are its constants, since constraints name them."""
        scene = self._scene
        types = [
            f"{self._types[name]} - {self._types[parent]}"
            for name, parents in scene.types.parents.items()
            for parent in sorted(parents - {"object", name}) or ["object"]
            if name != "object"
        ]
        sections = {
            "requirements": _REQUIREMENTS,
            "types": " ".join(types),
            "constants": self._format_typed_list(scene.objects),
            "predicates": self._format_signatures(self._task.predicates, self._predicates),
            "functions": self._format_signatures(scene.functions, self._functions),
        }
        lines = [f"(:{name} {text})" for name, text in sections.items() if text]
        for name, predicate in scene.derived_predicates.items():
            for parameters, condition in predicate.rules:
                head = f"({self._predicates[name]} {self._format_typed_list(parameters)})"
                lines.append(f"(:derived {head} {self._format_condition(condition)})")
        lines += [self._format_action(f"a{i}", schema) for i, (_, schema) in enumerate(self._task.actions)]
        return "\n".join(("(define (domain task)", *lines, ")"))

    def format_problem(self) -> str:
        """Return the text of the problem."""
        scene = self._scene
        values = (create_value_fact(*entry) for entry in scene.function_values.items())
        init = list(map(self._format_literal, (*self._task.initial_facts, *values)))
        for time, schema in scene.timed_literals:
            literals = (self._format_literal(effect.literal) for effect in schema.effects)
            init += [f"(at {format_template(time)} {text.replace('(assign ', '(= ')})" for text in literals]
        metric = ""
        if scene.metric:
            template, args, _ = scene.metric.expression
            expression = self._fill_template(format_template(parse_template(template).operands[1]), args)
            metric = f"(:metric {'maximize' if scene.metric.is_maximized else 'minimize'} {expression})"
        goal = _format_and(map(self._format_condition, self._task.goal))
        return "\n".join(
            ("(define (problem task) (:domain task) (:init", *init, f") (:goal {goal}) {metric})")
        )

    def _format_action(self, name: str, schema: ActionSchema) -> str:
        header = f"{name} :parameters ({self._format_typed_list(schema.parameters)})"
        if not (durative := schema.durative):
            condition = _format_and(map(self._format_condition, schema.preconditions))
            effect = _format_and(self._format_effect(effect, "{}") for effect in schema.effects)
            return f"(:action {header} :precondition {condition} :effect {effect})"
        start, invariant, end = "(at start {})", "(over all {})", "(at end {})"
        conditions = {
            start: schema.preconditions,
            invariant: durative.invariants,
            end: durative.end.preconditions,
        }
        effects = {start: schema.effects, end: durative.end.effects}
        bounds = list(map(self._format_literal, durative.duration))
        duration = _format_and(bounds) if len(bounds) > 1 else bounds[0]
        condition = _format_and(
            time.format(self._format_condition(part)) for time, parts in conditions.items() for part in parts
        )
        effect = _format_and(
            self._format_effect(part, time) for time, parts in effects.items() for part in parts
        )
        return f"(:durative-action {header} :duration {duration} :condition {condition} :effect {effect})"

    def _format_effect(self, effect: Effect, time: str) -> str:
        text = time.format(self._format_literal(effect.literal))
        if effect.condition is not None:
            text = f"(when {time.format(self._format_condition(effect.condition))} {text})"
        if effect.variables:
            variables = dict(zip(effect.variables, effect.variable_types, strict=True))
            text = f"(forall ({self._format_typed_list(variables)}) {text})"
        return text

    def _format_condition(self, condition: Condition) -> str:
        if isinstance(condition, Fact):
            if self._is_tolerant and is_numeric(condition):
                return self._format_tolerant_comparison(condition)
            return self._format_literal(condition)
        if isinstance(condition, QuantifiedCondition):
            variable = self._format_typed_list({condition.variable: condition.type_name})
            return f"({condition.quantifier} ({variable}) {self._format_condition(condition.body)})"
        assert isinstance(condition, AtLeast)
        parts = " ".join(map(self._format_condition, condition.parts))
        return f"({'and' if condition.count == len(condition) else 'or'} {parts})"

    def _format_tolerant_comparison(self, fact: Fact) -> str:
        symbol, operands = parse_template(fact.predicate)
        difference = Operation("-", operands)
        bounds = (
            Operation(bound, (difference, TOLERANCE if bound in ("<=", ">") else -TOLERANCE))
            for bound in ((">=", "<=") if symbol == "=" else (symbol,))
        )
        text = _format_and(self._fill_template(format_template(bound), fact.args) for bound in bounds)
        return text if fact.positive else f"(not {text})"

    def _format_literal(self, fact: Fact) -> str:
        if is_numeric(fact):
            text = self._fill_template(format_template(parse_template(fact.predicate)), fact.args)
        else:
            text = f"({' '.join((self._predicates[fact.predicate], *map(self._format_term, fact.args)))})"
        return text if fact.positive else f"(not {text})"

    def _fill_template(self, template: str, args: Sequence[str]) -> str:
        renamed = _TEMPLATE_FUNCTION.sub(lambda name: self._functions.get(name[0], name[0]), template)
        return renamed.format(*map(self._format_term, args))

    def _format_term(self, term: str) -> str:
        return self._terms.setdefault(term, f"?v{len(self._terms)}")

    def _format_signatures(self, table: Mapping[str, Sequence[str]], names: Mapping[str, str]) -> str:
        """Return the declarations of `table`. Parameters have no types: groundplan has
        checked the arguments.
        """
        return " ".join(
            f"({' '.join((names[name], *(f'?x{index}' for index in range(len(types)))))})"
            for name, types in table.items()
            if name in names
        )

    def _format_typed_list(self, type_by_term: Mapping[str, str]) -> str:
        def format_type(type_name: str) -> str:
            alternatives = " ".join(self._types[name] for name in type_name.split("|"))
            return f"(either {alternatives})" if "|" in type_name else alternatives

        return " ".join(
            f"{self._format_term(term)} - {format_type(name)}" for term, name in type_by_term.items()
        )


def _format_and(parts: Iterable[str]) -> str:
    return f"({' '.join(('and', *parts))})"
