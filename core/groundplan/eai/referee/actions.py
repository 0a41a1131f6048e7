"""Action sequencing: the task success rate."""

from .official import Answers, Json, RefereeError, find_logged_value, run_scorer_isolating_crashes


def get_plan_failure(lines: list[str]) -> str | None:
    """Return why the scorer rejected a plan, given the task's log `lines`, or None if it accepted
    the plan.
    """
    if "EVERYTHING SUCCEED!" in lines:
        return None
    if find_logged_value(lines, "failed_error_code="):
        error_type = find_logged_value(lines, "Encounter error: ")
        return f"{error_type} at {find_logged_value(lines, 'Current action=')}"
    if find_logged_value(lines, "Goals all satisfied: "):
        return "runs, but leaves goals unmet"
    for ending, reason in {
        "has no prediction": "unparseable",
        "has hallucination error": "unknown action or object",
        "has arguments number error": "wrong number of arguments",
    }.items():
        if any(line.endswith(ending) for line in lines):
            return reason
    return "identical to the gold program" if lines else "missing"


def score_action_sequencing(tasks: list[str], answers: Answers) -> Json:
    """Return the success rate of `answers` on `tasks`, the official summary, and the failure reason of each
    failed task.
    """
    run, crashes = run_scorer_isolating_crashes("as", answers)
    if any(line.endswith("did not pass gold test") for line in run.log):
        raise RefereeError("the official scorer skipped a task: its gold plan did not pass the gold test")
    logs = run.split_log_by_task()
    failures = {task: reason for task in tasks if (reason := get_plan_failure(logs.get(task, [])))} | crashes
    return {"score": 100 - 100 * len(failures) / len(tasks), "official": run.summary, "failures": failures}
