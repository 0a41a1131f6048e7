"""Serves the goals route of the PDDL world with the instruction parser."""

from typing import Any

from groundplan.logic.interpretation import Interpretation
from groundplan.pipeline.proposers import Candidate, PartialProposer
from groundplan.pipeline.proposers.interpreter import MissingInterpreterProposer
from groundplan.pipeline.tasks import Task
from groundplan.runtime.context import Context
from groundplan.runtime.deadline import Deadline
from groundplan.worlds.pddl.json_scene import JsonScene
from groundplan.worlds.pddl.notation import parse_atom
from groundplan.worlds.pddl.problem import add_constraints, get_scene
from groundplan.worlds.pddl.scene_problem import parse_scene_problem
from groundplan.worlds.pddl.tasks import SceneInstruction, TranslationTask


class PddlInterpreterProposer(PartialProposer):
    """Interprets an instruction that comes with a `scene`. Without one, only a model can."""

    def can_propose(self, task: Task[Any]) -> bool:
        """Return whether `task` has a scene."""
        return isinstance(task, TranslationTask) and task.scene_instruction is not None

    async def propose_answer(self, task: TranslationTask, context: Context) -> Candidate[Interpretation]:
        """Return the interpretation of `task`. Raises Unsure, or Unavailable if it has no scene."""
        if task.scene_instruction is None:
            return await MissingInterpreterProposer().propose_answer(task, context)
        with context.record_stage(task.module, "interpreter"):
            interpretation = await context.worker_pool.run_job(
                interpret_instruction, task.domain, task.scene_instruction, deadline=context.deadline
            )
        return Candidate(interpretation, interpretation.source)


def interpret_instruction(domain: str, request: SceneInstruction, deadline: Deadline) -> Interpretation:
    """Return the goals of `request` in the PDDL text `domain`. Raises InvalidRequest, TooLarge or Unsure."""
    # Imported here, so that a server that never gets an instruction does not load the parser.
    from groundplan.worlds.pddl.language.interpreter import PddlInterpreter
    from groundplan.worlds.pddl.language.scene_index import SceneDescription

    scene: JsonScene = request.scene
    rules = get_scene(parse_scene_problem(domain, scene, (), deadline))
    attributes = {entry.name: entry.attributes for entry in scene.objects if entry.attributes}
    values = {parse_atom(term): value for term, value in scene.values.items()}
    description = SceneDescription(domain, rules.objects, rules.initial_facts, attributes, values)
    interpretation = PddlInterpreter(description, request.vocabulary).interpret_instruction(request.text)
    if interpretation.source == "library":  # A configured example may name what this scene lacks.
        problem = parse_scene_problem(domain, scene, interpretation.goals, deadline)
        add_constraints(
            problem, interpretation.must_do, interpretation.avoid, None, interpretation.ordered_goals
        )
    return interpretation
