"""Scorers for goal interpretation, action sequencing and subgoal decomposition."""

import ast
import json
import multiprocessing
import random
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from ..official import WORKER_COUNT, Answers, Json
from ..rates import allow_empty_categories, replace_undefined_rates


def write_json(path: str, value: object) -> str:
    """Write `value` as JSON to `path`, creating parent directories, and return `path`."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(value))
    return path


def map_in_parallel(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Return `function(item)` for each of `items`, computed in a process pool."""
    with multiprocessing.Pool(WORKER_COUNT) as pool:
        return pool.map(function, items, chunksize=1)


def score_goal_interpretation(answers: Answers) -> Json:
    """Return the F1 score of `answers`, the official summary, and the failure reason and goal matches of each
    failed task.
    """
    from behavior_eval.evaluation.goal_interpretation.scripts import evaluate_results as gi

    data = gi.goal_interpretation_data()
    rows, failures, matches, task_counts = [], {}, {}, {}
    for identifier, text in answers.items():
        gold = data.demo_to_conds[identifier]["goal_conditions"]
        goals, is_unparseable = gi.parse_json(text, "")
        row = {"identifier": identifier, "llm_output": goals, "reference": gold}
        try:
            counts = gi.evaluate_dataset([row], data)[0]["overall"]
        except Exception:  # JSON of the wrong shape
            row["llm_output"], is_unparseable = {}, True
            counts = gi.evaluate_dataset([row], data)[0]["overall"]
        rows.append(row)
        task_counts[identifier] = [
            counts[f"num_{name}_conditions"] for name in ("satisfied", "false_positive", "unsatisfied")
        ]
        if is_unparseable:
            failures[identifier] = "unparseable"
        elif counts["overall_confusion_metrics"]["f1_score"] < 1:
            missed, extra = counts["num_unsatisfied_conditions"], counts["num_false_positive_conditions"]
            failures[identifier] = f"{missed} goals missed, {extra} extra"
            lists = zip(("hit", "missed", "surplus"), gi.evaluate_goals(goals, gold), strict=False)
            matches[identifier] = {name: [*map(_format_condition, conditions)] for name, conditions in lists}
    official = gi.evaluate_dataset(rows, data)[0]
    f1 = official["overall"]["overall_confusion_metrics"]["f1_score"]
    return {
        "score": 100 * f1,
        "official": official,
        "failures": failures,
        "matches": matches,
        "task_counts": task_counts,
    }


def _format_condition(condition: Any) -> str:
    match condition:
        case ["not", [*_] as inner]:
            return f"not {_format_condition(inner)}"
        case [name, *arguments]:
            return f"{name}({', '.join(map(str, arguments))})"
    return str(condition)


def _format_error_types(error_types: list[Any]) -> str:
    return " ".join(dict.fromkeys(str(error_type).removeprefix("ErrorType.") for error_type in error_types))


def evaluate_action_plan(answer: tuple[str, str]) -> tuple[Json, str | None]:
    """Evaluate `answer`, a pair of task identifier and plan text.

    Return the official record and the failure reason, or None for success.
    """
    from behavior_eval.evaluation.action_sequencing.action_sequence_evaluator import ActionSequenceEvaluator

    identifier, text = answer
    evaluator = ActionSequenceEvaluator(demo_name=identifier)
    try:
        ast.literal_eval(
            text[text.find("[") : text.find("]") + 1]
        )  # the official parser passes this to eval()
        record = evaluator.evaluate_all(text)
    except Exception as error:
        return ActionSequenceEvaluator(demo_name=identifier).evaluate_all(
            "[]"
        ), f"unparseable: {type(error).__name__}"
    if record["goal_rst"]["all_goal_satisfied_graph"]:
        return record, None
    for error_type in ("parsing", "hullucination", "arguments"):
        if record["error_type"][error_type]:
            return record, record["error_type"][error_type]
    if not record["error_type"]["execution_success"]:
        step = record["execution_info"][-1]
        reason = step["errors"][0]["error_reason"].split("Traceback")[0]
        error_type = _format_error_types([step["errors"][0]["error_type"]])
        return record, f"{error_type} at step {step['step'] + 1}, {step['action']} {step['object']}: {reason}"
    return record, f"goal not met: {record['target_state'][record['satisfication_info']['unsatisfied'][0]]}"


def score_action_sequencing(answers: Answers) -> Json:
    """Return the success rate of `answers`, the official summary, and the failure reason of each
    failed task.
    """
    from behavior_eval.evaluation.action_sequencing.scripts.evaluate_results import evaluate_one_llm

    results = dict(zip(answers, map_in_parallel(evaluate_action_plan, answers.items()), strict=True))
    # Given a complete log and no answers, the official entry point only aggregates the results.
    summary_keys = ("error_type", "goal_rst")
    write_json(
        "log/as.json",
        [{"identifier": i, "llm_rst": {k: r[k] for k in summary_keys}} for i, (r, _) in results.items()],
    )
    official = evaluate_one_llm(write_json("as.json", []), result_dir=".")
    failures = {i: reason for i, (_, reason) in results.items() if reason}
    return {"score": 100 * (1 - len(failures) / len(answers)), "official": official, "failures": failures}


def evaluate_subgoal_plan(answer: tuple[str, str]) -> tuple[Json, str | None]:
    """Evaluate `answer`, a pair of task identifier and subgoal text.

    Return the official record and the failure reason, or None for success.
    """
    from behavior_eval.evaluation.subgoal_decomposition.subgoal_sim_utils import evaluate_task

    identifier, text = answer
    random.seed(0)  # the official code picks one side of each `or` at random
    path = write_json(f"sd/{identifier}.json", [{"identifier": identifier, "llm_output": text}])
    verdict, *details, goals = evaluate_task(identifier, path)
    record = {"success": verdict == "Correct", "info": str((verdict, *details)), "goal_info": goals}
    if verdict == "Correct":
        return record, None
    if verdict == "GoalUnreachable":
        unmet = [g for g, met in zip(goals["subgoals"], goals["subgoal_success"], strict=True) if not met]
        return record, f"goal not met: {unmet[:1]}"
    if verdict == "Runtime":
        step = details[-1][-1]
        error_type, reasons = (
            _format_error_types(step["error_info"]["error_type"]),
            step["error_info"]["error_info"],
        )
        return record, f"{error_type} at {step['failed_subgoal']}: {' '.join(reasons)}"
    return record, f"{verdict}: {details[0]['error_info'] if isinstance(details[0], dict) else details[0]}"


def score_subgoal_decomposition(answers: Answers) -> Json:
    """Return the success rate of `answers`, the official statistics, and the failure reason of each failed
    task.
    """
    from behavior_eval.evaluation.subgoal_decomposition.subgoal_eval_utils import (
        goal_eval_stats,
        traj_eval_stats,
    )

    results = dict(zip(answers, map_in_parallel(evaluate_subgoal_plan, answers.items()), strict=True))
    log = write_json("sd.json", {i: record for i, (record, _) in results.items()})
    official = replace_undefined_rates(
        {
            "trajectory_evaluation": allow_empty_categories(traj_eval_stats)(log),
            "goal_evaluation": allow_empty_categories(goal_eval_stats)(log),
        }
    )
    failures = {i: reason for i, (_, reason) in results.items() if reason}
    return {"score": 100 * (1 - len(failures) / len(answers)), "official": official, "failures": failures}
