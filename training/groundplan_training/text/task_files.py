"""Loads a user-supplied file of tasks."""

import json
from pathlib import Path
from typing import Any

from groundplan import api
from groundplan.errors import GroundplanError, InvalidRequest, create_field_error
from groundplan.io.disk_cache import compute_digest
from groundplan.io.files import parse_json_documents, read_text
from groundplan.pipeline.task_builder import TaskBuilder
from groundplan.pipeline.tasks import Module, Task
from groundplan.pipeline.world_pipeline import get_pipeline
from groundplan.runtime.context import Context
from groundplan_training.text.generators import parse_benchmark_prompt
from groundplan_training.text.recipe import Source
from groundplan_training.text.training_context import TaskItem, TrainingContext


async def load_task_file(training_context: TrainingContext, source: Source) -> list[TaskItem]:
    """Return the distinct tasks in the file `source.tasks`, parsed with the worlds of `training_context`.

    Raises:
        InvalidRequest: The file is not valid JSON, an entry is invalid, or two entries conflict.
    """
    try:
        documents = parse_json_documents(read_text(Path(source.tasks)))
    except ValueError as error:
        raise InvalidRequest(f"{source.tasks}: {error}") from None
    items: dict[str, TaskItem] = {}
    entries = (
        entry for document in documents for entry in (document if isinstance(document, list) else [document])
    )
    for number, entry in enumerate(entries, start=1):
        try:
            item = await _parse_entry(training_context, source, entry)
            if items.setdefault(item.name, item).content_digest != item.content_digest:
                raise ValueError(
                    "an earlier entry has the same identifier, or is the same task with another answer"
                )
        except (GroundplanError, ValueError) as error:
            raise InvalidRequest(f"{source.tasks}, entry {number}: {error}") from None
    return list(items.values())


async def _parse_entry(training_context: TrainingContext, source: Source, fields: Any) -> TaskItem:
    """Parse `fields`: a request body for the route's endpoint, or a benchmark prompt, with an optional
    answer.
    """
    if not isinstance(fields, dict):
        raise ValueError(f"expected a JSON object, got {type(fields).__name__}")
    if fields.pop("version", 1) != 1:
        raise create_field_error("version", "only version 1 is supported")
    fields = {key: value for key, value in fields.items() if value is not None}
    content_digest, adapter = _hash_fields(fields), training_context.adapters[source.world]
    name, answer = fields.pop("identifier", ""), fields.pop("answer", fields.pop("llm_output", None))
    if source.labels == "gold" and answer is None and source.module != "transitions":
        raise create_field_error("answer", "required because the source sets labels: gold")
    if "llm_prompt" in fields:
        task = parse_benchmark_prompt(adapter, str(fields["llm_prompt"]))
    else:
        is_same_world = str(fields.pop("world", adapter.world)).strip().lower() == adapter.world
        fields["world"] = adapter.world
        task = (
            await _parse_typed_request(
                get_pipeline(training_context.worlds[source.world]).task_builder,
                source.module,
                fields,
                training_context.create_request_context(),
            )
            if is_same_world
            else None
        )
    if task is None or task.module != source.module:
        raise ValueError(f"not a task for {source.route}")
    gold = answer if answer is None or isinstance(answer, str) else json.dumps(answer)
    return TaskItem(str(name).strip() or _hash_fields(fields), task, gold, content_digest)


def _hash_fields(fields: dict[str, Any]) -> str:
    return compute_digest(json.dumps(fields, sort_keys=True))


async def _parse_typed_request(
    task_builder: TaskBuilder, module: Module, fields: dict[str, Any], context: Context
) -> Task[Any]:
    if module == "transitions":
        return await task_builder.build_transitions_task(api.TransitionsRequest.from_fields(fields), context)
    if module == "goals":
        return await task_builder.build_goals_task(api.GoalsRequest.from_fields(fields), context)
    tasks = await task_builder.build_problem_tasks(api.ActionsRequest.from_fields(fields), context)
    return tasks.actions if module == "actions" else tasks.subgoals
