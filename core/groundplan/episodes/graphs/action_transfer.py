"""Transfers actions from one scene to another in which objects have different ids and locations."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from groundplan.episodes.graphs.hash_embedding import (
    EMBEDDING_DIM,
    compute_object_embeddings,
    hash_phrase,
    normalize_vectors,
)
from groundplan.episodes.graphs.names import ObjectName, parse_action_pattern, parse_object_name
from groundplan.episodes.graphs.scene import SceneGraph
from groundplan.language.encoder import Vectors


class DecisionPoint:
    """A scene graph and its valid actions, grouped by action template."""

    def __init__(self, graph: SceneGraph, valid_actions: Sequence[str] = ()) -> None:
        self.graph = graph
        self.actions_by_template: dict[tuple[str, ...], list[str]] = {}
        for action in valid_actions:
            self.actions_by_template.setdefault(parse_action_pattern(action).template, []).append(action)

    @cached_property
    def _object_embeddings(self) -> dict[ObjectName, Vectors]:
        return dict(
            zip(
                map(parse_object_name, self.graph.objects), compute_object_embeddings(self.graph), strict=True
            )
        )

    def embed_object(self, name: str) -> Vectors:
        """Return the hash embedding of the object `name`, or of its class if it is not in the scene."""
        embedding = self._object_embeddings.get(object_name := parse_object_name(name))
        return normalize_vectors(hash_phrase(object_name.class_name)) if embedding is None else embedding

    def embed_action(self, action: str) -> Vectors:
        """Return the position-dependent sum of the embeddings of the arguments of `action`.

        For two actions with the same template, the dot product of the results measures their similarity.
        """
        indexed_names = enumerate(parse_action_pattern(action).names)
        return sum(
            (self.embed_object(name) * hash_phrase(str(n)) for n, name in indexed_names),
            np.zeros(EMBEDDING_DIM, np.float32),
        )


def transfer_actions(actions: Sequence[str], source: DecisionPoint, target: DecisionPoint) -> list[str]:
    """Return `actions`, recorded at `source`, rewritten with the objects of `target`.

    The first action maps to the most similar valid action with the same template, which must exist. Later
    actions reuse that object mapping. The result ends before the first action with an object that cannot be
    mapped.
    """
    first, *rest = actions
    candidates, source_embedding = (
        target.actions_by_template[parse_action_pattern(first).template],
        source.embed_action(first),
    )
    chosen = max(
        candidates,
        key=lambda candidate: (
            round(float(target.embed_action(candidate) @ source_embedding), 4),
            candidate == first,
        ),
    )
    object_mapping = dict(
        zip(parse_action_pattern(first).names, parse_action_pattern(chosen).names, strict=True)
    )
    transferred = [chosen]
    for template, names in map(parse_action_pattern, rest):
        for name in names:
            if name not in object_mapping:
                if not (match := _find_matching_object(name, source, target, list(object_mapping.values()))):
                    return transferred
                object_mapping[name] = match
        arguments = [*(object_mapping[name] for name in names), ""]
        transferred.append(
            "".join(text + argument for text, argument in zip(template, arguments, strict=True))
        )
    return transferred


def _find_matching_object(
    name: str, source: DecisionPoint, target: DecisionPoint, assigned_names: Sequence[str]
) -> str | None:
    """Return the unassigned object of `target` most similar to `name`, in the spelling of the valid
    actions.
    """
    action_arguments = (
        name
        for group in target.actions_by_template.values()
        for action in group
        for name in parse_action_pattern(action).names
    )
    unassigned = {parse_object_name(other): other for other in (*target.graph.objects, *action_arguments)}
    for other in assigned_names:
        unassigned.pop(parse_object_name(other), None)
    source_embedding = source.embed_object(name)
    return max(
        unassigned.values(),
        key=lambda other: float(target.embed_object(other) @ source_embedding),
        default=None,
    )
