"""The benchmark's public prompts, as request bodies for load tests."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from groundplan.eai.scoring import write_prompts


def load_public_prompts(module: str) -> list[str]:
    """Return VirtualHome's public prompts for `module`, from shortest to longest."""
    with TemporaryDirectory() as directory:
        write_prompts(module, file := Path(directory, "prompts.json"))
        return sorted((row["llm_prompt"] for row in json.loads(file.read_text())), key=len)


def build_chat_request(prompt: str) -> dict[str, Any]:
    """Return a chat completion request whose only message is `prompt`."""
    return {"model": "groundplan", "messages": [{"role": "user", "content": prompt}]}
