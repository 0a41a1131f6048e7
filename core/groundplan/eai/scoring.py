"""Scores answer files with the benchmark's official scorer, and exports its public prompts."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory
from typing import Any

from groundplan.eai.bddl import open_bddl
from groundplan.eai.behavior.simulator import Simulator
from groundplan.eai.referee.official import RefereeError, require_known_identifiers
from groundplan.eai.rows import read_answers
from groundplan.eai.scorer_environment import run_referee
from groundplan.eai.wheel import open_wheel
from groundplan.errors import InvalidRequest
from groundplan.io.files import describe_path, prepare_output_path
from groundplan.worlds.behavior.eai.activities import load_public_activities, load_public_prompts

_ANSWER_PATTERNS = {
    "gi": re.compile(r"(node|edge|action) goals"),
    "tm": re.compile(r"\(:action"),
    "sd": re.compile(r'"output"\s*:\s*\['),
    "as": re.compile(r'"[A-Z_]+"\s*:\s*\[|.action.\s*:'),
}
_BEHAVIOR_IDENTIFIER = re.compile(r"[a-z].*_\d{4}-\d\d-\d\d_")  # VirtualHome's look like 27_2.


@dataclass(frozen=True)
class ScoreResult:
    """The answers in one file and their score."""

    file: str
    world: str
    module: str
    answers: dict[str, str]
    findings: dict[str, Any]
    """`score` from 0 to 100, the number of `tasks`, the `official` summary, and a reason for each failure."""
    matches: dict[str, dict[str, list[str]]]
    """For goal interpretation: each task's goals under the keys `hit`, `missed` and `surplus`."""
    sample: int | None
    sources: dict[str, str] = field(default_factory=dict)
    """The `source` of each row, by task identifier. Empty if the file records none."""
    unscored_tasks: frozenset[str] = frozenset()
    """The rows that the official scorer skips or that are outside the sample."""
    error_info: dict[str, Any] = field(default_factory=dict)
    """For VirtualHome's actions and subgoals: the official scorer's `error_info.json`."""
    task_counts: dict[str, list[int]] = field(default_factory=dict)
    """For goals and transitions: each task's true positives, false positives and false negatives.

    Transitions add a fourth number: 1 if the planner succeeds, and otherwise 0.
    """

    @property
    def row_counts_by_source(self) -> dict[str, int]:
        """The number of rows of each source, largest first."""
        return dict(Counter(self.sources.values()).most_common())

    @property
    def unanswered_count(self) -> int:
        """The number of scored tasks that have no answer in the file."""
        return sum(task not in self.answers for task in self.findings["failures"])

    def to_summary(self) -> dict[str, Any]:
        """Return `file`, `world`, `module` and the entries of `findings` as one JSON-serializable dict.

        If the rows record their source, `sources` counts the rows of each source, and
        `correct_by_source` the scored ones without a failure.
        """
        summary = {"file": self.file, "world": self.world, "module": self.module}
        if not self.sources:
            return summary | self.findings
        failures = self.unscored_tasks.union(self.findings["failures"])
        correct_counts = Counter(source for task, source in self.sources.items() if task not in failures)
        return {
            **summary,
            "sources": self.row_counts_by_source,
            "correct_by_source": {source: correct_counts[source] for source in self.row_counts_by_source},
            **self.findings,
        }


def score_file(
    path: Path,
    module: str | None = None,
    sample: int | None = None,
    world: str | None = None,
    tasks: Collection[str] | None = None,
) -> ScoreResult:
    """Score an answer file with the official scorer.

    Args:
        path: A JSON or JSON Lines file of `identifier` and `llm_output` rows.
        module: "gi", "sd", "as" or "tm". By default it is detected from the answers.
        sample: The size of a deterministic sample of tasks to score. By default all are scored.
        world: "virtualhome" or "behavior". By default it is detected from the identifiers.
        tasks: The identifiers of the only tasks to score. By default, all of the benchmark's.

    Raises:
        InvalidRequest: The file or `sample` is invalid, or the scorer fails.
    """
    if sample is not None and sample < 1:
        raise InvalidRequest("--sample takes a positive number")
    rows, name = read_answers(path), describe_path(path)
    answers = {task: row.text for task, row in rows.items()}
    module, world = module or detect_module(answers.values(), name), world or detect_world(answers)
    try:
        score_answers = _score_behavior if world == "behavior" else _score_virtualhome
        findings = score_answers(answers, module, sample, tasks)
    except (RefereeError, InvalidRequest) as error:
        raise InvalidRequest(f"{name}: {error}") from None
    has_sources = any(row.source for row in rows.values())
    sources = {task: row.source or "unknown" for task, row in rows.items() if has_sources}
    unscored_tasks = frozenset(rows).difference(findings.pop("scored_tasks"))
    matches, error_info = findings.pop("matches", {}), findings.pop("error_info", {})
    counts = findings.pop("task_counts", {})
    return ScoreResult(
        name, world, module, answers, findings, matches, sample, sources, unscored_tasks, error_info, counts
    )


def benchmark_prompts(module: str, world: str = "virtualhome") -> dict[str, str]:
    """Return the public prompts of `module` ("gi", "sd", "as" or "tm") for `world`, by task identifier."""
    if world == "behavior":
        return load_public_prompts(open_wheel(), open_bddl(), module)
    rows = json.loads(run_referee("referee", "prompts", module))
    return {row["identifier"]: row["llm_prompt"] for row in rows}


def write_prompts(module: str, path: Path, world: str = "virtualhome") -> None:
    """Write the public prompts of `module` for `world` to `path`, as a JSON list of `identifier` and
    `llm_prompt` rows.
    """
    prepare_output_path(path, [])
    rows = [{"identifier": i, "llm_prompt": text} for i, text in benchmark_prompts(module, world).items()]
    path.write_text(json.dumps(rows, indent=1) + "\n")


def detect_world(identifiers: Collection[str]) -> str:
    """Return "behavior" if most `identifiers` have BEHAVIOR's format, and otherwise "virtualhome"."""
    is_behavior = 2 * sum(bool(_BEHAVIOR_IDENTIFIER.match(text)) for text in identifiers) > len(identifiers)
    return "behavior" if is_behavior else "virtualhome"


def detect_module(outputs: Iterable[str], file: str) -> str:
    """Return the module whose answer format is most common in `outputs`.

    Raises InvalidRequest, naming `file`, if no output matches a format.
    """
    votes = Counter(
        next((name for name, pattern in _ANSWER_PATTERNS.items() if pattern.search(text)), "")
        for text in outputs
    )
    del votes[""]
    if not votes:
        raise InvalidRequest(
            f"no `llm_output` in {file} looks like a benchmark answer; if they are, pass --module"
        )
    return votes.most_common(1)[0][0]


def _score_virtualhome(
    answers: dict[str, str], module: str, sample: int | None, tasks: Collection[str] | None
) -> dict[str, Any]:
    with TemporaryDirectory() as directory:
        (file := Path(directory, "answers.json")).write_text(json.dumps(answers))
        arguments = (module, str(file), str(sample or 0), *(tasks or ()))
        return dict(json.loads(run_referee("referee", "score", *arguments)))


def _score_behavior(
    answers: dict[str, str], module: str, sample: int | None, tasks: Collection[str] | None
) -> dict[str, Any]:
    activities = load_public_activities(open_wheel(), open_bddl())
    require_known_identifiers(answers, task_ids := list(activities))
    Random(0).shuffle(task_ids)
    scored_tasks = sorted([task for task in task_ids if not tasks or task in tasks][:sample])
    simulator = Simulator({task: activities[task] for task in scored_tasks})
    return simulator.score_answers(module, answers) | {"scored_tasks": scored_tasks}
