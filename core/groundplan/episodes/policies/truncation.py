"""Accepts replies truncated at `max_tokens`, because the action is in the first lines of a reply."""

from groundplan.models.chain import Model
from groundplan.models.wire import Completion, Query
from groundplan.runtime.deadline import Deadline

# Prevents a truncated action (`table1` from `table12`) from matching, and a partial program from parsing.
_TRUNCATION_MARKER = " ... (cut off"


class TruncationTolerantModel:
    """Wraps `model` so that truncated replies are marked instead of rejected."""

    def __init__(self, model: Model) -> None:
        self.name = model.name
        self._model = model

    async def create_completion(self, query: Query, deadline: Deadline) -> Completion:
        """Return the completion of `query`, with each truncated choice marked and reported as finished."""
        completion = await self._model.create_completion(query, deadline)
        for choice in completion.choices:
            if (
                choice.finish_reason == "length"
                and isinstance(choice.message.content, str)
                and choice.message.content
            ):
                choice.message.content += _TRUNCATION_MARKER
                choice.finish_reason = "stop"
        return completion
