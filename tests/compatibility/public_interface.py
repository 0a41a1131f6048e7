"""Lists the interfaces that users depend on, one entry per line.

Run this file at a release to write the current entries to `snapshots/`.
"""

import inspect
from functools import partial
from pathlib import Path

import typer
from prometheus_client import REGISTRY

import groundplan
from groundplan.config.schema import Config
from groundplan.config.settings import Settings
from groundplan_cli.main import app
from groundplan_gateway.app import create_app
from groundplan_training.graphs.recipe import GraphRecipe
from groundplan_training.text.recipe import Recipe
from groundplan_training.vision.recipe import VisionRecipe

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")


def flatten_schema(schema, root, path, ancestors=()):
    """Yield the property paths, types, constants and defaults of the JSON schema `schema`."""
    if not isinstance(schema, dict):
        return
    if (reference := schema.get("$ref")) and reference not in ancestors:
        target = root
        for key in reference.split("/")[1:]:
            target = target[key]
        yield from flatten_schema(target, root, path, (*ancestors, reference))
    if "type" in schema:
        yield f"{path}: {schema['type']}"
    for value in schema.get("enum", [schema["const"]] if "const" in schema else []):
        yield f"{path} accepts {value!r}"
    if isinstance(schema.get("default"), bool | int | float | str):
        yield f"{path} = {schema['default']!r}"
    children = [(f"{path}.{name}", child) for name, child in schema.get("properties", {}).items()]
    children += [(f"{path}[]", schema.get(key)) for key in ("items", "additionalProperties")]
    children += [(f"{path}[]", child) for child in schema.get("patternProperties", {}).values()]
    children += [(path, child) for key in ("anyOf", "oneOf", "allOf") for child in schema.get(key, [])]
    for child_path, child in children:
        yield from flatten_schema(child, root, child_path, ancestors)


def list_http_entries():
    document = create_app(Settings(offline=True)).openapi()
    for url, operations in document["paths"].items():
        for method, operation in operations.items():
            prefix = f"{method.upper()} {url}"
            yield f"{prefix} operationId={operation['operationId']}"
            yield from (
                f"{prefix} {entry['in']} {entry['name']}" for entry in operation.get("parameters", [])
            )
            responses = {status: body for status, body in operation["responses"].items() if status < "300"}
            for name, body in {"request": operation.get("requestBody", {}), **responses}.items():
                for content in body.get("content", {}).values():
                    yield from flatten_schema(content.get("schema"), document, f"{prefix} {name}")


def list_command_entries():
    for name, command in typer.main.get_command(app).commands.items():
        yield name
        for index, parameter in enumerate(command.params):
            if parameter.param_type_name == "argument":
                yield f"{name} argument {index}"
            else:
                yield from (f"{name} {option}" for option in parameter.opts + parameter.secondary_opts)


def list_model_entries(**models):
    for name, model in models.items():
        schema = model.model_json_schema()
        yield from flatten_schema(schema, schema, name)


def list_metric_entries():
    for collector in set(REGISTRY._names_to_collectors.values()):
        if getattr(collector, "_name", "").startswith("groundplan_"):
            yield f"{collector._name} {collector._type} {','.join(collector._labelnames)}".strip()


def list_client_entries():
    for class_name in groundplan.__all__:
        yield class_name
        for name, member in inspect.getmembers(getattr(groundplan, class_name)):
            if not name.startswith("_"):
                yield f"{class_name}.{name}"
                parameters = inspect.signature(member).parameters if inspect.isfunction(member) else {}
                for parameter in parameters.values():
                    if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                        yield f"{class_name}.{name}({parameter.name})"


INTERFACES = {
    "openapi": list_http_entries,
    "commands": list_command_entries,
    "config": partial(list_model_entries, config=Config, settings=Settings),
    "recipes": partial(list_model_entries, text=Recipe, graph=GraphRecipe, vision=VisionRecipe),
    "metrics": list_metric_entries,
    "client": list_client_entries,
}

if __name__ == "__main__":
    for interface, list_entries in INTERFACES.items():
        (SNAPSHOT_DIRECTORY / f"{interface}.txt").write_text("\n".join(sorted(set(list_entries()))) + "\n")
