"""Semantic search over labelled instructions, for any world.

Every service has an index, but most commands never query it, so NumPy is imported on first use.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from groundplan.io.disk_cache import cache_once, compute_digest, load_or_compute

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from groundplan.language.encoder import SentenceEncoder

_EMBEDDING_THREADS = 2


class ExampleObject(msgspec.Struct, frozen=True):
    """An object listed with an instruction."""

    kind: str
    properties: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    is_room: bool = False


class Example(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A labelled instruction.

    Labels use request syntax; a name without an id denotes an object of that class.
    """

    world: str
    instruction: str
    title: str = ""
    goals: tuple[str, ...] = ()
    must_do: tuple[str, ...] = ()
    avoid: tuple[str, ...] = ()
    objects: tuple[ExampleObject, ...] = ()
    ordered_goals: tuple[tuple[str, ...], ...] = ()


class Match(NamedTuple):
    """An example and its similarity to a query."""

    example: Example
    similarity: float


class ExampleGroup(NamedTuple):
    """The examples that have `title`. They are slow to load, but their `instructions` are known, in order."""

    title: str
    instructions: Sequence[str]
    load: Callable[[], Sequence[Example]]


Loader = Callable[[], Iterable[Example | ExampleGroup]]


class ExampleIndex:
    """Nearest-neighbour index of `examples`. Without an `encoder`, only identical normalized texts match.

    `published` maps each world to a loader of additional examples. Loading and embedding them takes seconds,
    and is deferred until the world's first query, so query from a thread rather than on an event loop.
    """

    def __init__(
        self,
        examples: Iterable[Example] = (),
        encoder: "SentenceEncoder | None" = None,
        published: Mapping[str, Loader] = {},
    ) -> None:
        self.user_examples, self._encoder = tuple(examples), encoder
        self.fingerprint = compute_digest(
            [self.user_examples, sorted(published)]
        )  # Published examples are pinned.
        self._world_indexes = {
            world: _WorldIndex(
                [e for e in self.user_examples if e.world == world], published.get(world, tuple), encoder
            )
            for world in dict.fromkeys([*published, *(example.world for example in self.user_examples)])
        }

    def __len__(self) -> int:
        return len(self.examples)

    @property
    def examples(self) -> tuple[Example, ...]:
        """The examples of all worlds."""
        return tuple(example for world in self._world_indexes for example in self.get_examples(world))

    def get_examples(self, world: str) -> tuple[Example, ...]:
        """Return the examples of `world`; none for an unknown world."""
        return self._world_indexes[world].get_examples() if world in self._world_indexes else ()

    def get_groups(self, world: str) -> list[ExampleGroup]:
        """Return the published groups of `world`, without loading their examples."""
        return [shard.group for shard in self._get_shards(world)[1:]]

    def _get_shards(self, world: str) -> list["_Shard"]:
        return self._world_indexes[world].get_shards().copy() if world in self._world_indexes else []

    def build_indexes(self) -> None:
        """Load and embed all examples now instead of on first use, starting with the world that has
        the most.
        """
        for world in sorted(self._world_indexes, key=lambda world: -len(self.get_examples(world))):
            for shard in self._get_shards(world):
                shard.get_index()

    def find_nearest(
        self,
        world: str,
        instruction: str,
        title: str = "",
        *,
        count: int = 5,
        excluded_title: str | None = None,
        group_titles: Collection[str] | None = None,
    ) -> list[Match]:
        """Return the `count` examples of `world` most similar to `instruction` and `title`, best first.

        Examples titled `excluded_title` are skipped, regardless of letter case.
        With `group_titles`, the other groups are neither loaded nor searched.
        """
        import numpy as np

        shards = self._get_shards(world)
        shards[1:] = (s for s in shards[1:] if group_titles is None or s.group.title in group_titles)
        if not (examples := [example for shard in shards for example in shard.get_examples()]):
            return []
        index = np.concatenate([shard.get_index() for shard in shards])
        text, title_text, combined = _build_text_variants(instruction, title)
        if normalize_instruction(title):
            similarity = (
                self._compute_similarities(index, title_text)[:, 1]
                + 2 * self._compute_similarities(index, combined)[:, 2]
            ) / 3
        else:  # The instruction may be a description, a title, or both.
            similarity = self._compute_similarities(index, text).max(axis=1)
        ranked = (Match(examples[i], float(similarity[i])) for i in np.argsort(-similarity, kind="stable"))
        allowed = (
            m
            for m in ranked
            if excluded_title is None
            or normalize_instruction(m.example.title) != normalize_instruction(excluded_title)
        )
        return list(islice(allowed, count))

    def compute_title_similarities(self, world: str, instruction: str) -> list[float]:
        """Return the similarity of `instruction` to the title of each of `get_groups(world)`."""
        import numpy as np

        titles = [normalize_instruction(group.title) for group in self.get_groups(world)]
        index = self._encoder.encode(titles) if self._encoder else np.array(titles, object)
        return list(self._compute_similarities(index, normalize_instruction(instruction)).tolist())

    def _compute_similarities(self, index: "NDArray[Any]", text: str) -> "NDArray[Any]":
        """Return the similarity of `text` to each entry of `index`."""
        import numpy as np

        if self._encoder is None:
            return np.asarray(index == text, np.float32)
        return np.asarray(np.einsum("...d,d->...", index, self._encoder.encode([text])[0]))


class _Shard:
    """The lazily loaded examples of `group`, and the three text variants of each, embedded by `encoder`."""

    def __init__(self, group: ExampleGroup, encoder: "SentenceEncoder | None") -> None:
        self.group, self._encoder = group, encoder
        self.get_examples, self.get_index = cache_once(group.load), cache_once(self._build_index)

    def _build_index(self) -> "NDArray[Any]":
        import numpy as np

        texts = [
            text
            for example in self.get_examples()
            for text in _build_text_variants(example.instruction, example.title)
        ]
        if (encoder := self._encoder) is None:
            return np.array(texts, object).reshape(-1, 3)
        name = f"vectors-{compute_digest([encoder.identity, texts])}"
        stored = load_or_compute(name, lambda: _embed_texts(texts, encoder)) if texts else b""
        return np.frombuffer(stored, np.float32).reshape(-1, 3, encoder.dimension)


class _WorldIndex:
    """The shards of one world: first that of the examples in no group, then one for each group."""

    def __init__(
        self, user_examples: Iterable[Example], load: Loader, encoder: "SentenceEncoder | None"
    ) -> None:
        def create_shards() -> list[_Shard]:
            entries = [*user_examples, *load()]
            examples = [entry for entry in entries if isinstance(entry, Example)]
            groups = (entry for entry in entries if isinstance(entry, ExampleGroup))
            return [_Shard(group, encoder) for group in (ExampleGroup("", (), lambda: examples), *groups)]

        self.get_shards = cache_once(create_shards)
        self.get_examples = cache_once(
            lambda: tuple(example for shard in self.get_shards() for example in shard.get_examples())
        )


def _embed_texts(texts: list[str], encoder: "SentenceEncoder") -> bytes:
    with ThreadPoolExecutor(_EMBEDDING_THREADS) as pool:
        return b"".join(pool.map(lambda text: encoder.encode([text]).tobytes(), texts))


def normalize_instruction(text: str) -> str:
    """Return `text` in lower case, with whitespace collapsed and trailing `.` and `!` removed."""
    return " ".join(text.lower().split()).rstrip(".! ")


def _build_text_variants(instruction: str, title: str) -> tuple[str, str, str]:
    text, title_text = normalize_instruction(instruction), normalize_instruction(title)
    return (text or title_text, title_text or text, ". ".join(filter(None, (title_text, text))))
