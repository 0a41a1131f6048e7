"""Short runs of the load tests. They install locust, and assert nothing about speed."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "options",
    [
        "traffic --seconds 3 --robots 4 --scenes 2",
        "faults --seconds 5 --robots 4 --scenes 2",
        pytest.param("traffic --seconds 10", marks=pytest.mark.slow),
        pytest.param("faults --seconds 30", marks=pytest.mark.slow),
    ],
)
def test_responses_under_load_are_correct(wheel, encoder, simulator_factory, options):
    command = [sys.executable, "-m", "loadtests", *options.split()]
    run = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)
    assert json.loads(run.stdout.splitlines()[-1])["failures"] == []


def test_workload_check_rejects_incorrect_reply(client, wheel, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    from loadtests.workload import Workload

    workload = Workload(client, wheel)
    workload.add_virtualhome_calls(count=1)
    planned = [call for call in workload.calls if call.path == "/v1/actions"]
    assert all(workload.is_correct_reply(call, call.expected) for call in planned)
    first = planned[0]
    assert not workload.is_correct_reply(first, first.expected | {"plan": first.expected["plan"][:1]})
    assert not workload.is_correct_reply(first, first.expected | {"scene_id": "another"})
