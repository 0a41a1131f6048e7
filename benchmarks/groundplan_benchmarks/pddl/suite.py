"""Finds the PDDL domains and problems in a directory, and solves them with a service."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from groundplan import api
from groundplan.errors import GroundplanError, create_field_error, format_unknown_name
from groundplan.io.files import read_text
from groundplan.service import Service
from groundplan_benchmarks.harness.measurement import record_duration
from groundplan_benchmarks.pddl.reference_validator import is_valid_plan


@dataclass(frozen=True)
class Suite:
    """One domain's directory, its problems, and the names of those selected for the run."""

    directory: Path
    problems: dict[str, str]
    """The text of every problem, by name."""
    selected_problems: list[str]
    domain_file: str = "domain.pddl"

    def read_file(self, name: str) -> str:
        """Return the text of the file `name` in the suite's directory."""
        return read_text(self.directory / name)

    @property
    def domain(self) -> str:
        """The text of `domain_file`."""
        return self.read_file(self.domain_file)


def find_suites(directory: Path, domains: Collection[str], problems: Collection[str]) -> list[Suite]:
    """Return a suite for each directory under `directory` that has a domain.pddl.

    Its other PDDL files, except the example, are problems. Non-empty `domains` and `problems` select by name.

    Raises:
        InvalidRequest: There is no domain, or a selected name is unknown.
    """
    domain_directories = {
        file.parent.name: file.parent for file in sorted(directory.resolve().rglob("domain.pddl"))
    }
    if not domain_directories:
        raise create_field_error("folder", f"there is no domain.pddl in or below {directory}")
    suites = []
    for name in domains or domain_directories:
        if name not in domain_directories:
            raise create_field_error("domains", format_unknown_name("domain", name, domain_directories))
        files = sorted(domain_directories[name].glob("*.pddl"))
        files = [file for file in files if not file.stem.startswith("domain") and "example" not in file.stem]
        texts = {file.stem: read_text(file) for file in files}
        for problem in set(problems) - texts.keys():
            raise create_field_error("problems", format_unknown_name(f"problem of {name}", problem, texts))
        suites.append(Suite(domain_directories[name], texts, list(problems or texts)))
    return suites


async def solve_problem(
    service: Service, suite: Suite, name: str, domain: str
) -> tuple[dict[str, Any], list[str]]:
    """Plan problem `name` in `domain` with `service`, validate the plan in the true domain of `suite`, and
    return the record and the plan.
    """
    request = api.ActionsRequest(world="pddl", domain=domain, problem=suite.problems[name])
    answer = None
    with record_duration() as record:
        try:
            answer = await service.find_actions(request)
        except GroundplanError as error:
            record["outcome"] = error.reason
    plan = answer.plan if answer else []
    if answer:
        timed_plan = [f"{entry.start}: {entry.action} [{entry.duration}]" for entry in answer.schedule or ()]
        is_valid = is_valid_plan(suite.domain, suite.problems[name], timed_plan or plan)
        record |= {"outcome": "valid" if is_valid else "invalid", "steps": len(plan)}
        record |= {"makespan": answer.makespan} if timed_plan else {}
    print_progress(suite, name, record)
    return record, plan


def print_progress(suite: Suite, name: str, record: dict[str, Any]) -> None:
    """Print `record` for problem `name` of `suite` on stderr."""
    typer.echo(f"{suite.directory.name}/{name} {' '.join(f'{k}={v}' for k, v in record.items())}", err=True)
