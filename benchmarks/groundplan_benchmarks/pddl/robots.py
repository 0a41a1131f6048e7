"""Loads and plans the example domains of robot frameworks, such as PlanSys2 and ROSPlan."""

import math
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

from groundplan.errors import InvalidRequest
from groundplan.io.files import read_text
from groundplan.io.sexpr import has_definition, iter_list_ends, strip_comments
from groundplan.runtime.deadline import Deadline
from groundplan.service import Service
from groundplan.worlds.pddl.problem import parse_domain, parse_pddl_problem
from groundplan_benchmarks.pddl.suite import Suite, solve_problem

_DOMAIN_NAME = re.compile(r"\(\s*+:?domain\s++([\w-]++)", re.I)


async def measure_robot_domains(service: Service, directory: Path) -> dict[str, Any]:
    """Plan with `service` for each domain under `directory` that has no domain.pddl beside it.

    Its problems are those of robot_problems.pddl, and those in or below its own directory, that it accepts.
    """
    text = read_text(Path(__file__).with_name("robot_problems.pddl"))
    spans = enumerate(pairwise((0, *iter_list_ends(text))))
    builtin_problems = {f"builtin-{index}": text[start:end] for index, (start, end) in spans}
    texts = _read_pddl_files(directory)
    planned, refused = {}, {}
    for path, domain in texts.items():
        if not has_definition(domain, "domain") or path.with_name("domain.pddl") in texts:
            continue
        name = str(path.relative_to(directory))
        try:
            parse_domain(domain, Deadline(math.inf))
        except InvalidRequest as error:
            refused[name] = error.detail
            continue
        problems = builtin_problems | {
            file.stem: texts[file] for file in texts if path.parent in file.parents
        }
        problems = {key: problem for key, problem in problems.items() if _is_problem_of(domain, problem)}
        suite = Suite(path.parent, problems, list(problems), path.name)
        planned[name] = {key: (await solve_problem(service, suite, key, domain))[0] for key in problems}
    outcomes = [{record["outcome"] for record in records.values()} for records in planned.values()]
    totals = {"loaded": len(planned), "all_problems_valid": outcomes.count({"valid"})}
    return totals | {"refused": refused, "domains": planned} if planned or refused else {}


def _read_pddl_files(directory: Path) -> dict[Path, str]:
    return {path: read_text(path) for path in sorted(directory.rglob("*.pddl"))}


def _is_problem_of(domain: str, problem: str) -> bool:
    """Return whether `problem` names `domain`, parses with it and has a goal."""
    domain_names = [_DOMAIN_NAME.findall(strip_comments(text).lower())[:1] for text in (domain, problem)]
    try:
        is_named = domain_names[0] == domain_names[1]
        return is_named and bool(parse_pddl_problem(domain, problem, Deadline(math.inf)).goal.conditions)
    except InvalidRequest:
        return False
