"""Builds the trajectory route from its config, with the same strategies as the other routes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from groundplan.api.cost_programs import CostProgram, SolverName
from groundplan.config.schema import ModelStep, Route
from groundplan.control.prompting import STYLES_BY_SOLVER, TEMPLATE_DIRECTORY, CostProgramPrompter
from groundplan.control.tasks import TemplateProposer, TrajectoryTask
from groundplan.errors import create_field_error
from groundplan.models.defaults import build_query_template
from groundplan.pipeline.proposers import Candidate, PartialProposer, Proposer
from groundplan.pipeline.proposers.conversations import Conversation, DirectConversation, TwoStepConversation
from groundplan.pipeline.proposers.model import ModelProposer
from groundplan.pipeline.routing import StrategyBuilder
from groundplan.pipeline.strategies.first_verified import FirstVerified
from groundplan.runtime.context import Context


@dataclass(frozen=True)
class _SolverDispatcher(PartialProposer):
    """Selects the solver for a task, and asks the proposer whose prompt suits that solver."""

    proposers: Mapping[SolverName, Proposer]
    default_solver: SolverName | None

    def can_propose(self, task: Any) -> bool:
        """Return whether `task` has no program yet, and its solver takes one from a model."""
        return task.request.cost_program is None and task.request.solver in (None, *self.proposers)

    async def propose_answer(self, task: TrajectoryTask, context: Context) -> Candidate[CostProgram]:
        """Return a model's program for `task`, validated with the selected solver."""
        assert task.summary
        solver = task.request.solver or self.default_solver or task.summary.default_solver
        task = replace(task, request=task.request.model_copy(update={"solver": solver}))
        candidate = await self.proposers[solver].propose_answer(task, context)
        await candidate.get_validation_result(task, context)
        return candidate


def build_trajectory_strategy(builder: StrategyBuilder, route: Route) -> FirstVerified:
    """Return the proposer that implements `route`, with the models and templates of `builder`."""
    steps: list[Proposer] = [
        TemplateProposer() if isinstance(step, str) else _build_model_step(builder, step, route.rules)
        for step in route.steps
    ]
    return FirstVerified(steps, route.rules)


def _build_model_step(builder: StrategyBuilder, step: ModelStep, use_rules: bool) -> Proposer:
    if step.prompt == "official":
        raise create_field_error("prompt", "trajectories have no `official` prompt")
    builder.templates.check_style(TEMPLATE_DIRECTORY, "trajectories", step.prompt)
    chain = builder.build_chain(*step.model)
    proposers = {}
    for solver, solver_style in STYLES_BY_SOLVER.items():
        prompter = CostProgramPrompter(
            builder.templates, solver_style if step.prompt == "auto" else step.prompt
        )
        conversation: Conversation = DirectConversation(chain)
        if prompter.style == STYLES_BY_SOLVER["mpc"]:
            stage_prompts = (
                prompter.render_template(name, {}) for name in ("motion_descriptor", "reward_coder")
            )
            conversation = TwoStepConversation(chain, *stage_prompts)
        model_proposer = ModelProposer(conversation, prompter, build_query_template(step))
        proposers[solver] = builder.apply_strategies(model_proposer, step, use_rules)
    solvers_by_style = {style: solver for solver, style in STYLES_BY_SOLVER.items()}
    return _SolverDispatcher(proposers, solvers_by_style.get(step.prompt))
