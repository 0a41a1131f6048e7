"""The teacher's endpoint, with a disk cache of its calls and a budget."""

import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Any

from groundplan.errors import Unavailable, create_field_error
from groundplan.models.endpoint import Endpoint
from groundplan_training.common.call_cache import BudgetExceededError, CachedModel, TokenPricing
from groundplan_training.common.recipe import Teacher
from groundplan_training.common.token_limit import GrowingLimitModel

TEACHER = "teacher"


@asynccontextmanager
async def open_teacher(
    settings: Teacher | None, journal_path: Path
) -> AsyncIterator[GrowingLimitModel | None]:
    """Yield the teacher that `settings` configures, with its calls cached in `journal_path`, or None if
    `settings` is None.

    Raises:
        Unavailable: A call in the block could exceed the budget.
    """
    if not settings:
        yield None
        return
    pricing = TokenPricing(settings.input_price, settings.output_price, settings.budget)
    async with aclosing(Endpoint(TEACHER, settings)) as endpoint:
        teacher = CachedModel(endpoint, get_teacher_identity(settings), journal_path, pricing)
        try:
            yield GrowingLimitModel(teacher, may_grow="max_tokens" not in settings.model_fields_set)
        except BudgetExceededError:
            raise Unavailable(
                f"the next call could exceed the budget of ${settings.budget:g} "
                f"(${teacher.spent_dollars:.4g} spent). "
                "Completed calls are cached: increase teacher.budget and run again"
            ) from None


def require_api_key(teacher: Teacher | None) -> None:
    """Raise InvalidRequest if `teacher` names an environment variable for its API key that is not set."""
    if teacher and teacher.api_key_env and not os.environ.get(teacher.api_key_env):
        raise create_field_error(
            "teacher.api_key_env", f"environment variable {teacher.api_key_env} is not set"
        )


def get_teacher_identity(teacher: Teacher) -> dict[str, Any]:
    """Return the settings of `teacher` that affect the response to a query.

    They are part of the cache keys.
    """
    return teacher.model_dump(mode="json", include={"url", "model", "revision", "options", "grammar"})
