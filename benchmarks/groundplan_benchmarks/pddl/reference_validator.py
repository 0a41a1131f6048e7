"""unified-planning's parser, validator and planner. They share no code with the service's validation."""

import re
import warnings
from functools import cache, lru_cache
from typing import Any


def is_valid_plan(domain: str, problem: str, plan: list[str]) -> bool:
    """Return whether unified-planning accepts `plan` for the PDDL texts `domain` and `problem`.

    A durative step is written `START: (action) [DURATION]`. unified-planning has no derived predicates and
    cannot assign to a function without a value, so Kairos's validator checks those plans.
    """
    if ":derived " in re.sub(r"\s", " ", domain.lower()):
        return _is_valid_for_kairos(domain, problem, plan)
    from unified_planning.engines import SequentialPlanValidator, TimeTriggeredPlanValidator
    from unified_planning.exceptions import UPException, UPUsageError
    from unified_planning.plans import TimeTriggeredPlan

    reader, task = _parse_problem(domain, problem)
    try:
        steps = reader.parse_plan_string(task, "\n".join(plan))
    except UPException:  # An unknown object, or one of the wrong type.
        return False
    validator = (
        TimeTriggeredPlanValidator if isinstance(steps, TimeTriggeredPlan) else SequentialPlanValidator
    )()
    validator.skip_checks = True  # Its check refuses any problem that leaves a function's value undefined.
    try:
        return bool(validator.validate(task, steps).status.name == "VALID")
    except UPUsageError:
        return _is_valid_for_kairos(domain, problem, plan)


def _is_valid_for_kairos(domain: str, problem: str, plan: list[str]) -> bool:
    import kairos

    task = kairos.parse_problem(problem, kairos.parse_domain(domain))
    return bool(kairos.validate(task, kairos.parse_plan("\n".join(plan))).valid)


def verify_with_unified_planning(domain: str, problem: str, plan: list[str]) -> bool:
    """Parse `domain` and `problem` without the cache, and return whether `plan` is valid."""
    _parse_problem.cache_clear()
    return is_valid_plan(domain, problem, plan)


def plan_with_unified_planning(domain: str, problem: str, timeout_s: float) -> bool:
    """Parse `domain` and `problem`, plan with Fast Downward within `timeout_s`, and return whether a valid
    plan was found.
    """
    from unified_planning.engines import SequentialPlanValidator
    from unified_planning.shortcuts import OneshotPlanner

    _parse_problem.cache_clear()
    _, task = _parse_problem(domain, problem)
    with OneshotPlanner(name="fast-downward") as planner:
        plan = planner.solve(task, timeout=timeout_s).plan
    return plan is not None and SequentialPlanValidator().validate(task, plan).status.name == "VALID"


@cache
def _get_pddl_reader() -> Any:
    from unified_planning.environment import get_environment
    from unified_planning.io import PDDLReader

    environment = get_environment()
    environment.credits_stream = None
    environment.error_used_name = False  # PDDL lets a predicate and an action share a name.
    warnings.filterwarnings("ignore", module="unified_planning")
    return PDDLReader()


@lru_cache(maxsize=32)
def _parse_problem(domain: str, problem: str) -> tuple[Any, Any]:
    domain, problem = (re.sub(r";.*", "", text).lower() for text in (domain, problem))
    # The parser refuses an empty `:functions`, and `total-time` within an expression.
    domain = re.sub(r"\(:functions\s*\)", "", domain)
    if "total-time" in (metric := problem.partition("(:metric"))[2]:
        problem = f"{metric[0]})"
    return _get_pddl_reader(), _get_pddl_reader().parse_problem_string(
        *_promote_objects_to_constants(_simplify_types(domain), problem)
    )


def _simplify_types(domain: str) -> str:
    """Return `domain` without `either` in predicates and with one parent per type, as the parser requires.

    This makes no additional action applicable.
    """
    declarations, separator, actions = domain.partition("(:action")
    declarations = re.sub(r"\(either[^()]*\)", "object", declarations)
    if section := re.search(r"\(:types([^()]*)\)", declarations):
        parents: dict[str, str] = {}
        for name, parent in _parse_typed_list(section[1]):
            if name != "object" and parents.get(name, "object") == "object":
                parents[name] = parent
        declarations = declarations.replace(section[0], f"(:types {_format_typed_list(parents)})")
    return declarations + separator + actions


def _promote_objects_to_constants(domain: str, problem: str) -> tuple[str, str]:
    """Return `domain` and `problem` with the objects that actions refer to declared as domain constants."""
    section = re.search(r"\(:objects([^()]*)\)", problem)
    objects = dict(_parse_typed_list(section[1])) if section else {}
    referenced_names = set(re.findall(r"(?<=[^-(\s])\s+([\w-]+)(?=[\s)])", domain.partition("(:action")[2]))
    if not section or not (
        constants := {name: type_name for name, type_name in objects.items() if name in referenced_names}
    ):
        return domain, problem
    other_objects = {name: type_name for name, type_name in objects.items() if name not in constants}
    return (
        domain.replace("(:predicates", f"(:constants {_format_typed_list(constants)}) (:predicates", 1),
        problem.replace(section[0], f"(:objects {_format_typed_list(other_objects)})"),
    )


def _parse_typed_list(text: str) -> list[tuple[str, str]]:
    groups = re.findall(r"(.+?)\s-\s+(\S+)", f"{text} - object", re.S)
    return [(name, type_name) for names, type_name in groups for name in names.split() if name != "-"]


def _format_typed_list(types: dict[str, str]) -> str:
    return " ".join(f"{name} - {type_name}" for name, type_name in types.items())
