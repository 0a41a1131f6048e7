"""Reads and validates user-written YAML files."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from groundplan.api import convert_validation_error
from groundplan.errors import InvalidRequest
from groundplan.io.files import read_text

M = TypeVar("M", bound=BaseModel)


class _StrictLoader(yaml.SafeLoader):
    """Rejects duplicate keys. PyYAML would keep only the last value, and so could drop a route."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Return the mapping for `node`, or raise a YAML error for a duplicate key."""
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                raise yaml.MarkedYAMLError(
                    problem=f"{key.value!r} is given twice", problem_mark=key.start_mark
                )
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> Any:
    """Return the content of the YAML file `path`. Raise InvalidRequest if it is unreadable or invalid."""
    try:
        # YAML would take a no-break space after a colon for part of the key.
        return yaml.load(read_text(path).replace(":\xa0", ": "), _StrictLoader)
    except yaml.YAMLError as error:
        raise InvalidRequest(f"{path} is not valid YAML: {error}") from None


def validate_file_content(
    path: Path, content: Any, schema: type[M], sections: Iterable[type[BaseModel]]
) -> M:
    """Return `content`, read from `path`, as an instance of `schema`, or raise InvalidRequest.

    `sections` are the nested models, whose field names are suggested for a misspelled key.
    """
    try:
        return schema.model_validate(content, context=path.parent)
    except ValidationError as error:
        parts: list[type[BaseModel]] = [schema, *sections]
        cause = convert_validation_error(error, {name for section in parts for name in section.model_fields})
        raise InvalidRequest(f"{path}: {cause.detail}") from None
