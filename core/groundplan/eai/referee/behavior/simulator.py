"""Executes plans on the official evolving graph, and generates prompts with the official generators."""

import contextlib
import copy
import io
import time
from typing import Any

from ..official import Json

_HAND_STATES = {"inrighthandofrobot": "holds_rh", "inlefthandofrobot": "holds_lh", "toggledon": "toggled_on"}
_IGNORED_STATES = ("inhandofrobot", "slicer", "cleaningtool")


def _create_environment(identifier: str) -> Any:
    from behavior_eval.evolving_graph.eval_evolving_graph_env import EvalGraphEnv

    return EvalGraphEnv(demo_name=identifier)


def generate_prompts(identifier: str) -> Json:
    """Return the official action sequencing (`as`) and subgoal decomposition (`sd`) prompts of the task
    `identifier`.
    """
    from behavior_eval.evaluation.action_sequencing.action_sequence_evaluator import ActionSequenceEvaluator
    from behavior_eval.evaluation.subgoal_decomposition.subgoal_prompts_utils import get_subgoal_prompt

    evaluator = ActionSequenceEvaluator(demo_name=identifier)
    return {"as": evaluator.get_prompt(), "sd": get_subgoal_prompt(evaluator)}


def measure_plan_seconds(identifier: str, plan: list[Any]) -> float:
    """Return the time to execute `plan` on the task `identifier`, excluding task loading and the
    goal check.
    """
    environment, start = _create_environment(identifier), time.perf_counter()
    for verb, names in plan:
        environment.apply_action(verb, ",".join(names))
    return time.perf_counter() - start


def trace_plans(identifier: str, plans: list[list[Any]]) -> list[Json]:
    """Execute each of `plans` on the task `identifier`.

    Return, per plan, the initial facts, each step's outcome and changed facts, and whether the goal holds at
    the end.
    """
    environment = _create_environment(identifier)
    graph, initial_state, results = environment.action_env, environment.action_env.cur_state, []
    for plan in plans:
        graph.cur_state = copy.deepcopy(initial_state)
        facts, steps = (initial := _get_facts(environment)), []
        for verb, names in plan:
            outcome = _execute_step(environment, verb, names)
            before, facts = facts, _get_facts(environment)
            steps.append([outcome, sorted(facts ^ before)])
        success = graph.cur_state.check_success(environment.task)["success"]
        results.append({"initial": sorted(initial), "steps": steps, "success": success})
    return results


def _execute_step(environment: Any, verb: str, names: list[str]) -> str:
    """Apply one action and return "ran", "redundant" or "failed". It calls the rule directly, because
    `apply_action` also copies the state, only to classify later errors.
    """
    from behavior_eval.evolving_graph.eval_evolving_graph_env import EvalActions
    from behavior_eval.evolving_graph.evolving_graph import ErrorInfo

    graph, errors = environment.action_env, ErrorInfo()
    may_crash = "TRANSFER" in verb or (verb.endswith("INSIDE") and names[0].startswith("room_floor"))
    saved = copy.deepcopy(graph.cur_state) if may_crash else None
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            rule = environment.control_function[EvalActions[verb].value]
            if rule(errors, *map(environment.obj_name_to_obj.get, names)):
                return "ran"
    except (RuntimeError, AttributeError):  # The rule leaves the state partially updated.
        if saved is None:
            raise
        graph.cur_state = saved
    return "redundant" if "ErrorType.ADDITIONAL_STEP" in errors.error_type else "failed"


def _get_facts(environment: Any) -> set[str]:
    state = environment.action_env.cur_state.get_state_dict(environment.task)
    edges = (edge for edge in state["edges"] if edge["from_name"] != edge["to_name"])
    return {f"{edge['relation']}({edge['from_name']}, {edge['to_name']})" for edge in edges} | {
        f"{_HAND_STATES.get(name, name)}({node['name']})"
        for node in state["nodes"].values()
        for name in node["states"]
        if name not in _IGNORED_STATES
    }
