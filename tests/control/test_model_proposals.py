"""A scripted model proposes cost programs, and the real simulator gives the verdict."""

import json

import pytest

from groundplan.api.trajectories import EXAMPLE_REQUEST, TrajectoryRequest
from groundplan.config.settings import Settings
from groundplan.control import service as control_service
from groundplan.errors import InvalidRequest, NoTrajectory, Rejected
from groundplan.runtime.worker_pool import InlineWorkerPool
from support.mock_model import call_service, write_mock_config

pytest.importorskip("metaworld", reason="needs the control extra")
DESCRIPTION = "Phase 1: The hand should be close to goal."


def format_program(cost="norm(hand - goal)", max_steps=150):
    stage = {"name": "reach", "costs": [{"name": "distance", "expression": cost}], "max_steps": max_steps}
    stage["subgoal_constraints"] = [{"name": "at goal", "expression": "norm(hand - goal) <= 0.02"}]
    return f"Here it is:\n```json\n{json.dumps({'stages': [stage]})}\n```"


@pytest.fixture(autouse=True)
def _solve_in_this_process(monkeypatch):
    """Each service would otherwise start a worker, which imports the simulator again."""

    class ClosableInlinePool(InlineWorkerPool):
        async def aclose(self):
            """There is no worker to stop."""

    monkeypatch.setattr(control_service, "IsolatedWorkerPool", lambda *_: ClosableInlinePool())


def find_trajectory(settings, **fields):
    request = TrajectoryRequest.from_fields(EXAMPLE_REQUEST | fields)
    return call_service(settings, lambda service: service.control.find_trajectory(request))


@pytest.fixture
def configure(mock_server, tmp_path):
    """A function that returns the settings of a route whose model replies with `replies`."""

    def create_settings(replies, *later_steps, **options):
        mock_server.set_script(*replies)
        routes = {"robot/trajectories": [{"model": "mock", **options}, *later_steps]}
        return write_mock_config(tmp_path, mock_server, routes)

    return create_settings


def test_two_stage_prompt_receives_rejections_as_feedback(configure, mock_server):
    answers = ["No idea.", format_program("norm(hand - gaol)"), format_program(max_steps=1), format_program()]
    settings = configure([text for answer in answers for text in (DESCRIPTION, answer)], refine={"rounds": 3})
    response = find_trajectory(settings, instruction="Touch the $target")
    assert (response.source, response.solver, response.verdict.status) == ("model", "mpc", "assumed")
    assert "expresses the instruction" in response.verdict.assumptions[0]
    prompts = mock_server.get_prompts()
    assert all(text in prompts[0] for text in ("Touch the $target", "goal = [", "describe the motion"))
    assert "convert your description" in prompts[1]
    assert ["response_format" in request for request in mock_server.requests["mock"][:2]] == [False, True]
    assert "no JSON object" in prompts[2]
    assert "did you mean 'goal'" in prompts[4]
    assert "stage 'reach': the constraint 'at goal' is violated by" in prompts[6]
    outcomes = [entry.outcome for entry in response.trace if entry.stage == "rules"]
    assert outcomes == ["rejected", "rejected", "verified"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "fields", "solver", "term"),
    [
        ({"prompt": "voxposer"}, {}, "value_map", "affordance map"),
        ({}, {"solver": "keypoint"}, "keypoint", "relational keypoint constraints"),
    ],
)
def test_prompt_and_solver_select_each_other(configure, mock_server, options, fields, solver, term):
    response = find_trajectory(configure([format_program()], **options), **fields)
    assert (response.source, response.solver) == ("model", solver)
    assert [term in prompt for prompt in mock_server.get_prompts()] == [True]


@pytest.mark.slow
def test_template_replaces_failed_model_unless_it_would_ignore_instruction(mock_server):
    mock_server.set_script(format_program(max_steps=1))
    settings = Settings(model_url=mock_server.url, model="mock")
    response = find_trajectory(settings)
    assert (response.source, response.trace[-2].stage) == ("template", "fallback")
    with pytest.raises(NoTrajectory, match="stage 'reach'"):
        find_trajectory(settings, instruction="Approach from the left")


def test_invalid_program_is_attributed_to_its_author(configure, mock_server):
    settings = configure([format_program("exec(hand)")])
    with pytest.raises(InvalidRequest, match=r"path_constraints\[0\]"):
        find_trajectory(settings, path_constraints=[{"name": "low", "expression": "hand.w < 1"}])
    with pytest.raises(InvalidRequest, match=r"cost_program\.stages\[0\]\.grasp"):
        find_trajectory(settings, cost_program={"stages": [{"name": "take", "grasp": "mug"}]})
    assert not mock_server.requests["mock"]
    with pytest.raises(Rejected, match="unknown function 'exec'"):
        find_trajectory(settings)


@pytest.mark.parametrize("options", [{"prompt": "rekepp"}, {"prompt": "official"}, {"repair": True}])
def test_unsupported_route_option_is_rejected_at_startup(configure, options):
    with pytest.raises(InvalidRequest, match=r"prompt|repair"):
        find_trajectory(configure([""], **options))
