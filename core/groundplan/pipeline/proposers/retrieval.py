"""The proposer that answers transitions tasks from an operator library."""

from groundplan.errors import UnknownAction, create_missing_download_error, format_unknown_name
from groundplan.pipeline.proposers import Candidate
from groundplan.pipeline.tasks import TransitionsTask
from groundplan.planning.operators import Operator, OperatorLibrary
from groundplan.runtime.context import Context


class OperatorLookupProposer:
    """Looks up operators in `library`, which is None if its download is missing."""

    def __init__(self, library: OperatorLibrary | None) -> None:
        self._library = library

    async def propose_answer(self, task: TransitionsTask, context: Context) -> Candidate[dict[str, Operator]]:
        """Return the known operators for the actions of `task`.

        Raise UnknownAction if a typed request matches none.
        """
        if self._library is None:
            raise create_missing_download_error("the operator library is missing")
        with context.record_stage(task.module, "library"):
            found = {
                name: operator for name in task.actions if (operator := self._library.find_operator(name))
            }
        if not found and task.prompt is None:
            cause = format_unknown_name("action", task.actions[0], self._library.by_name)
            raise UnknownAction(f"actions[0]: {cause}", field="actions[0]", unknown=list(task.actions))
        return Candidate(found, "library")
