"""Runs a generated program in a pydantic-monty subprocess that can access only the robot API."""

import asyncio
import sys
from collections.abc import Callable
from datetime import datetime
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from groundplan.errors import Unavailable
from groundplan.runtime.deadline import Deadline

if TYPE_CHECKING:
    from pydantic_monty import AsyncMontySession, OSPolicy, ResourceLimits

HOST_FUNCTION = "_ask_robot"
"""The only external function: `_ask_robot(function, argument)`, with two string arguments."""

_LIMITS: "ResourceLimits" = {
    "max_feed_duration_secs": 1,
    "max_memory": 32 * 2**20,
    "max_recursion_depth": 100,
    "max_suspensions": 5000,
}
# Replay must be deterministic, so the clock is frozen and the random generator is seeded.
_DETERMINISTIC_OS_POLICY: "OSPolicy" = {
    "datetime": datetime(2000, 1, 1),
    "sleep": "zero",
    "random_start": {"seed": 0},
}
_MAX_OUTPUT_BYTES = 64 * 2**10
_MAX_ARGUMENT_CHARS = 1000
_MAX_ERROR_CHARS = 600
_REQUEST_TIMEOUT_S = 30
_MAX_CONCURRENT_RUNS = 4


class ActionRequest(NamedTuple):
    """The program is suspended at an `act` call for `action`."""

    action: str


class UndefinedCall(NamedTuple):
    """The program called an undefined function."""

    name: str
    call: str
    preceding_source: str
    """The source up to the call."""


class ProgramExit(NamedTuple):
    """The program terminated, with `error` if it failed."""

    error: str | None = None


RunResult = ActionRequest | UndefinedCall | ProgramExit
CallHandler = Callable[[str, str], Any]
"""Returns a call's value, an exception to raise in the program, or a `RunResult` that stops it."""


class Sandbox:
    """Runs programs with time, memory and concurrency limits."""

    def __init__(self) -> None:
        """Raises ImportError without the `sandbox` extra."""
        import_module("pydantic_monty")
        self._semaphore = asyncio.Semaphore(_MAX_CONCURRENT_RUNS)

    async def run_program(self, source: str, call_handler: CallHandler, deadline: Deadline) -> RunResult:
        """Run `source` in a new process until it stops, passing its robot API calls to `call_handler`.

        Raises `TimedOut` at `deadline`, and `Unavailable` if the process cannot start.
        """
        import pydantic_monty as monty

        try:
            async with (
                asyncio.timeout(deadline.remaining_s),
                self._semaphore,
                monty.AsyncMonty(
                    max_processes=1,
                    request_timeout=_REQUEST_TIMEOUT_S,
                    execution_clock="cpu" if sys.platform == "linux" else "wall",
                ) as pool,
                pool.checkout(limits=_LIMITS, os_policy=_DETERMINISTIC_OS_POLICY) as session,
            ):
                return await self._run_session(session, source, call_handler)
        except (monty.MontySyntaxError, monty.MontyRuntimeError) as error:
            lines = [frame.source_line for frame in error.traceback() if frame.source_line]
            location = "".join(f"\nat: {line}" for line in lines[-2:] if HOST_FUNCTION not in line)
            return ProgramExit(error.display("type-msg")[:_MAX_ERROR_CHARS] + location[:_MAX_ERROR_CHARS])
        except monty.MontyError:
            return ProgramExit("It crashed the interpreter.")
        except TimeoutError:
            raise deadline.create_timeout_error() from None
        except (OSError, RuntimeError) as error:
            raise Unavailable("the sandbox cannot start a process") from error

    async def _run_session(
        self, session: "AsyncMontySession", source: str, call_handler: CallHandler
    ) -> RunResult:
        import pydantic_monty as monty

        # The appended `None` prevents the value of the last expression from being sent to the host.
        snapshot = await session.feed_start(
            f"{source}\nNone", print_callback=monty.CollectString(_MAX_OUTPUT_BYTES)
        )
        while not isinstance(snapshot, monty.MontyComplete):
            if not isinstance(snapshot, monty.AsyncFunctionSnapshot) or snapshot.is_os_function:
                snapshot = await snapshot.resume_auto()  # Denied: no mounts, modules or names are provided.
            elif snapshot.function_name != HOST_FUNCTION:
                source_bytes, location = source.encode(), snapshot.position
                call, before = source_bytes[location.start : location.end], source_bytes[: location.start]
                return UndefinedCall(
                    snapshot.function_name, call.decode(errors="replace"), before.decode(errors="replace")
                )
            elif isinstance(result := _dispatch_call(call_handler, snapshot.args), RunResult):
                return result
            elif isinstance(result, Exception):
                snapshot = await snapshot.resume({"exception": result})
            else:
                snapshot = await snapshot.resume({"return_value": result})
        return ProgramExit()


def _dispatch_call(call_handler: CallHandler, args: tuple[Any, ...]) -> Any:
    match args:
        case (str(function), str(argument)) if len(function) + len(argument) <= _MAX_ARGUMENT_CHARS:
            return call_handler(function, argument)
    return ValueError(f"the argument must be a string of at most {_MAX_ARGUMENT_CHARS} characters")
