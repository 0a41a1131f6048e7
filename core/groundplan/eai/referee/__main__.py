"""`prompts MODULE` prints the official prompts; `score MODULE FILE SAMPLE` scores answers by identifier."""

import json
import multiprocessing
import os
import random
import sys
from pathlib import Path

from .actions import score_action_sequencing
from .goals import score_goal_interpretation
from .official import (
    NO_SCORED_TASK_MESSAGE,
    Json,
    RefereeError,
    call_official_script,
    enter_scratch_directory,
    get_gold_goals,
    require_known_identifiers,
)
from .subgoals import score_subgoal_decomposition
from .transitions import score_transition_modeling


def load_prompts(module: str) -> str:
    """Return the official prompts of `module` as JSON text.

    They are generated once per installation and cached.
    """
    cache_path = Path(sys.prefix, "prompts", f"virtualhome-{module}.json")
    if not cache_path.exists():
        with enter_scratch_directory():
            text = Path(call_official_script(module, "generate_prompts")).read_text()
        cache_path.parent.mkdir(exist_ok=True)
        temporary_path = cache_path.with_suffix(f".{os.getpid()}")
        temporary_path.write_text(text)
        temporary_path.replace(cache_path)
    return cache_path.read_text()


def score_answer_file(module: str, file: Path, sample: int, selected_tasks: tuple[str, ...] = ()) -> Json:
    """Return the score report of `module` for the JSON object of answers in `file`.

    A nonzero `sample` limits scoring to that many tasks, and `selected_tasks`, if any, to those.
    """
    tasks = [row["identifier"] for row in json.loads(load_prompts(module))]
    answers = json.loads(file.read_bytes())
    require_known_identifiers(answers, tasks)
    if module == "as":  # The official scorer skips the other tasks.
        tasks = [task for task in tasks if len(get_gold_goals(task)[1]) < 2]
    if not (tasks := [task for task in tasks if not selected_tasks or task in selected_tasks]):
        raise RefereeError(NO_SCORED_TASK_MESSAGE)
    if sample:
        sampled_tasks = random.Random(0).sample(sorted(tasks), len(tasks))[:sample]
        tasks = [task for task in tasks if task in sampled_tasks]
    answers = {task: answers[task] for task in tasks if task in answers}
    with enter_scratch_directory():
        result = {
            "gi": score_goal_interpretation,
            "sd": score_subgoal_decomposition,
            "as": score_action_sequencing,
            "tm": score_transition_modeling,
        }[module](tasks, answers)
        if (error_info_path := Path("run/error_info.json")).exists():
            result["error_info"] = json.loads(error_info_path.read_text())
    failures = result["failures"] | {task: "missing" for task in tasks if task not in answers}
    result["failures"] = {task: failures[task] for task in tasks if task in failures}
    return {"score": round(result.pop("score"), 4), "tasks": len(tasks), "scored_tasks": tasks, **result}


def main(command: str, module: str, file: str = "", sample: str = "0", *selected_tasks: str) -> None:
    """Run `command` ("prompts" or "score") for `module` and print the result.

    `file`, `sample` and `selected_tasks` apply to "score".
    """
    multiprocessing.set_start_method("fork")  # Workers have to inherit the patches.
    try:
        if command == "prompts":
            print(load_prompts(module))
        else:
            print(json.dumps(score_answer_file(module, Path(file), int(sample), selected_tasks)))
    except (RefereeError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main(*sys.argv[1:])
