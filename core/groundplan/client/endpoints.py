"""One method for each endpoint. `Client` and `AsyncClient` share them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, get_args

from pydantic import BaseModel, ValidationError

from groundplan import api
from groundplan.api.rewards import RewardsResponse, encode_plans
from groundplan.client.frames import ImageInput, encode_depth_map, encode_frames
from groundplan.client.options import (
    GoalsOptions,
    PlanOptions,
    SolveOptions,
    TrajectoryOptions,
    TransitionsOptions,
    VerifyOptions,
)
from groundplan.client.scenes import (
    SceneContent,
    SceneInput,
    StringOrStrings,
    UploadedScene,
    build_change_batches,
    build_scene_fields,
    to_list,
)
from groundplan.client.sync_adapter import client_method
from groundplan.client.transport import Transport, encode_fields
from groundplan.episodes.api import Offer
from groundplan.errors import Unavailable, UnknownScene, create_field_error
from groundplan.io.files import read_text
from groundplan.io.request_files import read_trace_file
from groundplan.runtime.trace import Stage
from groundplan.vision.api import AskResponse
from groundplan.vision.questions import AnswerType
from groundplan.worlds.registry import WORLDS

if TYPE_CHECKING:
    from groundplan.api.trajectories import TrajectoryResponse

R = TypeVar("R", bound=BaseModel)
A = TypeVar("A", bound=api.Response | RewardsResponse)

_MAX_SCENE_REUPLOADS = 3
_LIST_FIELDS = ("goals", "plan", "must_do", "avoid", "skills", "actions", "choices", "traces")


class Health(BaseModel):
    """The readiness report of the service."""

    missing: list[str]
    """The optional downloads that are not installed."""


class _UploadResponse(BaseModel):
    scene_id: str


class EndpointMethods:
    """The endpoint methods of `Client` and `AsyncClient`."""

    _transport: Transport

    @client_method
    async def plan(
        self, scene: SceneInput | None = None, instruction: str | None = None, **options: Unpack[PlanOptions]
    ) -> api.PlanResponse:
        """Return the goals, subgoals and validated plan for `instruction` in `scene`."""
        return await self._send_scene_request(
            api.PlanResponse, "plan", scene, instruction=instruction, **options
        )

    @client_method
    async def goals(
        self, scene: SceneInput | None = None, instruction: str | None = None, **options: Unpack[GoalsOptions]
    ) -> api.GoalsResponse:
        """Return the goals that `instruction` specifies in `scene`."""
        return await self._send_scene_request(
            api.GoalsResponse, "goals", scene, instruction=instruction, **options
        )

    @client_method
    async def subgoals(
        self,
        scene: SceneInput | None = None,
        goals: StringOrStrings | None = None,
        **options: Unpack[SolveOptions],
    ) -> api.SubgoalsResponse:
        """Return the ordered facts to achieve in order to reach `goals` in `scene`."""
        return await self._send_scene_request(api.SubgoalsResponse, "subgoals", scene, goals=goals, **options)

    @client_method
    async def actions(
        self,
        scene: SceneInput | None = None,
        goals: StringOrStrings | None = None,
        **options: Unpack[SolveOptions],
    ) -> api.ActionsResponse:
        """Return a validated plan that reaches `goals` in `scene`."""
        return await self._send_scene_request(api.ActionsResponse, "actions", scene, goals=goals, **options)

    @client_method
    async def verify(
        self,
        scene: SceneInput | None = None,
        goals: StringOrStrings | None = None,
        plan: StringOrStrings | Path | None = None,
        *,
        changes: bool = False,
        **options: Unpack[VerifyOptions],
    ) -> api.VerifyResponse:
        """Return the verdict on `plan` for `goals` in `scene`. An invalid plan does not raise an error.

        If `changes` is true, the response includes each step's added and removed facts.
        """
        fields = {"goals": goals, "plan": plan, "changes": changes, **options}
        return await self._send_scene_request(api.VerifyResponse, "verify", scene, **fields)

    @client_method
    async def rewards(
        self,
        scene: SceneInput | None = None,
        goals: StringOrStrings | None = None,
        plans: Iterable[StringOrStrings] = (),
        **options: Unpack[VerifyOptions],
    ) -> RewardsResponse:
        """Return a reward and a verdict for each of `plans`, which are lists of steps or a model's raw texts.

        No content of a plan raises an error.
        """
        fields = {"goals": goals, "plans": encode_plans(plans), **options}
        return await self._send_scene_request(RewardsResponse, "rewards", scene, **fields)

    @client_method
    async def transitions(
        self,
        actions: StringOrStrings | None = None,
        *,
        traces: Iterable[Any] | Path | None = None,
        **options: Unpack[TransitionsOptions],
    ) -> api.TransitionsResponse:
        """Return PDDL action schemas, looked up by the names in `actions` or learned from `traces`.

        `traces` may be the path of a log in JSON or JSON Lines.
        """
        fields = read_trace_file(traces) if isinstance(traces, Path) else {"traces": traces}
        fields |= _normalize_fields({"actions": actions, **options})
        fields["world"] = options.get("world") or WORLDS.infer_name(
            None, [] if traces is None else ["traces"]
        )
        return await self._send_request(api.TransitionsResponse, "transitions", fields)

    @client_method
    async def trajectories(
        self,
        scene: Mapping[str, Any] | Path,
        instruction: str | None = None,
        **options: Unpack[TrajectoryOptions],
    ) -> "TrajectoryResponse":
        """Return robot actions for `scene` that a replay in the simulator has verified.

        `scene` may be the path of a scene, a request or an MJCF model, and its `mjcf` may be a path too.
        """
        from groundplan.api.trajectories import TrajectoryResponse
        from groundplan.control.files import load_model_file, read_program_file, read_trajectory_file

        fields = read_trajectory_file(scene) if isinstance(scene, Path) else {"scene": scene}
        if isinstance(fields["scene"], Mapping):
            fields["scene"] = load_model_file(fields["scene"])
        if isinstance(program := options.get("cost_program"), Path):
            options["cost_program"] = read_program_file(program)
        elif isinstance(program, BaseModel):
            options["cost_program"] = program.model_dump()
        fields |= _normalize_fields({"instruction": instruction, **options})
        return await self._send_request(TrajectoryResponse, "trajectories", fields)

    @client_method
    async def ask(
        self,
        frames: ImageInput | Iterable[ImageInput],
        question: str,
        *,
        depth: ImageInput | None = None,
        task: str | None = None,
        type: AnswerType | None = None,
        choices: StringOrStrings | None = None,
        deadline_s: float | None = None,
    ) -> AskResponse:
        """Return the vision model's answer to `question` about `frames`.

        Args:
            frames: Paths, bytes, PIL images or arrays, oldest first.
            question: The question text.
            depth: A depth map. Float values are metres, and integer values millimetres.
            task: The robot's current task, as context.
            type: The answer type. By default it is inferred from `question`.
            choices: The allowed answers of a multiple-choice question.
            deadline_s: The service's time limit in seconds.
        """
        images = {"frames": encode_frames(frames), "depth": encode_depth_map(depth)}
        text_fields = {"question": question, "task": task, "type": type, "choices": choices}
        return await self._send_request(AskResponse, "ask", images | text_fields | {"deadline_s": deadline_s})

    @client_method
    async def answer(self, prompt: str, *, leave_one_out: bool = False) -> api.PromptResponse:
        """Return the best answer to the benchmark `prompt`, regardless of its verdict.

        If `leave_one_out` is true, the prompt's own task is excluded from the examples.
        """
        return await self._send_request(
            api.PromptResponse, "answer", {"prompt": prompt, "leave_out": leave_one_out}
        )

    @client_method
    async def upload(
        self, scene: SceneContent, *, world: str | None = None, domain: str | Path | None = None
    ) -> UploadedScene:
        """Upload `scene` and return a handle. Calls that receive the handle send only its id and changes.

        `domain` selects the PDDL world, and is the default domain of those calls.
        """
        fields = build_scene_fields(scene, world, domain)
        content = encode_fields({"scene": fields.get("scene")})["scene"]
        response = await self._send_request(_UploadResponse, "scenes", fields | {"scene": content})
        return UploadedScene(fields["world"], response.scene_id, content, domain=domain)

    @client_method
    async def policies(self) -> Offer:
        """Return the policies and worlds that are available for episodes."""
        return await self._send_request(Offer, "policies", {})

    @client_method
    async def health(self) -> Health:
        """Return the readiness report. Raises an error if the service is not ready or rejects the API key.

        In process, this call loads the service.
        """
        return await self._send_request(Health, "health", {})

    async def _send_scene_request(
        self, response_type: type[A], endpoint: str, scene: SceneInput | None, /, **arguments: Any
    ) -> A:
        if not isinstance(scene, UploadedScene):
            scene_fields = _normalize_fields(
                build_scene_fields(scene, arguments.get("world"), arguments.get("domain"))
            )
            if "problem" in scene_fields and arguments.get("problem") is not None:
                raise create_field_error(
                    "problem", "pass the PDDL problem as either `problem` or `scene`, not both"
                )
            return await self._send_request(response_type, endpoint, arguments | scene_fields)
        defaults = _normalize_fields({"world": scene.world, "domain": scene.domain})
        fields, reupload_count = defaults | _normalize_fields(arguments), 0
        while True:
            try:
                response = await self._send_request(
                    response_type,
                    endpoint,
                    fields | await self._build_scene_reference(scene, force_upload=reupload_count > 0),
                )
            except UnknownScene:
                # Without a shared Redis, the upload and the request may reach different workers.
                if (reupload_count := reupload_count + 1) > _MAX_SCENE_REUPLOADS:
                    raise
            else:
                scene.scene_id = response.scene_id or scene.scene_id
                return response

    async def _build_scene_reference(self, scene: UploadedScene, *, force_upload: bool) -> dict[str, Any]:
        """Return the request fields that identify `scene`, first uploading changes that exceed one
        request.
        """
        fields, batches = build_change_batches(scene, force_upload=force_upload)
        for batch in batches:
            if fields.keys() != {"scene_id"}:
                fields = dict(
                    await self._send_request(_UploadResponse, "scenes", fields | {"world": scene.world})
                )
            fields["scene_changes"] = batch
        return fields

    async def _send_request(self, response_type: type[R], endpoint: str, fields: Mapping[str, Any]) -> R:
        response = await self._transport.send_request(endpoint, _normalize_fields(fields))
        # A newer service may report unknown stages.
        if isinstance(trace := response.get("trace"), list):
            response["trace"] = [
                e for e in trace if isinstance(e, dict) and e.get("stage") in get_args(Stage)
            ]
        try:
            return response_type.model_validate(response)
        except ValidationError as error:
            cause = api.convert_validation_error(error, response_type.model_fields)
            raise Unavailable(f"cannot parse the service's response: {cause}", reason="unreadable") from None


def _normalize_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return `fields` with iterables converted to lists, paths to file contents, and None values dropped."""
    normalized = {name: value for name, value in fields.items() if value is not None}
    for name, value in normalized.items():
        if isinstance(value, Path):
            normalized[name] = read_text(value)
        elif isinstance(value, api.Response):
            raise create_field_error(name, f"pass the response's `.{name}`, not the response object")
        elif name == "plan" and isinstance(value, str):
            continue  # The service splits a plan's text into steps.
        elif name in _LIST_FIELDS and isinstance(value, Iterable):
            normalized[name] = to_list(value)
    return normalized
