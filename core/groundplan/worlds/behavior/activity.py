"""A BEHAVIOR benchmark task: a BDDL problem and the mapping from its terms to scene objects."""

import re
from typing import NamedTuple


class Activity(NamedTuple):
    """A task's `title`, its BDDL problem text `bddl`, and the scene object name of each term."""

    title: str
    bddl: str
    names: dict[str, str]
    """Maps a BDDL term such as `jar.n.01_1` to an object name such as `jar_0`."""

    def substitute_object_names(self) -> str:
        """Return the BDDL problem with each term replaced by its scene object name."""
        return re.sub(r"[\w.-]+", lambda word: self.names.get(word[0], word[0]), self.bddl)
