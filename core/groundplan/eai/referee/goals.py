"""Goal interpretation: micro F1 over all goals."""

import ast
from dataclasses import astuple

from .official import (
    Answers,
    Json,
    MatchCounts,
    find_logged_value,
    get_gold_goals,
    run_scorer_isolating_crashes,
)


def match_goals(task: str, lines: list[str]) -> tuple[dict[str, list[str]], int] | None:
    """Compare the answer in the log `lines` with the gold goals of `task`.

    Return the goals by `hit` (each at most once), `missed` and `surplus`, and the number of predicted goals;
    or None if the answer is unparseable.
    """
    from virtualhome_eval.simulation.evolving_graph.eval_utils import remove_duplicate_dicts

    try:
        answer = ast.literal_eval(find_logged_value(lines, "predicted output=") or "")
        ids = ast.literal_eval(find_logged_value(lines, "name_to_id=") or "")
    except (SyntaxError, ValueError):
        return None
    predicted_goals = [
        [goal for goal in remove_duplicate_dicts(answer.get(f"{goal_type} goals", [])) if goal]
        for goal_type in ("node", "edge", "action")
    ]
    nodes, edges, actions = (
        [{key: str(value) for key, value in goal.items()} for goal in goals if isinstance(goal, dict)]
        for goals in predicted_goals
    )
    gold_nodes, gold_edges, gold_actions = get_gold_goals(task)
    names = {object_id: name for name, object_id in ids.items()}
    gold = {(object_id, name, state): f"{state}({name})" for object_id, name, state in gold_nodes}
    for source, relation, target in gold_edges:
        endpoints = (names.get(end, f"object {end}") for end in (source, target))
        gold[source, relation, target] = f"{relation}({', '.join(endpoints)})"
    predicted = {}
    for name, state in ((g.get("name"), g.get("state")) for g in nodes):
        predicted[ids.get(name), name, state] = f"{state}({name})"
    for source, relation, target in (
        (g.get("from_name"), g.get("relation"), g.get("to_name")) for g in edges
    ):
        predicted[ids.get(source), relation, ids.get(target)] = f"{relation}({source}, {target})"
    hit = [text for goal, text in gold.items() if goal in predicted]
    missed = [text for goal, text in gold.items() if goal not in predicted]
    unmatched_actions = [g.get("action", "").upper() for g in actions]
    for choices in sorted((goal.upper().split("|") for goal in gold_actions), key=len):
        if found := next((name for name in unmatched_actions if name in choices), None):
            unmatched_actions.remove(found)
        (hit if found else missed).append("|".join(choices))
    surplus = [text for goal, text in predicted.items() if goal not in gold] + unmatched_actions
    return {"hit": sorted(hit), "missed": sorted(missed), "surplus": surplus}, sum(map(len, predicted_goals))


def score_goal_interpretation(tasks: list[str], answers: Answers) -> Json:
    """Return the micro F1 of `answers` on `tasks`, the official summary, and each task's failure reason and
    goal matches.
    """
    run, failures = run_scorer_isolating_crashes("gi", answers)
    logs, counts, matches = run.split_log_by_task(), {}, {}
    for task in tasks:
        expected_count = sum(map(len, get_gold_goals(task)))
        match = match_goals(task, logs.get(task, []))
        matches[task], predicted_count = match or ({}, 0)
        hit_count = len(matches[task].get("hit", []))
        counts[task] = MatchCounts(hit_count, predicted_count - hit_count, expected_count - hit_count)
        if match is None:
            failures.setdefault(task, "unparseable")
        elif not hit_count == predicted_count == expected_count:
            missed_count = expected_count - hit_count
            failures[task] = (
                f"{missed_count} of {expected_count} goals missed, {predicted_count - hit_count} surplus"
            )
    return {
        "score": sum(counts.values(), MatchCounts()).compute_f1(),
        "official": run.summary,
        "failures": failures,
        "matches": matches,
        "task_counts": {task: astuple(task_counts) for task, task_counts in counts.items()},
    }
