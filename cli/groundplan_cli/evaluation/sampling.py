"""Collects a model's outputs for prompts, concurrently."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import aclosing
from dataclasses import replace

import msgspec
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from groundplan.config.schema import RemoteModel
from groundplan.errors import ModelFailed
from groundplan.models.endpoint import Endpoint
from groundplan.models.wire import Query
from groundplan.runtime.deadline import Deadline
from groundplan_cli.evaluation.prompt_rows import PromptRow
from groundplan_cli.evaluation.run_directory import RunDirectory

_MAX_STALLED_PASSES = 2
_MAX_PAUSE_S = 120


class OutputSampler:
    """Sends prompts to `remote` with the sampling fields of `query`, and stores the outputs in `run`."""

    def __init__(self, remote: RemoteModel, query: Query, run: RunDirectory, concurrency: int) -> None:
        self._remote, self._query, self._run, self._concurrency = remote, query, run, concurrency
        self._failure_counts = Counter[str]()
        self._progress = Progress(
            *Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)
        )

    async def sample_outputs(
        self, rows: Mapping[str, PromptRow], outputs: dict[str, str]
    ) -> dict[str, ModelFailed]:
        """Add to `outputs` an output for each of `rows` that lacks one, and return the other rows' errors.

        Failed rows are retried in further passes for as long as a pass makes progress.
        """
        failures: dict[str, ModelFailed] = {}
        stalled_count = 0
        with self._progress:
            self._progress.add_task("Evaluating", total=len(rows), completed=len(outputs))
            while len(outputs) < len(rows) and stalled_count < _MAX_STALLED_PASSES:
                pause_s = max((error.extra.get("retry_after", 1) for error in failures.values()), default=0)
                await asyncio.sleep(min(pause_s, _MAX_PAUSE_S))
                # Rows that have failed go last, or they could open the circuit breaker in every pass.
                pending = sorted(
                    (entry for entry in rows.items() if entry[0] not in outputs),
                    key=lambda entry: self._failure_counts[entry[0]],
                )
                previous_count, queue = len(outputs), iter(pending)
                # A new endpoint starts with a closed circuit breaker.
                async with aclosing(Endpoint(self._remote.model, self._remote)) as endpoint:
                    await asyncio.gather(
                        *(
                            self._drain_queue(endpoint, queue, outputs, failures)
                            for _ in range(self._concurrency)
                        )
                    )
                stalled_count = stalled_count + 1 if len(outputs) == previous_count else 0
        return failures

    async def _drain_queue(
        self,
        endpoint: Endpoint,
        queue: Iterator[tuple[str, PromptRow]],
        outputs: dict[str, str],
        failures: dict[str, ModelFailed],
    ) -> None:
        for identifier, row in queue:
            query = replace(self._query, messages=[{"role": "user", "content": row.prompt}])
            try:
                completion = await endpoint.create_completion(
                    query, Deadline.from_timeout(self._remote.call_timeout_s)
                )
            except ModelFailed as failure:
                was_sent = failure.reason != "circuit_open"
                self._failure_counts[identifier] += was_sent
                if was_sent or identifier not in failures:
                    failures[identifier] = failure
                continue
            failures.pop(identifier, None)
            outputs[identifier] = next((choice.message.text for choice in completion.choices), "")
            self._run.append_output(
                {
                    "identifier": identifier,
                    "llm_output": outputs[identifier],
                    "prompt_digest": row.digest,
                    "completion": msgspec.to_builtins(completion),
                }
            )
            self._progress.advance(self._progress.task_ids[0])
