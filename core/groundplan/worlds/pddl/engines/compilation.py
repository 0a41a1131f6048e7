"""Compiles a request's constraints into action schemas, so that any engine observes them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from groundplan.logic.atoms import Action, Fact
from groundplan.logic.formulas import AtLeast, Condition, Formula
from groundplan.logic.goal import Goal
from groundplan.worlds.pddl.notation import Atom, ScheduledStep, schedule_step
from groundplan.worlds.pddl.problem import PddlProblem, get_scene
from groundplan.worlds.pddl.scene import PddlScene
from groundplan.worlds.pddl.schemas import ActionSchema, Effect
from groundplan.worlds.pddl.type_hierarchy import ROOT_TYPE

_AUXILIARY_PREFIX = "groundplan--"


@dataclass
class CompiledTask:
    """A problem without constraints. Engines see each action as `a<index>` and each object as `o<index>`."""

    scene: PddlScene
    predicates: dict[str, Sequence[str]]
    initial_facts: list[Atom]
    goal: list[Condition]
    actions: list[tuple[str, ActionSchema]] = field(default_factory=list)
    """Each schema after the name of the action that it stands for; "" for an auxiliary one."""

    def declare_atom(self, name: str, args: Sequence[str] = ()) -> Atom:
        """Declare an auxiliary predicate for `name`, and return its atom with `args`."""
        self.predicates[_AUXILIARY_PREFIX + name] = [ROOT_TYPE] * len(args)
        return Atom(_AUXILIARY_PREFIX + name, tuple(args))

    def decode_plan(self, steps: Iterable[tuple[Action, float | None, float | None]]) -> list[ScheduledStep]:
        """Return an engine's `steps`, each with its start and duration, in the names of the problem."""
        objects = list(self.scene.objects)
        return [
            schedule_step(Action(verb, tuple(objects[int(name[1:])] for name in step.args)), start, duration)
            for step, start, duration in steps
            if (verb := self.actions[int(step.verb[1:])][0])
        ]


def compile_task(
    problem: PddlProblem, deferred_stages: Sequence[int], *, is_sequential: bool
) -> CompiledTask:
    """Return `problem` with its constraints compiled away.

    The stages at the indexes `deferred_stages` stay false until the preceding stage is reached. With
    `is_sequential`, durative actions do not overlap and have their default durations.
    """
    scene, goal = get_scene(problem), problem.goal
    task = CompiledTask(
        scene,
        {name: types for name, types in scene.predicates.items() if name != "="},
        [Atom(*fact) for fact in sorted(scene.initial_facts)],
        [part.condition if isinstance(part, Formula) else part for part in goal.conditions],
    )
    # Every state of a plan either precedes an event or is final.
    invariants: list[Condition] = [fact.negate() for fact in goal.avoid_facts]
    task.goal += invariants
    reached = [task.declare_atom(f"reached{index}") for index in range(len(goal.ordered_goals))]
    for index in deferred_stages:
        negated_facts = (fact.negate() for fact in goal.ordered_goals[index].facts)
        invariants.append(AtLeast(1, (reached[index - 1], *negated_facts)))
    idle = [task.declare_atom("idle")] if is_sequential and scene.is_temporal else []
    task.initial_facts += idle
    for name, schema in scene.schemas.items():
        if goal.is_verb_allowed(name):
            conditions = [*invariants, *_compile_argument_constraints(task, goal, name), *idle]
            task.actions.append((name, _constrain_schema(schema, conditions, invariants, idle)))
    _compile_required_actions(task, goal)
    for index, stage in enumerate(goal.ordered_goals):
        preconditions = (*stage.facts, *reached[:index][-1:], *idle)
        task.actions.append(("", extend_schema(ActionSchema({}, (), ()), preconditions, [reached[index]])))
    task.goal += reached[-1:]
    return task


def extend_schema(
    schema: ActionSchema, conditions: Iterable[Condition], literals: Iterable[Atom] = ()
) -> ActionSchema:
    """Return `schema` with the additional preconditions `conditions` and effects `literals`."""
    effects = (*schema.effects, *(Effect({}, None, literal) for literal in literals))
    return schema._replace(preconditions=(*schema.preconditions, *conditions), effects=effects)


def _constrain_schema(
    schema: ActionSchema,
    start_conditions: list[Condition],
    end_conditions: list[Condition],
    locks: list[Atom],
) -> ActionSchema:
    """Return `schema` with more conditions. If it is durative, `locks` are false while it runs."""
    if not (durative := schema.durative):
        return extend_schema(schema, start_conditions)
    durative = durative._replace(end=extend_schema(durative.end, end_conditions, locks))
    if locks:
        default = durative.duration[0]
        template = f"(= {default.predicate.partition(' ')[2]}"
        durative = durative._replace(
            duration=tuple(dict.fromkeys((Atom(template, default.args), *durative.duration[1:])))
        )
    return extend_schema(
        schema._replace(durative=durative), start_conditions, (lock.negate() for lock in locks)
    )


def _compile_argument_constraints(task: CompiledTask, goal: Goal, verb: str) -> list[Fact]:
    """Return static preconditions that exclude the avoided objects and the excluded actions of `verb`."""
    parameters, conditions = list(task.scene.schemas[verb].parameters), list[Fact]()
    if goal.avoid_objects and parameters:
        if _AUXILIARY_PREFIX + "allowed" not in task.predicates:
            allowed_objects = (name for name in task.scene.objects if name not in goal.avoid_objects)
            task.initial_facts += [task.declare_atom("allowed", [name]) for name in allowed_objects]
        conditions += [task.declare_atom("allowed", [parameter]) for parameter in parameters]
    if argument_lists := sorted(args for name, args in goal.excluded_actions if name == verb):
        name = f"excluded{len(task.actions)}"
        task.initial_facts += [task.declare_atom(name, args) for args in argument_lists]
        conditions.append(task.declare_atom(name, parameters).negate())
    return conditions


def _compile_required_actions(task: CompiledTask, goal: Goal) -> None:
    """Add to `task` a copy of each action that satisfies an entry of `must_do`, whose start records that."""
    schemas, previous = dict(task.actions), list[Atom]()
    for index, required_action in enumerate(goal.must_do):
        done = task.declare_atom(f"done{index}")
        for verb, args in required_action.options:
            if schema := schemas.get(verb):
                equalities = (Atom("=", pair) for pair in zip(schema.parameters, args, strict=False))
                task.actions.append((verb, extend_schema(schema, (*previous, *equalities), [done])))
        previous = [done]
    task.goal += previous
