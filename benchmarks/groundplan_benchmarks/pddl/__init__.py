"""Planning, learning and LLM+P on a directory of PDDL domains. unified-planning validates every plan."""

import asyncio
import re
from collections import Counter
from contextlib import aclosing
from pathlib import Path
from typing import Annotated, Any

import httpx
import typer

from groundplan import Client
from groundplan.config.settings import Settings
from groundplan.errors import create_field_error, format_unknown_name
from groundplan.io.sexpr import strip_comments
from groundplan.language.example_index import ExampleIndex
from groundplan.runtime.resources import Resources
from groundplan.service import Service
from groundplan.worlds.pddl.problem import require_pddl_extra
from groundplan_benchmarks.harness.options import Seed
from groundplan_benchmarks.harness.servers import serve_gateway
from groundplan_benchmarks.pddl.closed_loop import measure_episodes
from groundplan_benchmarks.pddl.learning import measure_learning, select_training_problems
from groundplan_benchmarks.pddl.replanning import measure_replanning
from groundplan_benchmarks.pddl.robots import measure_robot_domains
from groundplan_benchmarks.pddl.speed_comparison import measure_speed
from groundplan_benchmarks.pddl.suite import Suite, find_suites, solve_problem
from groundplan_benchmarks.pddl.translation import measure_translation

_PARTS = ("planning", "learning", "speed", "replanning", "robots")
_UNLEARNABLE_SYNTAX = re.compile(r"\(\s*+(?::durative-action|:derived|[<>])", re.I)


def run_benchmark(
    folder: Annotated[
        Path, typer.Argument(help="Has a subdirectory for each domain, with domain.pddl and problems.")
    ],
    domains: Annotated[str, typer.Option(help="Only these, as in barman,termes.")] = "",
    problems: Annotated[str, typer.Option(help="Only these of each domain, as in p01,p07.")] = "",
    limit: Annotated[float, typer.Option(min=0.1, help="Seconds for each problem.")] = 60,
    parts: Annotated[str, typer.Option(help=f"Any of {', '.join(_PARTS)}.")] = "planning,learning,robots",
    bare: Annotated[bool, typer.Option(help="Learn without types and without failed attempts.")] = False,
    config: Annotated[
        Path | None, typer.Option(help="Also run LLM+P, with the model of this config's pddl/goals route.")
    ] = None,
    seed: Seed = 0,
    episodes: Annotated[
        int,
        typer.Option(min=0, help="Also run this many episodes with failing steps and a blocked corridor."),
    ] = 0,
) -> dict[str, Any]:
    """Solve the problems one at a time, and print one line for each on stderr."""
    require_pddl_extra()
    for part in set(_split_list(parts)).difference(_PARTS):
        raise create_field_error("parts", format_unknown_name("part", part, _PARTS))
    suites = find_suites(folder, _split_list(domains), _split_list(problems))
    report = asyncio.run(_run_model_free_parts(folder, suites, _split_list(parts), limit, seed, is_bare=bare))
    if "replanning" in _split_list(parts):
        report["replanning"] = measure_replanning(suites, limit)
    if config:
        with (
            serve_gateway("--config", str(config), "--deadline-s", str(limit)) as url,
            httpx.Client(base_url=url, timeout=limit + 30, trust_env=False) as client,
        ):
            records = {
                s.directory.name: {n: measure_translation(client, s, n) for n in s.selected_problems}
                for s in suites
            }
        report["llm_p"] = _summarize_outcomes(records)
    if episodes:
        with Client(settings={"offline": True, "deadline_s": limit}) as episode_client:
            report["episodes"] = measure_episodes(episode_client, episodes, seed)
    return {"limit_s": limit} | report


async def _run_model_free_parts(
    directory: Path, suites: list[Suite], parts: list[str], limit_s: float, seed: int, *, is_bare: bool
) -> dict[str, Any]:
    settings = Settings(profile="embedded", config=None, model=None, model_url=None, deadline_s=limit_s)
    planned: dict[str, Any] = {}
    learned: dict[str, Any] = {}
    speed: dict[str, Any] = {}
    async with aclosing(Service(settings, Resources(None, None, ExampleIndex([], None)))) as service:
        robots = await measure_robot_domains(service, directory) if "robots" in parts else {}
        for suite in suites:
            # The learner covers neither time, numbers nor derived predicates.
            is_learned = "learning" in parts and not _UNLEARNABLE_SYNTAX.search(strip_comments(suite.domain))
            domain, names = (
                suite.directory.name,
                [*suite.selected_problems, *(select_training_problems(suite) if is_learned else ())],
            )
            if "planning" in parts or "learning" in parts:
                attempts = {
                    name: await solve_problem(service, suite, name, suite.domain)
                    for name in dict.fromkeys(names)
                }
                planned[domain] = {name: attempts[name][0] for name in suite.selected_problems}
            if is_learned:
                plans = {
                    name: plan for name, (record, plan) in attempts.items() if record["outcome"] == "valid"
                }
                learned[domain] = await measure_learning(service, suite, plans, seed, is_bare=is_bare)
            if "speed" in parts:
                speed[domain] = await measure_speed(service, suite, suite.selected_problems[0], limit_s)
    passing = sum(0 < 0.95 * entry["of"] <= entry["valid"] for entry in learned.values())
    sections: dict[str, Any] = {
        "planning": planned and _summarize_outcomes(planned),
        "learning": learned and {"domains_at_95_percent": passing, "of": len(learned), "domains": learned},
        "speed": speed,
        "robots": robots,
    }
    return {name: section for name, section in sections.items() if section}


def _summarize_outcomes(records: dict[str, dict[str, Any]]) -> dict[str, Any]:
    outcomes = Counter(record["outcome"] for problems in records.values() for record in problems.values())
    solved = {
        name: sum(r["outcome"] == "valid" for r in problems.values()) for name, problems in records.items()
    }
    totals = {"solved": outcomes["valid"], "invalid": outcomes["invalid"], "of": outcomes.total()}
    return totals | {"solved_by_domain": solved, "problems": records}


def _split_list(text: str) -> list[str]:
    return text.replace(",", " ").split()
