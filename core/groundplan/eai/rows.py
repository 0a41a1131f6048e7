"""Reads the benchmark's prompt files and answer files."""

from pathlib import Path
from typing import Any, NamedTuple

from groundplan.errors import InvalidRequest, quote_text
from groundplan.io.files import describe_path, parse_json_documents, read_text


def read_rows(path: Path, text_field: str) -> list[Any]:
    """Return the entries of the JSON list or JSON Lines file at `path`. The caller validates each entry.

    Raises:
        InvalidRequest: The file is not valid JSON, or is not a list and has no row with `text_field`.
    """
    format_message = (
        f"{describe_path(path)} must hold a JSON list, or JSON Lines, of {{identifier, {text_field}}}"
    )
    try:
        documents = parse_json_documents(read_text(path))
    except ValueError as error:
        raise InvalidRequest(f"{format_message}: {error}") from None
    if len(documents) == 1 and isinstance(documents[0], list):
        return documents[0]
    if not any(isinstance(row, dict) and text_field in row for row in documents):
        raise InvalidRequest(format_message)
    return documents


class AnswerRow(NamedTuple):
    """A row's `llm_output`, and its `source` or None if the file records none."""

    text: str
    source: str | None


def read_answers(path: Path) -> dict[str, AnswerRow]:
    """Return the answers in the file at `path` by task identifier.

    An absent or null `llm_output` becomes an empty string. Raises InvalidRequest for a malformed or duplicate
    row.
    """
    answers: dict[str, AnswerRow] = {}
    for row_number, row in enumerate(read_rows(path, "llm_output"), start=1):
        match row:
            case {"identifier": str(identifier)} if not isinstance(row.get("llm_output"), dict | list):
                task = identifier.strip()
                cause = f"an earlier row has the identifier {quote_text(task)}" if task in answers else ""
            case _:
                cause = "a row needs an `identifier` and an `llm_output`, both as text"
        if cause:
            raise InvalidRequest(f"{describe_path(path)}, row {row_number}: {cause}")
        answers[task] = AnswerRow(str(row.get("llm_output") or ""), str(row.get("source") or "") or None)
    return answers
