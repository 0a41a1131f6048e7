"""Commands that run the service or prepare its deployment: `serve`, `fetch`, `doctor` and `cluster`."""

from typing import Annotated

import typer

from groundplan.config.options import ConfigFile, Model, RedisUrl, create_option
from groundplan_cli.app import register_command
from groundplan_cli.options import (
    Deadline,
    EaiWheel,
    EncoderDir,
    Examples,
    HostedUrl,
    ModelUrl,
    Offline,
    Profile,
    Vision,
    load_settings,
)


@register_command("serve")
def serve_http(
    context: typer.Context,
    host: Annotated[str | None, create_option("host", "The address to listen on (127.0.0.1).")] = None,
    port: Annotated[int | None, create_option("port", "The port (8000).")] = None,
    workers: Annotated[int | None, create_option("workers", "Gateway processes (1).")] = None,
    redis_url: RedisUrl = None,
    cache_ttl_s: Annotated[
        int | None, create_option("cache_ttl_s", "Seconds to cache an answer (3600).")
    ] = None,
    scene_ttl_s: Annotated[
        int | None, create_option("scene_ttl_s", "Seconds to keep an unused scene (900).")
    ] = None,
    rate_limit: Annotated[
        str | None, create_option("rate_limit", "For each key, or `off` (5000/second).")
    ] = None,
    max_in_flight: Annotated[
        int | None, create_option("max_in_flight", "Requests in one worker (1024).")
    ] = None,
    log_format: Annotated[str | None, create_option("log_format", "json or text (json).")] = None,
    log_level: Annotated[str | None, create_option("log_level", "info, warning or error (info).")] = None,
    profile: Profile = None,
    config: ConfigFile = None,
    vision: Vision = None,
    model_url: ModelUrl = None,
    model: Model = None,
    hosted_url: HostedUrl = None,
    deadline_s: Deadline = None,
    examples: Examples = None,
    offline: Offline = False,
    eai_wheel: EaiWheel = None,
    encoder_dir: EncoderDir = None,
) -> None:
    """Run the HTTP service."""
    from groundplan_cli.models import run_hosted_models
    from groundplan_gateway import logs, server

    server.check_settings(settings := load_settings(context))  # before the models take minutes to load
    logs.configure_logging(settings)
    with run_hosted_models(settings) as settings:
        server.run_server(settings)


@register_command("fetch")
def fetch_resources(
    context: typer.Context,
    profile: Profile = None,
    config: ConfigFile = None,
    vision: Vision = None,
    examples: Examples = None,
    eai_wheel: EaiWheel = None,
    encoder_dir: EncoderDir = None,
) -> None:
    """Download everything that the service needs, so that it can run offline."""
    from groundplan.runtime.resources import load_resources
    from groundplan_cli.models import fetch_models

    resources = load_resources(settings := load_settings(context), required=True)
    fetch_models(settings)
    typer.echo(f"Ready to run offline, with {len(resources.example_index)} examples.")


@register_command("doctor")
def check_setup(
    context: typer.Context,
    profile: Profile = None,
    config: ConfigFile = None,
    vision: Vision = None,
    model_url: ModelUrl = None,
    model: Model = None,
    hosted_url: HostedUrl = None,
    redis_url: RedisUrl = None,
) -> None:
    """Check a config's weights, adapters, GPU memory, endpoints and Redis. Exits with 1 if a check fails."""
    from groundplan_cli.doctor import run_checks

    checks = run_checks(load_settings(context))
    for check in checks:
        typer.echo(f"{'ok  ' if check.ok else 'FAIL'} {check.name}: {check.detail}")
    if not all(check.ok for check in checks):
        raise typer.Exit(1)


@register_command("cluster")
def print_cluster_config(
    context: typer.Context, profile: Profile = None, config: ConfigFile = None, vision: Vision = None
) -> None:
    """Print the Ray Serve config that hosts the models, for `serve deploy`."""
    from groundplan_cli.models import render_cluster_config

    typer.echo(render_cluster_config(load_settings(context)))
