from groundplan import Client
from groundplan.worlds.virtualhome.demo import demo_scene
from groundplan_benchmarks import virtualhome


def test_virtualhome_benchmark_runs_through_api(gateway):
    metrics = virtualhome.run_benchmark(tasks=2, url=gateway, failures=0.1, limit_factor=2)
    assert (metrics["success"], metrics["episodes"]) == (100, 2)


def test_replanning_through_api_still_closes_opened_door(gateway):
    with Client(gateway) as client:
        episode = client.episode("virtualhome", {"goals": ["ON(milk, table)"], "scene": demo_scene()})
        assert [episode.step([]) for _ in range(3)][1].startswith("OPEN(freezer")
        assert episode.step(["ON(milk, couch)", "INSIDE(milk, living_room)"], failed=True)
        assert any(step.startswith("CLOSE(freezer") for step in (episode.last.action, *episode.last.plan))
