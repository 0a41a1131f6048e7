"""Runs the gateway under uvicorn."""

import asyncio
import math
import multiprocessing
import os
import resource
import shutil
import signal
import threading
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from fastapi import FastAPI

from groundplan.config.settings import Settings
from groundplan.errors import create_field_error
from groundplan.io.data_directory import get_data_directory
from groundplan.runtime.loopback import is_loopback
from groundplan.runtime.resources import load_resources
from groundplan.service import Service
from groundplan.storage.sqlite_episode_store import EPISODE_FILE_NAME
from groundplan_gateway import logs
from groundplan_gateway.app import create_app
from groundplan_gateway.protocol import LoadSheddingProtocol
from groundplan_gateway.storage.shared_redis import check_redis_topology

_MAX_OPEN_FILES = 65_536
_SCENE_DATABASE = "scenes.sqlite"  # prometheus_client reads every *.db in the directory.


def check_exposure(settings: Settings) -> None:
    """Raise InvalidRequest if `settings.host` is not a loopback address and no API keys are set."""
    if not settings.api_keys and not is_loopback(settings.host):
        raise create_field_error(
            "host", f"{settings.host} is not a loopback address; set GROUNDPLAN_API_KEYS"
        )


def check_settings(settings: Settings) -> None:
    """Raise InvalidRequest if `settings` expose the server without keys, or name an unsupported Redis."""
    check_exposure(settings)
    asyncio.run(check_redis_topology(settings))


def run_server(settings: Settings) -> None:
    """Run the gateway with `settings` until it is stopped.

    Raises InvalidRequest if `check_exposure` fails.
    """
    check_exposure(settings)
    _raise_open_file_limit()
    options: dict[str, Any] = {"host": settings.host, "port": settings.port, "access_log": False}
    options |= {"log_config": None, "server_header": False, "proxy_headers": False}
    options |= {"http": LoadSheddingProtocol, "ws": "none"}
    options["timeout_keep_alive"] = 120  # A robot may execute a whole plan between requests.
    max_deadline_s = settings.get_deadline_s(has_remote_model=bool(settings.model_url or settings.config))
    options["timeout_graceful_shutdown"] = math.ceil(max_deadline_s) + 5
    options["timeout_worker_healthcheck"] = 10  # A worker on a loaded machine may respond slowly.
    if settings.workers == 1:
        uvicorn.run(create_app(settings, episode_file=get_data_directory() / EPISODE_FILE_NAME), **options)
        return
    # Validate the config and download the resources once here, not in every worker.
    asyncio.run(Service(settings, load_resources(settings)).aclose())
    with TemporaryDirectory(prefix="groundplan-") as directory:
        os.environ.update(settings.to_environment(), PROMETHEUS_MULTIPROC_DIR=directory)
        uvicorn.run(f"{__name__}:create_worker_app", factory=True, workers=settings.workers, **options)


def _raise_open_file_limit() -> None:
    """Raise RLIMIT_NOFILE: each robot keeps a connection open, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, _MAX_OPEN_FILES)), hard))


def create_worker_app() -> FastAPI:
    """Return the application of one worker process, configured from the environment that
    `run_server` sets.
    """
    logs.configure_logging(settings := Settings.from_options())
    directory = Path(os.environ["PROMETHEUS_MULTIPROC_DIR"])
    threading.Thread(target=_stop_after_parent_exit, args=[directory], daemon=True).start()
    return create_app(settings, directory / _SCENE_DATABASE, get_data_directory() / EPISODE_FILE_NAME)


def _stop_after_parent_exit(temporary_directory: Path) -> None:
    """Wait until the parent process is killed, then remove `temporary_directory` and stop this worker."""
    if parent := multiprocessing.parent_process():
        parent.join()
        shutil.rmtree(temporary_directory, ignore_errors=True)
        os.kill(os.getpid(), signal.SIGTERM)
