"""HTML report of benchmark scores: a comparison with published scores, and a trace of each failure."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from groundplan.eai.bddl import open_bddl
from groundplan.eai.scoring import ScoreResult, benchmark_prompts
from groundplan.eai.wheel import open_wheel
from groundplan.language.example_index import ExampleIndex
from groundplan.pages import render_page
from groundplan.pipeline.prompt_adapter import BenchmarkAdapter
from groundplan.runtime.resources import Resources
from groundplan.score_report import published
from groundplan.score_report.causes import classify_failure
from groundplan.score_report.traces import Failure, trace_failure
from groundplan.worlds.protocol import require_capability
from groundplan.worlds.registry import WORLDS


class _ScoredRun(NamedTuple):
    scored: ScoreResult
    seen_status: str
    causes: list[tuple[str, list[Failure]]]


def write_report(runs: Sequence[tuple[ScoreResult, str]], path: Path) -> None:
    """Write the HTML report for `runs` to `path`.

    Each run is a pair of its scores and a label that starts with `seen` or `unseen`.
    """
    runs_by_module = defaultdict(list)
    for scored, seen_status in sorted(runs, key=lambda run: not run[1].startswith("unseen")):
        runs_by_module[scored.world, scored.module].append(
            _ScoredRun(scored, seen_status, _group_failures_by_cause(scored))
        )
    page = render_page(__name__, "report.html", contests=runs_by_module, published=published)
    path.write_text(page, encoding="utf-8", errors="backslashreplace")


def load_benchmark_adapter(world: str) -> BenchmarkAdapter:
    """Return the benchmark adapter of `world`, with the benchmark's data but no sentence encoder."""
    resources = Resources(open_wheel(), None, ExampleIndex(), open_bddl())
    return require_capability(WORLDS[world].create_world(resources=resources), BenchmarkAdapter)


def _group_failures_by_cause(scored: ScoreResult) -> list[tuple[str, list[Failure]]]:
    """Return the failures of `scored` grouped by cause, most frequent first."""
    if not (reasons := scored.findings["failures"]):
        return []
    adapter = load_benchmark_adapter(scored.world)
    prompts, causes = benchmark_prompts(scored.module, scored.world), defaultdict(list)
    for task, reason in reasons.items():
        failure = Failure(task, reason, scored.answers.get(task, ""), scored.matches.get(task, {}))
        trace_failure(failure, adapter, prompts[task])
        causes[classify_failure(reason)].append(failure)
    return sorted(causes.items(), key=lambda group: -len(group[1]))
