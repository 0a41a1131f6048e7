"""Ablation of the inference strategies around a student, on unseen tasks, with the models in this process."""

import asyncio
from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from itertools import islice
from typing import Any, NamedTuple

from groundplan.config.schema import ModelStep, Refine, Route, Vote
from groundplan.errors import InvalidRequest, create_field_error, format_unknown_name
from groundplan.pipeline.tasks import Task
from groundplan_training.common.local_model import LocalModel, load_checkpoint
from groundplan_training.text.dataset import read_dataset
from groundplan_training.text.generators import generate_tasks
from groundplan_training.text.metrics import score_answer
from groundplan_training.text.recipe import VERIFIABLE_MODULES
from groundplan_training.text.run_paths import TextRunPaths
from groundplan_training.text.scores import score_cases
from groundplan_training.text.serving import load_serve_config
from groundplan_training.text.training_context import TrainingContext

_BASE_MODEL_NAME = "untrained-base"
_STUDENT = "student"
_PLAIN_VOTE = Vote(samples=5)
_PERMUTED_VOTE = Vote(samples=9, permute=True, select="overlap")
_PERMUTED_VOTE_TEMPERATURE = 0.3
_PERMUTED_RETRIES = Refine(rounds=10, retry="permutation")


class AblationRuns(NamedTuple):
    """The runs of the `student`, and of the optional `evaluator` and `second_opinion` models."""

    student: TextRunPaths
    evaluator: TextRunPaths | None = None
    second_opinion: TextRunPaths | None = None


def run_ablation(runs: AblationRuns, count: int, seed: int, names: Collection[str] = ()) -> dict[str, Any]:
    """Return the percentage of `count` unseen tasks, generated from `seed`, that each strategy solves, and
    the numbers of tasks that it gains and loses against the student alone.

    `names` selects strategies (default: all). Those that need a model which `runs` lacks are omitted.

    Raises:
        InvalidRequest: A run is not trained for its role, or a name is unknown.
    """
    recipe = runs.student.recipe
    if recipe.test.module not in VERIFIABLE_MODULES or recipe.test.route not in recipe.get_routes("answers"):
        raise InvalidRequest(f"the student in {runs.student.root} is not trained on action plans or subgoals")
    if runs.evaluator and recipe.test.route not in runs.evaluator.recipe.get_routes("verdicts"):
        raise create_field_error("evaluator", f"{runs.evaluator.root} does not judge {recipe.test.route}")
    if runs.second_opinion and recipe.test.route not in runs.second_opinion.recipe.get_routes("answers"):
        cause = f"{runs.second_opinion.root} does not answer {recipe.test.route}"
        raise create_field_error("second_opinion", cause)
    if not runs.evaluator and recipe.test.route in recipe.get_routes("verdicts"):
        runs = runs._replace(evaluator=runs.student)
    routes = dict(_build_ablation_routes(runs))
    if unknown_names := [name for name in names if name not in routes]:
        raise create_field_error("only", format_unknown_name("strategy", unknown_names[0], routes))
    routes = {name: route for name, route in routes.items() if not names or name in (_STUDENT, *names)}

    training_context = TrainingContext(recipe, runs.student.root)
    tasks = list(islice(_generate_unseen_tasks(training_context, list(filter(None, runs)), seed), count))
    solved = asyncio.run(_solve_tasks(training_context, runs, routes, tasks))
    return {
        "route": recipe.test.route,
        "tasks": len(tasks),
        "accepted": {name: round(100 * len(each) / len(tasks), 1) for name, each in solved.items()},
        "gained": {name: len(each - solved[_STUDENT]) for name, each in solved.items()},
        "lost": {name: len(solved[_STUDENT] - each) for name, each in solved.items()},
    }


async def _solve_tasks(
    training_context: TrainingContext,
    runs: AblationRuns,
    routes: Mapping[str, Route],
    tasks: Sequence[tuple[str, Task[Any]]],
) -> dict[str, set[str]]:
    """Return the names of the `tasks` that each of `routes` solves."""

    async def solve_with_route(route_name: str) -> set[str]:
        strategy = training_context.build_strategy(runs.student.recipe.test, routes[route_name], models)
        solved_names = set()

        async def score_task(case: tuple[str, Task[Any]]) -> tuple[float, str | None]:
            task_name, task = case
            candidate = await strategy.propose_answer(task, training_context.create_request_context())
            score, error = score_answer(task, candidate.value, None)
            if score:
                solved_names.add(task_name)
            return score, error

        await score_cases([(case[0], case) for case in tasks], score_task, route_name)
        return solved_names

    runs_by_model = {
        **{role: run for role, run in runs._asdict().items() if run},
        _BASE_MODEL_NAME: runs.student,
    }
    used_names = {name for route in routes.values() for name in route.model_steps[0].model_names}
    async with AsyncExitStack() as stack:
        models = {
            name: await stack.enter_async_context(_load_model(runs_by_model[name], name == _BASE_MODEL_NAME))
            for name in used_names
        }
        return {route_name: await solve_with_route(route_name) for route_name in routes}


def _get_served_step(run: TextRunPaths) -> ModelStep:
    return load_serve_config(run).routes[run.recipe.test.route].model_steps[0]


def _load_model(run: TextRunPaths, is_base: bool) -> AbstractAsyncContextManager[LocalModel]:
    checkpoint = None if is_base else run.weights_directory
    return load_checkpoint(run.recipe, checkpoint, _get_served_step(run).max_tokens)


def _generate_unseen_tasks(
    training_context: TrainingContext, runs: Sequence[TextRunPaths], seed: int
) -> Iterator[tuple[str, Task[Any]]]:
    """Yield named tasks whose seeds differ from the training seeds and whose prompts duplicate neither a
    training prompt of `runs` nor each other.
    """
    test = training_context.recipe.test
    known_prompts = sorted(e.prompt[0]["content"] for run in runs for e in read_dataset(run, "finetuning"))
    for name, task in generate_tasks(
        training_context.worlds[test.world], test.module, training_context.wheel, f"unseen {seed}"
    ):
        text = training_context.prompters[test.world].build_prompt(task).text
        index = bisect_left(known_prompts, text)
        # An evaluator prompt starts with the task prompt.
        if index == len(known_prompts) or not known_prompts[index].startswith(text):
            known_prompts.insert(index, text)
            yield name, task


def _build_ablation_routes(runs: AblationRuns) -> Iterator[tuple[str, Route]]:
    """Yield `(name, route)` for the base model, the student alone, and the student with each strategy.

    Each model is named after its field in `runs`.
    """
    served_step = _get_served_step(runs.student).model_copy(update={"repair": False, "cleanup": False})

    def build_route(rules: bool = False, **fields: Any) -> Route:
        student_alone = {"model": [_STUDENT], "refine": None, "vote": None, "temperature": None}
        return Route(steps=[served_step.model_copy(update=student_alone | fields)], rules=rules)

    yield "base model", build_route(model=[_BASE_MODEL_NAME])
    yield _STUDENT, build_route()
    yield "plain voting", build_route(vote=_PLAIN_VOTE)
    yield "voting", build_route(vote=_PERMUTED_VOTE, temperature=_PERMUTED_VOTE_TEMPERATURE)
    if runs.evaluator:
        refine = _PERMUTED_RETRIES.model_copy(update={"evaluator": "evaluator"})
        yield "evaluator with feedback", build_route(refine=Refine(evaluator="evaluator"))
        yield "learned evaluator", build_route(refine=refine)
        if runs.second_opinion:
            filtered = refine.model_copy(update={"second_opinion": "second_opinion"})
            yield "confidence filter", build_route(refine=filtered)
    yield "rules choose among votes", build_route(rules=True, vote=_PLAIN_VOTE)
    yield "rules with retries", build_route(rules=True, refine=_PERMUTED_RETRIES)
    if runs.student.recipe.test.module == "actions":
        yield "rules with repair", build_route(rules=True, repair=True)
