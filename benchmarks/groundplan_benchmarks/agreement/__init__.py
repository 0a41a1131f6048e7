"""Agreement of groundplan's check of benchmark answers with the official scorer, on mutated answers."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal, NamedTuple

from groundplan.config.options import create_option
from groundplan.eai.referee.official import NO_SCORED_TASK_MESSAGE
from groundplan.eai.scoring import ScoreResult, benchmark_prompts, score_file
from groundplan.errors import InvalidRequest
from groundplan.pipeline.prompt_adapter import BenchmarkAdapter
from groundplan.pipeline.proposers.planner import find_partial_solution
from groundplan.planning.planner import find_plan
from groundplan.planning.subgoals import find_subgoals
from groundplan.playground.answers import build_answer_response, parse_model_output
from groundplan.runtime.deadline import Deadline
from groundplan.score_report import load_benchmark_adapter
from groundplan_benchmarks.agreement.mutations import MUTATION_NAMES, mutate_answer
from groundplan_benchmarks.harness.options import Seed

_TIMEOUT_S = 60


class ScoredMutant(NamedTuple):
    """A mutated answer, and the official scorer's reason for failing it or None."""

    identifier: str
    mutation: str
    prompt: str
    output: str
    official_failure: str | None


def run_benchmark(
    answers: Annotated[int, create_option("answers", "How many answers to mutate (300).", min=1)] = 300,
    world: Annotated[
        Literal["virtualhome", "behavior"], create_option("world", "The world (virtualhome).")
    ] = "virtualhome",
    module: Annotated[Literal["as", "sd"], create_option("module", "Actions or subgoals (as).")] = "as",
    seed: Seed = 0,
) -> dict[str, Any]:
    """Mutate the planner's answers to public prompts, and list each one that only one of the two accepts."""
    adapter = load_benchmark_adapter(world)
    return compare_verdicts(adapter, list(iter_scored_mutants(adapter, module, answers, Random(seed))))


def iter_scored_mutants(
    adapter: BenchmarkAdapter, module: str, answer_count: int, rng: Random
) -> Iterator[ScoredMutant]:
    """Yield `answer_count` mutants for `module`. Each run of the scorer takes one answer per task."""
    prompts, solve = benchmark_prompts(module, adapter.world), find_plan if module == "as" else find_subgoals
    while answer_count > 0:
        mutations, outputs = {}, {}
        for identifier in rng.sample(sorted(prompts), min(answer_count, len(prompts))):
            task: Any = adapter.parse_prompt(prompts[identifier])
            if steps := find_partial_solution(solve, task.problem, Deadline.from_timeout(_TIMEOUT_S)):
                name = mutations[identifier] = rng.choice(MUTATION_NAMES)
                outputs[identifier] = mutate_answer(name, steps, partial(adapter.format_answer, task), rng)
        if not (scored := _score_officially(outputs, adapter.world, module)):
            continue
        for identifier in sorted(outputs.keys() - scored.unscored_tasks):
            failure = scored.findings["failures"].get(identifier)
            yield ScoredMutant(
                identifier, mutations[identifier], prompts[identifier], outputs[identifier], failure
            )
            answer_count -= 1


def compare_verdicts(adapter: BenchmarkAdapter, mutants: Sequence[ScoredMutant]) -> dict[str, Any]:
    """Return how many of `mutants` get the official verdict from `adapter`, and each one that does not."""
    differences = []
    for mutant in mutants:
        failure = _check_answer(adapter, mutant)
        if bool(failure) != bool(mutant.official_failure):
            differences.append(
                {
                    "identifier": mutant.identifier,
                    "mutation": mutant.mutation,
                    "official": mutant.official_failure or "accepted",
                    "groundplan": failure or "accepted",
                    "output": mutant.output,
                }
            )
    return {
        "answers": len(mutants),
        "officially_accepted": sum(not mutant.official_failure for mutant in mutants),
        "agreements": len(mutants) - len(differences),
        "answers_by_mutation": dict(Counter(mutant.mutation for mutant in mutants)),
        "differences": differences,
    }


def _score_officially(outputs: dict[str, str], world: str, module: str) -> ScoreResult | None:
    """Return the official result for `outputs`, or None if the scorer skips all of their tasks."""
    if not outputs:
        return None
    with TemporaryDirectory() as directory:
        rows = [{"identifier": identifier, "llm_output": text} for identifier, text in outputs.items()]
        (path := Path(directory, "answers.json")).write_text(json.dumps(rows))
        try:
            return score_file(path, module, world=world, tasks=list(outputs))
        except InvalidRequest as error:
            if NO_SCORED_TASK_MESSAGE in error.detail:
                return None
            raise


def _check_answer(adapter: BenchmarkAdapter, mutant: ScoredMutant) -> str | None:
    """Return why the playground rejects `mutant`, or None if it accepts it."""
    task: Any = adapter.parse_prompt(mutant.prompt)
    try:
        answer, reading = parse_model_output(adapter, task, mutant.output)
    except InvalidRequest as error:
        return error.detail
    verdict = build_answer_response(task, answer, reading, None, Deadline.from_timeout(_TIMEOUT_S)).verdict
    return verdict.failure_message if verdict.status == "rejected" else None
