"""Answers a file of benchmark prompts, in process or through a running service."""

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from groundplan import AsyncClient
from groundplan.api import PromptResponse
from groundplan.config.options import CLIENT_TIMEOUT_S
from groundplan.config.settings import Settings
from groundplan.eai.rows import read_rows
from groundplan.errors import GroundplanError, InvalidRequest
from groundplan.io.files import prepare_output_path
from groundplan_cli.app import escape_control_characters

Answerer = Callable[[str], Awaitable[PromptResponse]]

_CONCURRENCY = 8
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


@asynccontextmanager
async def open_local_answerer(settings: Settings, leave_out: bool) -> AsyncIterator[Answerer]:
    """Yield an answerer that runs the service in this process with `settings`.

    `leave_out` excludes library examples that have the task's name. The client is not used, because its
    searches share one core, whereas the service has worker processes.
    """
    from groundplan.runtime.resources import load_resources
    from groundplan.service import Service
    from groundplan_cli.models import run_hosted_models

    with run_hosted_models(settings) as settings:
        async with aclosing(Service(settings, load_resources(settings))) as service:
            yield partial(service.answer_prompt, leave_out=leave_out)


@asynccontextmanager
async def open_remote_answerer(url: str, api_key: str | None, leave_out: bool) -> AsyncIterator[Answerer]:
    """Yield an answerer that calls the service at `url` with `api_key`.

    `leave_out` excludes library examples that have the task's name.
    """
    async with AsyncClient(url, api_key=api_key, timeout=CLIENT_TIMEOUT_S) as client:
        await client.health()  # Report a wrong URL or key once, not for each row.
    # A long file may hit the rate limit repeatedly.
    async with AsyncClient(url, api_key=api_key, timeout=CLIENT_TIMEOUT_S, retries=6) as client:
        yield partial(client.answer, leave_one_out=leave_out)


def answer_file(source: Path, target: Path, answerer: AbstractAsyncContextManager[Answerer]) -> bool:
    """Answer the prompts in `source` with `answerer`, write the answers to `target`, and return whether every
    row was answered.
    """
    rows = read_rows(source, "llm_prompt")
    prepare_output_path(target, [source])
    answers: dict[int, dict[str, Any]] = {}
    try:
        verdicts = asyncio.run(_answer_rows(rows, answerer, answers))
    finally:
        if answers or not rows:  # Keep the answers from before an interruption.
            target.write_text(json.dumps([answers[index] for index in sorted(answers)], indent=1) + "\n")
    verdict_summary = ", ".join(f"{count} {status}" for status, count in verdicts.most_common())
    _console.print(
        f"Answered {len(answers)} of {len(rows)} prompts"
        + f" ({verdict_summary}) in {target}" * bool(answers)
    )
    return len(answers) == len(rows)


async def _answer_rows(
    rows: list[Any], answerer: AbstractAsyncContextManager[Answerer], answers: dict[int, dict[str, Any]]
) -> Counter[str]:
    verdicts: Counter[str] = Counter()
    queue, identifiers = enumerate(rows), set[str | int]()

    async def answer_queued_rows() -> None:
        for index, row in queue:
            try:
                identifier, prompt = parse_prompt_row(row, identifiers)
                response = await answer_prompt(prompt)
            except GroundplanError as error:
                if error.reason == "unreachable":  # Every later row would exhaust its retries too.
                    raise
                name = f" ({row['identifier']!r})" if isinstance(row, dict) and "identifier" in row else ""
                _console.print(escape_control_characters(f"row {index + 1}{name}: {error.detail}"))
            else:
                answers[index] = {
                    "identifier": identifier,
                    "llm_output": response.output,
                    "source": response.source,
                    **({"repairs": response.repairs} if response.repairs else {}),
                }
                repair_note = " after format repairs" * bool(response.repairs)
                verdicts[f"{response.verdict.status} from the {response.source}{repair_note}"] += 1
            progress.advance(progress_task)

    async with answerer as answer_prompt:
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=_console) as progress:
            progress_task = progress.add_task("Answering", total=len(rows))
            await asyncio.gather(*(answer_queued_rows() for _ in range(_CONCURRENCY)))
    return verdicts


def parse_prompt_row(row: Any, used_identifiers: set[str | int]) -> tuple[str | int, str]:
    """Return the identifier and prompt of `row`, and add the identifier to `used_identifiers`.

    Raises InvalidRequest if `row` is malformed or its identifier is in use.
    """
    match row:
        case {"identifier": str() | int() as identifier, "llm_prompt": str(prompt)}:
            if identifier in used_identifiers:
                raise InvalidRequest("an earlier row has the same identifier")
            used_identifiers.add(identifier)
            return identifier, prompt
    raise InvalidRequest("a row needs an `identifier` and an `llm_prompt` that is text")
