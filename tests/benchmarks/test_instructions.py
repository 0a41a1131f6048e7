from groundplan.logic.atoms import parse_fact
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan.worlds.virtualhome.graph import parse_graph
from groundplan_benchmarks.instructions.outcomes import Outcome, summarize_outcomes
from groundplan_benchmarks.instructions.wah import satisfies_label


def test_label_needs_its_count_on_one_destination():
    graph = parse_graph(demo_scene())
    cups, sinks = graph.objects_by_class["cup"], graph.objects_by_class["sink"]
    together = [parse_fact(f"INSIDE({cup}, {sinks[0]})") for cup in cups]
    apart = [parse_fact(f"INSIDE({cup}, {sink})") for cup, sink in zip(cups, sinks, strict=True)]
    assert satisfies_label(graph, together, {"inside_cup_sink": 2})
    assert not satisfies_label(graph, apart, {"inside_cup_sink": 2})
    assert not satisfies_label(graph, together, {"inside_cup_sink": 1, "turnOn_dishwasher": 1})


def test_reliability_counts_only_served_answers():
    outcomes = [
        Outcome("right", 0.96, 0.001, ""),
        Outcome("wrong", 0.98, 0.001, ""),
        Outcome("refused", None, 0.001, ""),
    ]
    summary = summarize_outcomes(outcomes)
    assert (summary["right"], summary["wrong"], summary["refused"]) == (1, 1, 1)
    assert summary["reliability"] == [{"answers": 2, "confidence": 0.97, "accuracy": 0.5}]
