"""The options that commands share. Each is also a `GROUNDPLAN_*` variable."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from groundplan.config.options import create_option

Offline = Annotated[bool, create_option("offline", "Download nothing.")]
EaiWheel = Annotated[Path | None, create_option("eai_wheel", "A local copy of the eai-eval wheel.")]
EncoderDir = Annotated[Path | None, create_option("encoder_dir", "A local copy of the sentence encoder.")]
Examples = Annotated[Path | None, create_option("examples", "Your own labelled instructions (JSON Lines).")]
Deadline = Annotated[
    float | None,
    create_option("deadline_s", "The time limit for an answer, in seconds (60; 300 with a remote model)."),
]
Profile = Annotated[
    Literal["embedded", "cpu", "gpu"] | None, create_option("profile", "Models to host (embedded).")
]
ModelUrl = Annotated[
    str | None, create_option("model_url", "Try this OpenAI base URL first, on every route.")
]
HostedUrl = Annotated[
    str | None, create_option("hosted_url", "Where a Ray cluster already hosts the models.")
]
Vision = Annotated[
    bool | None,
    typer.Option(
        "--vision/--no-vision",
        envvar="GROUNDPLAN_VISION",
        help="Host the profile's vision model (on this machine: if the `vision` extra is installed).",
        show_default=False,
    ),
]
ApiKey = Annotated[str | None, create_option("api_key", "The key for --url.")]
World = Literal["virtualhome", "behavior"]


def load_settings(context: typer.Context) -> Any:
    """Return the `Settings` from the environment and the command-line options in `context`."""
    from groundplan.config.settings import Settings

    return Settings.from_options(
        **{name: value for name, value in context.params.items() if name in Settings.model_fields}
    )
