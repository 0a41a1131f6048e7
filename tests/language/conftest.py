import pytest

from groundplan.language.example_index import ExampleIndex
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan.worlds.virtualhome.graph import parse_graph
from groundplan.worlds.virtualhome.language import HouseInterpreter
from groundplan_benchmarks.instructions.spoken import format_interpretation


@pytest.fixture(scope="session")
def demo_graph():
    return parse_graph(demo_scene())


@pytest.fixture(scope="session")
def offline_interpreter():
    """An interpreter without an encoder or examples, as in a service that starts offline."""
    return HouseInterpreter(ExampleIndex(), None)


@pytest.fixture(scope="session")
def interpretation_formatter(demo_graph):
    """A function that formats an interpretation as `goal; !must_do; -avoid`, with `class@room` for ambiguous
    classes.
    """

    return lambda interpretation: format_interpretation(interpretation, demo_graph).partition(" | ")[0]
