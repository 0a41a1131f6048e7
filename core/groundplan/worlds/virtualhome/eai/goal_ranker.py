"""Ranks the goals that a prompt's objects afford, by logistic regression on the library's examples."""

import threading
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from groundplan.io.disk_cache import cache_once, compute_digest, load_or_compute
from groundplan.language.example_index import Example, normalize_instruction
from groundplan.language.tagger import WEIGHTS_PATH
from groundplan.logic.atoms import parse_fact
from groundplan.logic.interpretation import Interpretation
from groundplan.worlds.virtualhome.eai.goal_candidates import GoalCandidate, generate_candidates
from groundplan.worlds.virtualhome.eai.prompt_graph import (
    PromptGraph,
    RelationTargets,
    get_relation_targets,
    is_target_allowed,
)
from groundplan.worlds.virtualhome.graph import SceneGraph
from groundplan.worlds.virtualhome.vocabulary import HANDS, OPPOSITE, POSTURES

if TYPE_CHECKING:
    from groundplan.language.encoder import SentenceEncoder

# F1 is maximized by taking every goal whose probability exceeds about half of the achievable F1.
_MIN_PROBABILITY = 0.3
_L2_PENALTY = 1.0
_STEP_COUNT = 150
_ENTRY = np.dtype([("row", "<i4"), ("column", "<i4"), ("value", "<f4")])
_SOURCE_DIRECTORIES = (
    Path(__file__).parents[1],
    *(Path(__file__).parents[3] / name for name in ("logic", "language")),
)

Floats = NDArray[np.float64]


class _FeatureRows(msgspec.Struct):
    """Every candidate of every example. The features are a sparse matrix: row, column and value, packed."""

    columns: list[str]
    entries: bytes
    labels: list[bool]
    titles: list[str]
    targets: list[tuple[str, str] | None]


def _build_rows(examples: Sequence[Example], encoder: "SentenceEncoder") -> _FeatureRows:
    columns: dict[str, int] = {}
    entries: list[tuple[int, int, float]] = []
    rows = _FeatureRows([], b"", [], [], [])
    for example in examples:
        for candidate in generate_candidates(
            PromptGraph(example.objects), example.instruction, example.title, encoder
        ):
            for name, value in candidate.features.items():
                entries.append((len(rows.labels), columns.setdefault(name, len(columns)), value))
            rows.labels.append(_is_in_labels(candidate, example))
            rows.titles.append(normalize_instruction(example.title))
            rows.targets.append(candidate.target)
    rows.columns, rows.entries = list(columns), np.array(entries, _ENTRY).tobytes()
    return rows


def _load_rows(examples: Sequence[Example], encoder: "SentenceEncoder") -> _FeatureRows:
    """The features come from parsing every example, so they also depend on the code that parses."""
    code = [
        path.read_bytes() for directory in _SOURCE_DIRECTORIES for path in sorted(directory.rglob("*.py"))
    ]
    name = f"ranker-{compute_digest([examples, encoder.identity, code, WEIGHTS_PATH.read_bytes()])}"
    stored = load_or_compute(name, lambda: msgspec.msgpack.encode(_build_rows(examples, encoder)))
    return msgspec.msgpack.decode(stored, type=_FeatureRows)


class _TrainingSet:
    def __init__(self, examples: Sequence[Example], encoder: "SentenceEncoder") -> None:
        rows = _load_rows(examples, encoder)
        entries = np.frombuffer(rows.entries, _ENTRY)
        self._rows, self._cols = entries["row"].astype(int), entries["column"].astype(int)
        self._values = entries["value"].astype(float)
        self._columns, self._targets = rows.columns, rows.targets
        self._labels, self._titles = np.array(rows.labels, float), np.array(rows.titles, object)
        # Examples of one title are near title_counts, so forty of them do not count as forty.
        title_counts = Counter(normalize_instruction(example.title) for example in examples)
        self._row_weights = np.array([title_counts[title] ** -0.5 for title in rows.titles])

    def fit_weights(self, leave_out: str | None, targets: RelationTargets) -> dict[str, float]:
        """Return the weight of each feature, fitted without the title `leave_out` and on the allowed
        `targets`.
        """
        row_weights = (
            self._row_weights
            * (self._titles != leave_out)
            * [is_target_allowed(t, targets) for t in self._targets]
        )
        is_used = row_weights[self._rows] > 0
        rows, cols, values = self._rows[is_used], self._cols[is_used], self._values[is_used]
        weights, velocity, scale = (np.zeros(len(self._columns)) for _ in range(3))
        for step in range(
            1, _STEP_COUNT + 1
        ):  # Adam: the features differ too much in frequency for plain descent
            scores = np.bincount(rows, values * weights[cols], len(row_weights))
            errors = row_weights * (_apply_sigmoid(scores) - self._labels)
            gradient = np.bincount(cols, values * errors[rows], len(weights)) + _L2_PENALTY * weights
            velocity += 0.1 * (gradient - velocity)
            scale += 0.05 * (gradient**2 - scale)
            weights -= 0.15 * (1 - step / _STEP_COUNT) * velocity / (np.sqrt(scale) + 1e-8)
        return dict(zip(self._columns, weights.tolist(), strict=True))


class GoalRanker:
    """Fits on `examples` at first use, and again for each title that is left out."""

    def __init__(self, examples: Sequence[Example], encoder: "SentenceEncoder") -> None:
        self._titles = {normalize_instruction(example.title) for example in examples}
        self._encoder = encoder
        self._get_training_set = cache_once(lambda: _TrainingSet(examples, encoder))
        self._fits: LRUCache[tuple[str | None, RelationTargets], dict[str, float]] = LRUCache(256)
        self._lock = threading.Lock()

    def rank_goals(
        self, graph: SceneGraph, instruction: str, title: str, *, leave_out: bool
    ) -> Interpretation:
        """Return the probable goals of a prompt. `leave_out` excludes the examples with this `title`."""
        targets = get_relation_targets(graph)
        weights = self._get_weights(
            normalize_instruction(title)
            if leave_out and normalize_instruction(title) in self._titles
            else None,
            targets,
        )
        afforded = generate_candidates(graph, instruction, title, self._encoder)
        allowed = [candidate for candidate in afforded if is_target_allowed(candidate.target, targets)]
        scores = [
            sum(weights.get(name, 0.0) * x for name, x in candidate.features.items()) for candidate in allowed
        ]
        ranked = sorted(
            zip(_apply_sigmoid(np.array(scores)).tolist(), allowed, strict=True), key=lambda pair: -pair[0]
        )
        chosen: dict[object, tuple[float, GoalCandidate]] = {}
        for probability, candidate in ranked:
            if probability >= _MIN_PROBABILITY or not chosen:
                chosen.setdefault(_get_variable(candidate), (probability, candidate))
        goals = [parse_fact(candidate.label) for _, candidate in chosen.values() if not candidate.is_action]
        return Interpretation(
            tuple(
                str(goal._replace(args=tuple(str(graph.objects_by_class[k][0]) for k in goal.args)))
                for goal in goals
            ),
            tuple(candidate.label for _, candidate in chosen.values() if candidate.is_action),
            confidence=sum(probability for probability, _ in chosen.values()) / max(len(chosen), 1),
        )

    def _get_weights(self, leave_out: str | None, targets: RelationTargets) -> dict[str, float]:
        with self._lock:
            if (leave_out, targets) not in self._fits:
                self._fits[leave_out, targets] = self._get_training_set().fit_weights(leave_out, targets)
            return self._fits[leave_out, targets]


def _apply_sigmoid(scores: NDArray[np.number[Any]]) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(scores / 2))


def _is_in_labels(candidate: GoalCandidate, example: Example) -> bool:
    if candidate.is_action:
        return any(candidate.label.partition("|")[0] in choices.split("|") for choices in example.must_do)
    return candidate.label in example.goals


def _get_variable(candidate: GoalCandidate) -> object:
    """Return the state variable of `candidate`. Two values of one variable cannot both hold."""
    if candidate.form in OPPOSITE:
        return candidate.objects, min(candidate.form, OPPOSITE[candidate.form])
    if candidate.form in HANDS or candidate.form.startswith("put"):
        return candidate.objects[0]
    return "posture" if candidate.form in POSTURES else candidate.form
