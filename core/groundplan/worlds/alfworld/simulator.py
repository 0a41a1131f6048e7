"""Runs ALFWorld games on TextWorld."""

import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from importlib.metadata import packages_distributions
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path

import msgspec

from groundplan.errors import InvalidRequest, Unavailable
from groundplan.io.environments import ensure_virtual_environment
from groundplan.io.files import read_text
from groundplan.worlds.alfworld import engine
from groundplan.worlds.alfworld.goals import extract_task_sentence

_FORK_DISTRIBUTION = "fast_downward_textworld"
_TASK_PREFIX = "Your task is to:"


class _IndexEntry(msgspec.Struct):
    path: str
    human_descriptions: list[str]


class _GameFile(msgspec.Struct):
    pddl_domain: str
    pddl_problem: str
    grammar: str
    solvable: bool = True


class Game:
    """The game at `path`, identified by `name` and loaded in `process` on first access.

    `task` replaces the game's own task sentence. Games that share a process must be played sequentially.
    """

    world = "alfworld"
    step_limit = 50

    def __init__(self, path: Path, name: str, process: Executor, task: str | None = None) -> None:
        self.name = name
        self._task = task
        self._path = path
        self._process = process

    @cached_property
    def _game_state(self) -> engine.GameState:
        try:
            state = self._process.submit(
                engine.start_game, msgspec.structs.asdict(_read_game_file(self._path))
            ).result()
        except (Exception, SystemExit) as error:  # The parsers raise many types, and some exit.
            raise InvalidRequest(f"{self._path}: TextWorld cannot load it: {str(error)[:300]}") from None
        if self._task is None:
            return state
        return state._replace(text=f"{state.text.partition(_TASK_PREFIX)[0]}{_TASK_PREFIX} {self._task}")

    @cached_property
    def goal(self) -> str:
        """The task sentence of the game."""
        return extract_task_sentence(self._game_state.text)

    @property
    def observation(self) -> str:
        """The game's latest feedback text."""
        return self._game_state.text

    @property
    def valid_actions(self) -> Sequence[str]:
        """The currently admissible commands."""
        return self._game_state.commands

    @property
    def is_won(self) -> bool:
        """Whether the game reports the task as complete."""
        return self._game_state.is_won

    def step(self, action: str) -> None:
        """Execute the command `action` and update the observation."""
        self._game_state = self._process.submit(engine.execute_command, action).result()

    def fail(self) -> None:
        """Simulate a failed action: keep the state and observe "Nothing happens." """
        self._game_state = self._game_state._replace(text="Nothing happens.")


@contextmanager
def open_games(directory: Path, annotations: Path | None = None) -> Iterator[list[Game]]:
    """Yield the games under `directory`, or the single game file at that path. As in ALFWorld, games marked
    unsolvable are skipped.

    With `annotations`, an index file, each game is yielded once for each of its `human_descriptions`.

    Raises:
        InvalidRequest: A file is invalid, or there is no solvable game.
        Unavailable: TextWorld is not installed.
    """
    candidates = [directory] if directory.is_file() else sorted(directory.rglob("[!.]*.tw-pddl"))
    if not (paths := [path for path in candidates if _read_game_file(path).solvable]):
        raise InvalidRequest(f"{directory} holds no solvable game; their files are called game.tw-pddl")
    tasks = _read_annotations(annotations) if annotations else {path.resolve(): [None] for path in paths}
    if not find_spec("textworld"):
        raise Unavailable(
            "ALFWorld's games need TextWorld: run `pip install 'groundplan[alfworld]'`",
            reason="missing_extra",
        )
    with ProcessPoolExecutor(
        1, get_context("spawn"), engine.initialize_worker, (_ensure_fork_packages(),)
    ) as process:
        yield [
            Game(path, path.relative_to(directory).as_posix() + f"#{index}" * bool(task), process, task)
            for path in paths
            for index, task in enumerate(tasks.get(path.resolve(), ()))
        ]


def _read_annotations(path: Path) -> Mapping[Path, Sequence[str | None]]:
    try:
        entries = msgspec.json.decode(read_text(path), type=list[_IndexEntry])
    except msgspec.DecodeError as error:
        raise InvalidRequest(f"{path} is not an index of ALFWorld games: {error}") from None
    return {(path.parent / entry.path).resolve(): entry.human_descriptions for entry in entries}


def _read_game_file(path: Path) -> _GameFile:
    try:
        return msgspec.json.decode(read_text(path), type=_GameFile)
    except msgspec.DecodeError as error:
        raise InvalidRequest(f"{path} is not an ALFWorld game: {error}") from None


def _ensure_fork_packages() -> str | None:
    """Return the site-packages directory of a separate environment with TextWorld's Fast Downward fork, or
    None if the fork is installed here. Installing it here would overwrite the PDDL world's files.
    """
    if packages_distributions().get("fast_downward") == [_FORK_DISTRIBUTION]:
        return None
    environment_root = ensure_virtual_environment(
        "textworld-downward", [f"{_FORK_DISTRIBUTION}==20.6.4"]
    ).parent
    return sysconfig.get_path("purelib", "venv", {"base": str(environment_root)})
