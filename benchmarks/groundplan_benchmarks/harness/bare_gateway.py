"""Baseline for `bench episodes`: a minimal FastAPI service that parses a step and returns the first valid
action.
"""

import sys

import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from groundplan.runtime.loopback import LOOPBACK

app = FastAPI()


class StepRequest(BaseModel):
    """The fields of an episode step that the benchmark sends."""

    step: int
    observation: str
    valid_actions: list[str]
    failed: bool = False


@app.post("/v1/episodes")
async def begin_episode() -> dict[str, str]:
    """Return a constant episode id."""
    return {"id": "0"}


@app.post("/v1/episodes/{id}/steps")
async def step_episode(id: str, asked: StepRequest) -> dict[str, str]:
    """Return the first of `asked.valid_actions`. `id` is ignored."""
    return {"action": asked.valid_actions[0]}


if __name__ == "__main__":
    uvicorn.run(app, host=LOOPBACK, port=int(sys.argv[-1]), log_level="error", timeout_keep_alive=600)
