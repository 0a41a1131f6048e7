"""Builds a plan's storyboard: the rendered initial scene, and the changes after each step."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from pydantic import BaseModel, Field

from groundplan import api
from groundplan.language.household import HOUSEHOLD_LEXICON
from groundplan.language.lexicon import make_key
from groundplan.logic.atoms import Action, Fact
from groundplan.logic.formulas import Formula, find_witness, iter_condition_facts
from groundplan.logic.goal import RequiredAction
from groundplan.logic.rendering import ObjectView
from groundplan.logic.verdict import create_rejected_verdict
from groundplan.logic.world import Scene
from groundplan.planning.problem import Problem, SearchNode
from groundplan.planning.validation import validate_plan
from groundplan.playground.goal_failures import explain_verdict
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.protocol import RendererProvider


class StoryboardFrame(api.StepChange):
    """The state diff of one step, and the objects to redraw."""

    objects: list[str] = Field(description="The action's arguments")
    object_views: dict[str, ObjectView | None] = Field(
        description="Objects to redraw; null for a removed object"
    )


class GoalProgress(BaseModel):
    """One stage, goal condition or required action, and the steps at which it is satisfied."""

    text: str
    is_action: bool
    stage_index: int | None = Field(None, description="Its index in `ordered_goals`, if it is a stage")
    toggle_steps: list[int] = Field(
        description="Step counts at which it toggles; the first makes it satisfied"
    )


class Storyboard(api.Response):
    """A plan's verdict, initial scene, per-step changes and goal progress."""

    side_effects: list[str]
    object_views: dict[str, ObjectView] = Field(description="The objects in the initial state")
    referenced_objects: list[str] = Field(description="The objects that the goals and the plan name")
    aliases: dict[str, list[str]] = Field(description="Other names of each object kind, for the search")
    goal_progress: list[GoalProgress]
    changes: list[StoryboardFrame] = Field(description="One entry per executed step")


def build_storyboard(
    provider: RendererProvider, problem: Problem[Any], steps: Sequence[str], deadline: Deadline
) -> Storyboard:
    """Execute `steps` in `problem`, and return their storyboard, drawn by the renderer of `provider`.

    An unparsable step counts as a failed step, so that the preceding steps are still shown.
    """
    scene = problem.scene
    plan, parse_error = _parse_plan_prefix(scene, steps)
    verdict, node = validate_plan(problem, plan, deadline)
    nodes = node.get_path()
    if parse_error and len(nodes) > len(plan):
        verdict = create_rejected_verdict(len(plan), parse_error)
    verdict = explain_verdict(verdict, problem, node)

    renderer = provider.create_renderer(scene)
    object_views = {
        name: view
        for name in renderer.get_object_names()
        if (view := renderer.describe_object(scene.initial_state, name))
    }
    current: dict[str, ObjectView | None] = dict(object_views)
    frames = []
    for before, action, after in node.iter_transitions():
        deadline.raise_if_expired()
        added, removed = scene.diff_states(before.state, after.state)
        affected_names = dict.fromkeys(
            (scene.robot, *(name for fact in added + removed for name in fact.args))
        )
        redrawn = {
            name: view
            for affected_name in affected_names
            for name in (affected_name, *renderer.get_dependent_objects(affected_name))
            if (view := renderer.describe_object(after.state, name)) != current.get(name)
        }
        current |= redrawn
        facts = {"added": list(map(str, added)), "removed": list(map(str, removed))}
        frames.append(
            StoryboardFrame(action=str(action), objects=list(action.args), object_views=redrawn, **facts)
        )

    return Storyboard(
        verdict=verdict,
        side_effects=[str(effect.fact) for effect in problem.get_side_effects(node)],
        object_views=object_views,
        referenced_objects=_get_referenced_objects(problem, plan),
        aliases=_find_aliases({view.kind for view in object_views.values()}),
        goal_progress=_compute_goal_progress(problem, nodes, deadline),
        changes=frames,
    )


def _find_aliases(kinds: Iterable[str]) -> dict[str, list[str]]:
    """Return the synonyms of each of `kinds`, and the names that the instruction parser replaces with it."""
    names_by_key: dict[str, list[str]] = {}
    groups = [(names, names) for names in HOUSEHOLD_LEXICON.synonyms]
    synonyms = {name: names for names in HOUSEHOLD_LEXICON.synonyms for name in names}
    for name, targets in HOUSEHOLD_LEXICON.substitutes.items():
        groups.append((targets, synonyms.get(name, [name])))
    for targets, aliases in groups:
        for target in targets:
            names_by_key.setdefault(make_key([target]), []).extend(aliases)
    keys = {kind: make_key(kind.partition(".")[0].lower().split("_")) for kind in kinds}
    return {kind: names_by_key[key] for kind, key in keys.items() if key in names_by_key}


def _parse_plan_prefix(scene: Scene[Any], steps: Sequence[str]) -> tuple[list[Action], str | None]:
    plan: list[Action] = []
    for step in steps:
        try:
            plan.append(scene.parse_action(step))
        except ValueError as error:
            return plan, str(error)
    return plan, None


def _get_referenced_objects(problem: Problem[Any], plan: Sequence[Action]) -> list[str]:
    goal = problem.goal
    formula_facts = (fact for formula in goal.formulas for fact in iter_condition_facts(formula.condition))
    stage_facts = (fact for stage in goal.ordered_goals for fact in stage.facts)
    options = (option for required_action in goal.must_do for option in required_action.options)
    atoms: tuple[Action | Fact, ...] = (
        *plan,
        *goal.facts,
        *stage_facts,
        *formula_facts,
        *options,
        *goal.avoid_facts,
    )
    return list(dict.fromkeys((*(name for atom in atoms for name in atom.args), *goal.avoid_objects)))


def _compute_goal_progress(
    problem: Problem[Any], nodes: Sequence[SearchNode[Any]], deadline: Deadline
) -> list[GoalProgress]:
    def is_satisfied(part: Fact | Formula | RequiredAction, index: int, node: SearchNode[Any]) -> bool:
        if isinstance(part, RequiredAction):
            return node.completed_required_count > index
        condition = part.condition if isinstance(part, Formula) else part
        return find_witness(condition, partial(problem.scene.evaluate_fact, node.state)) is not None

    stage_counts = [problem.count_reached_stages(node) for node in nodes]
    progress = [
        GoalProgress(
            text=str(stage),
            is_action=False,
            stage_index=index,
            toggle_steps=[step for step, count in enumerate(stage_counts) if count > index][:1],
        )
        for index, stage in enumerate(problem.goal.ordered_goals)
    ]
    for parts in (problem.goal.conditions, problem.goal.must_do):
        for index, part in enumerate(parts):
            toggle_steps: list[int] = []
            for step_count, node in enumerate(nodes):
                deadline.raise_if_expired()
                if is_satisfied(part, index, node) != len(toggle_steps) % 2:
                    toggle_steps.append(step_count)
            progress.append(
                GoalProgress(
                    text=str(part), is_action=isinstance(part, RequiredAction), toggle_steps=toggle_steps
                )
            )
    return progress
