"""One relation of the scene graph, stored as a delta from its initial edges."""

from collections.abc import Collection, Hashable, Iterable
from itertools import chain, filterfalse

import msgspec
from msgspec.structs import replace

from groundplan.worlds.virtualhome.graph import Adjacency, SceneGraph

Pair = tuple[int, int]
_NO_IDS: list[int] = []
_MAX_UNINDEXED_EDGES = 12
MAX_LISTED_NEIGHBORS = 12


class _EdgeIndex(msgspec.Struct, frozen=True, gc=False):
    """An immutable edge set with constant-time lookup by source and by target, in insertion order."""

    targets: Adjacency = {}
    sources: Adjacency = {}

    def get_edges(self) -> list[Pair]:
        """Return all edges."""
        return [(source, target) for source, targets in self.targets.items() for target in targets]

    def add_edges(self, pairs: Iterable[Pair]) -> "_EdgeIndex":
        """Return a copy with the edges `pairs` added."""
        targets, sources = self.targets.copy(), self.sources.copy()
        for source, target in pairs:
            if target not in (existing := targets.get(source, _NO_IDS)):
                targets[source] = [*existing, target]
                sources[target] = [*sources.get(target, _NO_IDS), source]
        return _EdgeIndex(targets, sources)

    def remove_edges(self, pairs: Iterable[Pair]) -> "_EdgeIndex":
        """Return a copy without the edges `pairs`."""
        if not (deleted := {pair for pair in pairs if pair[1] in self.targets.get(pair[0], _NO_IDS)}):
            return self
        targets, sources = self.targets.copy(), self.sources.copy()
        for source, target in deleted:
            for adjacency, key, value in ((targets, source, target), (sources, target, source)):
                (remaining := adjacency.pop(key).copy()).remove(value)
                if remaining:
                    adjacency[key] = remaining
        return _EdgeIndex(targets, sources)


class _Star(msgspec.Struct, frozen=True, gc=False):
    """Edges in both directions between `center` and each of `leaves`, which is an ordered set."""

    center: int
    leaves: dict[int, None]

    def get_edges(self) -> list[Pair]:
        """Return all edges."""
        return [pair for leaf in self.leaves for pair in ((self.center, leaf), (leaf, self.center))]

    def get_neighbors(self, node: int) -> Collection[int]:
        """Return the ids that `node` has edges with."""
        return self.leaves if node == self.center else (self.center,) if node in self.leaves else ()

    def remove_node(self, node: int) -> "_Star | None":
        """Return a copy without the edges of `node`, or None if it is the center."""
        if node not in self.leaves or node == self.center:
            return None if node == self.center else self
        (leaves := self.leaves.copy()).pop(node)
        return _Star(self.center, leaves)


_EMPTY_INDEX = _EdgeIndex()


class Relation(msgspec.Struct, frozen=True, gc=False):
    """An immutable edge set.

    An update copies only the delta, so its cost is independent of the scene size. Queries scan `added`, so
    in a long plan its older edges move to `indexed`.
    """

    name: str
    graph: SceneGraph
    initial: Adjacency
    added: dict[Pair, None] = {}  # an ordered set
    removed: frozenset[Pair] = frozenset()
    detached: frozenset[int] = frozenset()  # nodes that have lost all initial edges, in and out
    indexed: _EdgeIndex = _EMPTY_INDEX
    star: _Star | None = None  # the edges between the robot and the contents of a full container

    def get_added_edges(self) -> Collection[Pair]:
        """Return the edges that actions have added and not removed."""
        if not (self.indexed.targets or self.star):
            return self.added
        return [*self.indexed.get_edges(), *self.added, *(self.star.get_edges() if self.star else ())]

    def get_key(self) -> Hashable:
        """Return a hashable key of the delta from the initial edges."""
        return frozenset(self.get_added_edges()), self.removed, self.detached

    def has_edge(self, source: int, target: int) -> bool:
        """Return whether there is an edge from id `source` to id `target`."""
        return (
            (source, target) in self.added
            or target in self.indexed.targets.get(source, _NO_IDS)
            or (self.star is not None and target in self.star.get_neighbors(source))
            or (
                target in self.initial.get(source, _NO_IDS)
                and source not in self.detached
                and target not in self.detached
                and (source, target) not in self.removed
            )
        )

    def get_targets(self, source: int) -> list[int]:
        """Return the ids that `source` has an edge to, without duplicates."""
        target_ids = []
        for a, b in self.added:  # In this hot path, a loop is faster than a comprehension.
            if a == source:
                target_ids.append(b)
        if source in self.indexed.targets:
            target_ids[:0] = self.indexed.targets[source]
        if self.star:
            target_ids += self.star.get_neighbors(source)
        if (kept := self.initial.get(source)) and source not in self.detached:
            if not self.detached.isdisjoint(kept):
                kept = [b for b in kept if b not in self.detached]
            target_ids += [b for b in kept if (source, b) not in self.removed] if self.removed else kept
        if len(target_ids) < 2 or len(set(target_ids)) == len(target_ids):
            return target_ids
        return list(dict.fromkeys(target_ids))

    def get_sources(self, target: int) -> list[int]:
        """Return the ids that have an edge to `target`, without duplicates."""
        source_ids = [*self.indexed.sources.get(target, _NO_IDS)]
        for a, b in self.added:
            if b == target:
                source_ids.append(a)
        if self.star:
            source_ids += self.star.get_neighbors(target)
        if target not in self.detached and (initial := self.graph.get_reversed_edges(self.name).get(target)):
            kept = filterfalse(self.detached.__contains__, initial)
            source_ids += [a for a in kept if (a, target) not in self.removed] if self.removed else kept
        return source_ids if len(source_ids) < 2 else list(dict.fromkeys(source_ids))

    def get_targets_in_simulator_order(self, source: int, copy_count: int = 0) -> list[int]:
        """Return the targets of `source` in the iteration order of the simulator's set.

        The simulator breaks ties by taking the first element of that set. Reading its graph between steps
        copies the set, which can change the order; `copy_count` is the number of such copies.
        """
        current = self.get_targets(source)
        if len(current) < 2:
            return current
        initial = self.initial.get(source, _NO_IDS)
        target_ids = [target for target in current if target not in initial]
        for _ in range(copy_count + 1):
            ordered = {*target_ids, *initial}
            ordered.difference_update(ordered.difference(current))
            target_ids = list(ordered)
        return target_ids

    def add_edges(self, pairs: Iterable[Pair]) -> "Relation":
        """Return a copy with the edges `pairs` added."""
        return replace(self, added=self.added | dict.fromkeys(pairs))

    def add_symmetric_edges(self, node: int, others: Collection[int]) -> "Relation":
        """Return a copy with edges in both directions between `node` and each of `others`."""
        if len(others) > MAX_LISTED_NEIGHBORS and self.star is None:
            return replace(self, star=_Star(node, dict.fromkeys(others)))
        return self.add_edges([pair for other in others for pair in ((node, other), (other, node))])

    def remove_edges(self, pairs: Iterable[Pair]) -> "Relation":
        """Return a copy with the edges `pairs` removed. Absent edges are ignored."""
        deleted = {pair for pair in pairs if self.has_edge(*pair)}
        if not deleted:
            return self
        pairs = chain(self.added, self.star.get_edges()) if self.star else self.added
        added = {pair: None for pair in pairs if pair not in deleted}
        removed = self.removed.union(
            pair for pair in deleted if pair[1] in self.initial.get(pair[0], _NO_IDS)
        )
        return replace(
            self, added=added, removed=removed, indexed=self.indexed.remove_edges(deleted), star=None
        )

    def remove_node_edges(self, node: int) -> "Relation":
        """Return a copy without any edge from or to `node`."""
        indexed, detached = self.indexed, self.detached
        if node in indexed.targets or node in indexed.sources:
            outgoing = [(node, target) for target in indexed.targets.get(node, _NO_IDS)]
            indexed = indexed.remove_edges(outgoing + [(a, node) for a in indexed.sources.get(node, _NO_IDS)])
        elif not (self.added or self.star) and (node in detached or not self.initial):
            return self
        added = {pair: None for pair in self.added if node not in pair} if self.added else self.added
        # The next walk removes the robot's CLOSE edges, so indexing them would be wasted.
        if len(added) > _MAX_UNINDEXED_EDGES and (self.name != "CLOSE" or node == self.graph.robot.id):
            added, indexed = {}, indexed.add_edges(added)
        if self.initial and node not in detached:
            detached = detached | {node}
        star = self.star and self.star.remove_node(node)
        return Relation(self.name, self.graph, self.initial, added, self.removed, detached, indexed, star)

    def diff_edges(self, later: "Relation") -> tuple[list[Pair], list[Pair]]:
        """Return `(added, removed)`: the edges that the successor `later` has gained and lost, sorted."""
        if later is self:
            return [], []
        candidates = {*self.get_added_edges(), *later.get_added_edges(), *(later.removed - self.removed)}
        for node in later.detached - self.detached:
            candidates.update((node, target) for target in self.initial.get(node, _NO_IDS))
            candidates.update((source, node) for source in self.get_sources(node))
        changed = sorted(pair for pair in candidates if self.has_edge(*pair) != later.has_edge(*pair))
        return [pair for pair in changed if later.has_edge(*pair)], [
            pair for pair in changed if self.has_edge(*pair)
        ]
