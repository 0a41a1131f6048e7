"""The registry of worlds: the entry points of the group `groundplan.worlds`, loaded on first use.

An entry point names a factory `create_world(config, resources)`. The factory's module may define `METADATA`,
a `WorldMetadata`, and may have a `templates` directory beside it. Clients import that module too, so it
should import the world's implementation only inside its functions.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

from groundplan.errors import Unavailable

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

    from groundplan.config.schema import Config
    from groundplan.runtime.resources import Resources
    from groundplan.worlds.protocol import World

ENTRY_POINT_GROUP = "groundplan.worlds"
API_VERSION = 1
"""The version of the `World` protocol. A world with another `api_version` is refused."""


@dataclass(frozen=True)
class WorldMetadata:
    """What the client and the config need to know about a world without creating it."""

    has_typed_endpoints: bool = True
    """False if the world serves episodes only."""
    is_default: bool = False
    """Whether a client call that selects no other world uses this one."""
    match_scene: Callable[[Any], bool] | None = None
    """Returns whether a scene, as text or decoded JSON, has this world's format."""
    file_suffixes: tuple[str, ...] = ()
    """The suffixes of problem files that the playground opens in this world, whatever their content."""
    selecting_fields: Collection[str] = ()
    """The request fields that select this world in a client call that names none."""
    scene_field: str = "scene"
    """The request field that receives the `scene` argument of a client call, unless that is a JSON object."""
    download_endpoints: Collection[str] = ()
    """The endpoints, or `episode`, whose responses depend on the downloads in `Resources`."""
    transition_proposer: Literal["library", "learner"] = "library"
    """The name of the built-in step of the route `transitions`."""
    template_fields: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The `$fields` of each template type for which they differ from the generic ones."""
    load_examples: Callable[[Any], Sequence[Any]] | None = None
    """Returns the labelled instructions in the benchmark's wheel."""
    demo_module: str | None = None
    """The name of a module whose `demo_requests()` returns one request body per endpoint."""
    create_demo_simulator: Callable[[int], Any] | None = None
    """Returns the `Simulator` of the playground's demo episode for a seed."""


@dataclass(frozen=True)
class WorldEntry:
    """A registered world. Its module is imported on first use."""

    entry_point: "EntryPoint"

    @cached_property
    def metadata(self) -> WorldMetadata:
        """The `METADATA` of the entry point's module, or the defaults."""
        return getattr(self._module, "METADATA", WorldMetadata())

    @property
    def template_directory(self) -> Path:
        """The directory of the world's prompt templates. It need not exist."""
        return Path(self._module.__file__ or "").with_name("templates")

    @property
    def version(self) -> str:
        """The name and version of the distribution that provides the world."""
        distribution = self.entry_point.dist
        return f"{distribution.name}=={distribution.version}" if distribution else ""

    def create_world(
        self, config: "Config | None" = None, resources: "Resources | None" = None
    ) -> "World[Any, Any]":
        """Return a new world. `config` defaults to an empty config, and `resources` to no downloads.

        Raises Unavailable if the world's `name` or `api_version` does not match.
        """
        world: World[Any, Any] = self.entry_point.load()(config, resources)
        if (world.name, world.api_version) != (self.entry_point.name, API_VERSION):
            raise Unavailable(
                f"the world of {self.version} has name={world.name!r} and api_version={world.api_version}; "
                f"expected name={self.entry_point.name!r} and api_version={API_VERSION}"
            )
        return world

    def load_demo_requests(self) -> dict[str, dict[str, Any]]:
        """Return the world's demo request bodies by endpoint name; empty if it has none."""
        module_name = self.metadata.demo_module
        return dict(import_module(module_name).demo_requests()) if module_name else {}

    @cached_property
    def _module(self) -> ModuleType:
        try:
            return import_module(self.entry_point.module)
        except ImportError as error:
            raise Unavailable(
                f"cannot import the world {self.entry_point.name!r} of {self.version}: {error}"
            ) from error


class WorldRegistry(Mapping[str, WorldEntry]):
    """The installed worlds by name, in alphabetical order."""

    def __getitem__(self, name: str) -> WorldEntry:
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def list_typed_names(self) -> list[str]:
        """Return the names of the worlds that serve the typed endpoints, such as `/v1/actions`."""
        return [name for name, entry in self.items() if entry.metadata.has_typed_endpoints]

    def find_name(self, predicate: Callable[[WorldMetadata], object]) -> str | None:
        """Return the name of the first world whose metadata satisfies `predicate`, or None."""
        return next((name for name, entry in self.items() if predicate(entry.metadata)), None)

    def infer_name(self, scene: Any = None, field_names: Collection[str] = ()) -> str:
        """Return the world that one of the request's `field_names` selects, else the world that recognizes
        `scene`, else the default world.
        """
        return (
            self.find_name(lambda metadata: any(name in metadata.selecting_fields for name in field_names))
            or self.find_name(lambda metadata: metadata.match_scene and metadata.match_scene(scene))
            or self.find_name(lambda metadata: metadata.is_default)
            or ""
        )

    @cached_property
    def _entries(self) -> dict[str, WorldEntry]:
        from importlib.metadata import entry_points

        entries: dict[str, WorldEntry] = {}
        for entry_point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: point.name):
            entry = WorldEntry(entry_point)
            if (other := entries.setdefault(entry_point.name, entry)) is not entry:
                raise Unavailable(
                    f"both {other.version} and {entry.version} register the world {entry_point.name!r}; "
                    "uninstall one"
                )
        if not entries:
            raise Unavailable(f"no entry point is in the group {ENTRY_POINT_GROUP}; reinstall groundplan")
        return entries


WORLDS = WorldRegistry()
