"""Request and response models of `/v1/rewards`."""

import json
import re
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec
from pydantic import BaseModel, BeforeValidator, Field, WithJsonSchema

from groundplan.api import ProblemRequest
from groundplan.errors import TooLarge, create_field_error
from groundplan.logic.verdict import Verdict

MAX_PLANS = 10_000
_MAX_COMMAS = 4_000_000  # Bounds the memory for splitting `plans`, whose length is not known beforehand.

_SURROGATE = re.compile(rb"\\ud[89a-f]", re.I)
_UP_TO_UNPAIRED_SURROGATE = re.compile(
    rb"((?:[^\\]++|\\ud[89ab]..\\ud[c-f]..|\\(?!ud[89a-f]).)*+)(?:\\u[0-9a-f]{4})?", re.I | re.S
)

ErrorType = Literal[
    "parse_error",
    "hallucination",
    "affordance",
    "missing_step",
    "wrong_order",
    "additional_step",
    "unmet_goal",
]


def remove_unpaired_surrogates(content: bytes) -> bytes:
    """Return the JSON text `content` without escapes of unpaired surrogates.

    A model's output can be cut inside a pair, and the JSON decoder rejects the whole text for that.
    """
    return _UP_TO_UNPAIRED_SURROGATE.sub(rb"\1", content) if _SURROGATE.search(content) else content


def encode_plans(plans: Iterable[Any]) -> msgspec.Raw:
    """Return `plans` as a JSON array.

    Raises InvalidRequest if `plans` is a single text or cannot be encoded.
    """
    if isinstance(plans, str | bytes | dict):
        raise create_field_error("plans", "expected a list of plans, each a list of steps or a text")
    try:
        return msgspec.Raw(remove_unpaired_surrogates(json.dumps(list(plans), default=list).encode()))
    except (TypeError, ValueError) as error:
        raise create_field_error("plans", f"is not JSON-serializable: {error}") from None


def _split_plans(plans: Any) -> list[bytes]:
    """Return the JSON text of each of `plans`. Each is decoded separately, so none can fail the request."""
    content = bytes(plans if isinstance(plans, msgspec.Raw) else encode_plans(plans))
    if content.count(b",") > _MAX_COMMAS:
        raise TooLarge(f"plans: the limit is {_MAX_COMMAS} commas in total", field="plans")
    try:
        entries = msgspec.json.decode(content, type=list[msgspec.Raw])
    except msgspec.DecodeError as error:
        raise create_field_error("plans", str(error)) from None
    if len(entries) > MAX_PLANS:
        raise TooLarge(f"plans: {len(entries)} plans; the limit is {MAX_PLANS}", field="plans")
    return list(map(bytes, entries))


_PLAN_SCHEMA = {"anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "string"}]}


class RewardsRequest(ProblemRequest):
    """A problem and the plans to score."""

    plans: Annotated[
        list[bytes],
        BeforeValidator(_split_plans),
        WithJsonSchema({"type": "array", "items": _PLAN_SCHEMA, "maxItems": MAX_PLANS}),
        Field(description="Each plan is a list of steps, or a model's raw text"),
    ]


class RewardResult(BaseModel):
    """The score of one plan."""

    reward: float = Field(description="From 0 to 1, and 1 only for a valid plan")
    verdict: Verdict
    error_type: ErrorType | None = Field(description="The category of the first error; null if there is none")
    executed_step_count: int = Field(description="The number of steps before the first failing one")
    unsatisfied_goals: list[str] = Field(
        description="The entries of `ordered_goals`, `goals` and `must_do` that those steps do not satisfy"
    )


class RewardsResponse(BaseModel):
    """One result for each plan, in the order of the request."""

    results: list[RewardResult]
    scene_id: str | None = Field(None, description="The id of the scene that the results apply to")
