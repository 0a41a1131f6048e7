"""Episode limits, trajectory memory and config, tested without HTTP."""

import base64
import io
import secrets
import sqlite3
import zlib
from contextlib import closing

import msgspec
import pytest
from PIL import Image

from groundplan import errors
from groundplan.config.profiles import load_effective_config
from groundplan.config.settings import Settings
from groundplan.episodes.api import BeginRequest, EndRequest, StepRequest
from groundplan.episodes.records import EpisodeState, decode_record, encode_record
from groundplan.storage.episode_store import EpisodeKey
from groundplan.worlds.registry import WORLDS
from support.episodes import EPISODE_REQUEST, EPISODE_STEPS, build_step_body
from support.mock_model import HttpReply, call_service, write_mock_config

REACT = {"policies": {"react": {"kind": "react", "model": "mock"}}}
CUSTOM = {"world": "custom", "goal": {"leave": "hall"}, "policy": "react"}


async def begin_episode(service, fields=EPISODE_REQUEST):
    return EpisodeKey(
        "mine", (await service.episodes.begin_episode("mine", BeginRequest.from_fields(fields))).id
    )


def send_step(service, key, number, **overrides):
    return service.episodes.step_episode(
        key, StepRequest.from_fields(build_step_body(0) | {"step": number} | overrides)
    )


@pytest.fixture
def settings_factory(tmp_path, mock_server):
    mock_server.set_script("Action: look")
    return lambda vision=None, **episodes: write_mock_config(
        tmp_path, mock_server, {}, {"retries": 0}, episodes=episodes, vision=vision
    )


def test_limit_errors_name_the_limit(settings_factory):
    async def run_scenario(service):
        key = await begin_episode(service)
        with pytest.raises(errors.TooLarge, match=r"0\.005 MiB"):
            await send_step(service, key, 0, observation=EPISODE_STEPS[0][0] + secrets.token_hex(8000))
        await send_step(service, key, 0)
        with pytest.raises(errors.TooLarge, match="steps=1;"):
            await send_step(service, key, 1)
        with pytest.raises(errors.QuotaExceeded, match="per_key=1 or"):
            await begin_episode(service)
        await service.episodes.end_episode(key, EndRequest())
        await begin_episode(service)

    call_service(settings_factory(keep={"steps": 1, "per_key": 1, "episode_mb": 0.005}), run_scenario)


def test_custom_world_uses_model_and_caller_facts(settings_factory, mock_server):
    async def run_scenario(service):
        with pytest.raises(errors.InvalidRequest, match="choose from react"):
            await begin_episode(service, CUSTOM | {"policy": None})
        key = await begin_episode(service, CUSTOM)
        with pytest.raises(errors.InvalidRequest, match="valid_actions"):
            await send_step(service, key, 0, valid_actions=[])
        await send_step(service, key, 0, observation=["closed(door)", "in(robot, hall)"])
        await send_step(service, key, 1, observation=["open(door)", "in(robot, hall)"])
        mock_server.set_script(HttpReply(500))
        with pytest.raises(errors.ModelFailed):
            await send_step(service, key, 2)
        return await service.episodes.get_history(key)

    history = call_service(settings_factory(**REACT), run_scenario)
    _, last = history.steps
    assert (history.goal, last.action, last.trace[0].model) == ('{"leave":"hall"}', "look", "mock")
    assert (last.added, last.removed) == (["OPEN(door)"], ["CLOSED(door)"])


def test_frames_reach_vision_model_and_are_not_stored(settings_factory, mock_server):
    Image.effect_noise((200, 200), 80).save(file := io.BytesIO(), "PNG")
    frames = [base64.b64encode(file.getvalue()).decode()]
    settings = settings_factory(
        {"model": "mock"}, policies={"eyes": {"kind": "palm_e"}}, keep={"episode_mb": 0.005}
    )
    mock_server.set_script("<answer>look</answer>")

    async def run_scenario(service):
        return await send_step(
            service, await begin_episode(service, EPISODE_REQUEST | {"policy": "eyes"}), 0, frames=frames
        )

    answer = call_service(settings, run_scenario)
    assert (answer.action, answer.source) == ("look", "model")
    assert "image_url" in [part["type"] for part in mock_server.get_prompts()[0]]


def test_successful_episode_is_stored_once_without_failed_steps(settings_factory, tmp_path):
    async def run_scenario(service):
        for success in (False, True):
            key = await begin_episode(service)
            for number in range(5 if success else 2):
                await send_step(service, key, number, **build_step_body(number, failed=number == 3))
            for _ in range(2):
                await service.episodes.end_episode(key, EndRequest(success=success))

    policies = {"wise": {"kind": "react", "model": "mock", "memory": True}}
    call_service(settings_factory(policies=policies, memory={"folder": "bank"}), run_scenario)
    with closing(sqlite3.connect(tmp_path / "bank/memory.sqlite")) as connection:
        ((number, content),) = connection.execute("SELECT id, content FROM trajectories")
    steps = msgspec.json.decode(zlib.decompress(content))["steps"]
    assert (number, [action for _, action in steps]) == (1, [EPISODE_STEPS[index][2] for index in (0, 1, 3)])


def test_unknown_record_format_raises_conflict():
    stored = encode_record(EpisodeState("custom", "planner", "leave", msgspec.Raw(b"null")))
    assert decode_record(stored, EpisodeState).goal_text == "leave"
    for other in (b"\x02" + stored[1:], stored[:1] + zlib.compress(b'{"world": 1}')):
        with pytest.raises(errors.Conflict, match="unsupported format"):
            decode_record(other, EpisodeState)


@pytest.mark.parametrize(
    ("episodes", "cause"),
    [
        (REACT | {"policy": "raect"}, "episodes.policy: unknown policy 'raect'; did you mean 'react'"),
        ({"policies": {"a": {"kind": "react", "model": "mok"}}}, "policies.a.model: unknown model 'mok'"),
        ({"memory": {"encoder": "gat"}}, "episodes.memory.encoder: unknown model 'gat'"),
        ({"keep": {"ttl": 5}}, "did you mean 'ttl_s'"),
    ],
)
def test_invalid_episode_config_error_names_key(settings_factory, episodes, cause):
    with pytest.raises(errors.InvalidRequest, match=cause):
        load_effective_config(settings_factory(**episodes), WORLDS)


def test_cli_model_adds_policies_without_changing_default(settings_factory, mock_server):
    base_settings = settings_factory(
        policies={"react": {"kind": "react", "model": "given", "temperature": 1}}
    )
    settings = Settings(config=base_settings.config, model_url=mock_server.url, model="given")
    section = load_effective_config(settings, WORLDS).config.episodes
    assert (section.policy, section.policies["react"].temperature) == ("planner", 1)
    assert section.policies.keys() >= {"zero_shot", "saycan", "inner_monologue", "code_as_policies"}
