"""Transition modeling: the mean of F1 and the planner's success rate."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ..official import PACKAGE_DIRECTORY, Answers, Json, RefereeError, import_official_script
from ..rates import allow_empty_categories, replace_undefined_rates
from ..transitions import create_planner, extract_operators
from .scores import map_in_parallel, write_json


def format_operator(operator: dict[str, str]) -> str:
    """Return `operator`, a dict in the scorer's format, as a PDDL action."""
    return (
        "(:action {action_name} :parameters {action_parameters}"
        " :precondition {action_preconditions} :effect {action_effects})"
    ).format(**operator)


def select_requested_operators(scorer: Any, text: str, gold: list[dict[str, str]]) -> tuple[str, list[str]]:
    """Return an answer with the operators of `gold` as `text` defines them, and the names of those that it
    does not define.

    An absent or unparseable operator becomes a stub that matches nothing and that no planner accepts.
    `scorer` is the official scoring module.
    """

    def is_parseable(operator: dict[str, str], reference: dict[str, str]) -> bool:
        reparsed = "".join(map(format_operator, extract_operators(format_operator(operator)).values()))
        parts = ("action_preconditions", "action_effects")
        scores = [scorer.calculate_logic_score(operator[p], reference[p]) for p in parts]
        same = reparsed.replace(" ", "") == format_operator(operator).replace(" ", "")
        return same and reparsed.isascii() and all(matched or missed for _, matched, _, missed in scores)

    predicted, operators, absent = extract_operators(text), [], []
    for reference in gold:
        name = reference["action_name"]
        if name in predicted and is_parseable(predicted[name], reference):
            operators.append(predicted[name])
        else:
            operators.append({**reference, "action_preconditions": "(absent)", "action_effects": "(absent)"})
            absent.append(name)
    order = [*predicted, *absent]
    operators.sort(key=lambda operator: order.index(operator["action_name"]))
    return json.dumps({"output": " ".join(map(format_operator, operators))}), absent


def score_transition_modeling(answers: Answers) -> Json:
    """Return the mean of F1 and planner success rate for `answers`, both components, the official summary,
    and the failure reasons.
    """
    scorer: Any = import_official_script("tm")
    # The scorer writes next to its data, so it runs on a copy, in which one operator is renamed to match the
    # prompts.
    data = Path(shutil.copytree(PACKAGE_DIRECTORY / "resources/behavior", "data/behavior")).absolute()
    for path in (data / "gold_action.json", data / "id2action.json"):
        path.write_text(path.read_text().replace("slice-carvingknife", "slice_carvingknife"))
    gold = json.loads((data / "gold_action.json").read_text())
    requested = json.loads((data / "id2action.json").read_text())
    tempfile.tempdir = str(Path.cwd())  # each planner call leaves a temporary file

    try:
        domain = scorer.complete_pddl_domain({}, gold, data / "behavior_pd.pddl", "gold", Path.cwd())
        create_planner().plan_from_pddl(domain, min(data.glob("problem_pddl/opening_*")))
    except Exception as error:
        raise RefereeError(f"the planner cannot solve a gold problem: {error}") from None

    cleaned = {
        i: select_requested_operators(scorer, text, [gold[name] for name in requested[i]])
        for i, text in answers.items()
    }
    rows = [{"identifier": i, "llm_output": text} for i, (text, _) in cleaned.items()]
    write_json("answers/behavior/transition_modeling/tm_outputs.json", rows)
    results: list[tuple[Json, str]] = []

    def map_and_record_results(
        function: Callable[[Any], Any], items: Iterable[Any]
    ) -> list[tuple[Json, str]]:
        results.extend(map_in_parallel(function, items))
        return results

    def match_predicates(predicted: str, reference: str) -> tuple[float, set[str], set[str], set[str]]:
        """Apply the official matching, but count as extra the predicates that it credits only for being
        inside a matching `forall`.
        """
        similarity, matched, extra, missed = official_match(predicted, reference)
        padding = matched - official_match(reference, reference)[1] - {"()"}
        return similarity, matched - padding, extra | padding, missed

    official_match, scorer.calculate_logic_score, scorer.FD = (
        scorer.calculate_logic_score,
        match_predicates,
        create_planner,
    )
    scorer.Pool = lambda processes: SimpleNamespace(
        map=map_and_record_results, close=lambda: None, join=lambda: None
    )
    options = SimpleNamespace(
        dataset="behavior", resource_dir=str(data.parent), llm_response_path="answers", output_dir="out"
    )
    official = replace_undefined_rates(allow_empty_categories(scorer.evaluate_results)(options)["tm"][0])

    failures, task_counts, solved_count = {}, {}, 0
    for (identifier, (_, absent)), (result, _) in zip(cleaned.items(), results, strict=True):
        has_plan = not absent and any(count for count, _ in result["success_by_task_type"].values())
        solved_count += has_plan
        parts = (result["precond_action_type"], result["effect_action_type"])
        count_rows = [counts for part in parts for counts in part.values()]
        task_counts[identifier] = [
            *(sum(row[column] for row in count_rows) for column in range(3)),
            int(has_plan),
        ]
        mismatched = sorted(
            {name for part in parts for name, (_, extra, missed) in part.items() if extra or missed}
        )
        reasons = (
            [] if has_plan else [f"absent or unparseable: {' '.join(absent)}" if absent else "no plan found"]
        )
        if mismatched and not absent:
            reasons.append(f"differs from gold: {' '.join(mismatched)}")
        if reasons:
            failures[identifier] = "; ".join(reasons)
    f1, success = official["overall"]["f1"], 100 * solved_count / len(answers)
    metrics = {"score": (f1 + success) / 2, "f1": round(f1, 2), "planner_success": round(success, 2)}
    return {**metrics, "official": official, "failures": failures, "task_counts": task_counts}
