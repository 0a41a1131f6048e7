"""Reports which models are running, for `/readyz` and `/metrics`."""

import asyncio
import math
import time
from collections.abc import Mapping

from groundplan.config.schema import Config
from groundplan.models.endpoint import Endpoint
from groundplan.runtime.concurrency import gather_all

_CACHE_TTL_S = 5


class AvailabilityMonitor:
    """Probes the model `endpoints` of `config` on demand, and caches the results briefly."""

    def __init__(self, config: Config, endpoints: Mapping[str, Endpoint]) -> None:
        self._config, self._endpoints = config, endpoints
        self._lock = asyncio.Lock()
        self._availability: dict[str, bool] = {}
        self._probe_time = -math.inf

    async def probe_models(self) -> dict[str, bool]:
        """Return whether each model is available, by name."""
        async with self._lock:
            if time.monotonic() - self._probe_time > _CACHE_TTL_S:
                results = await gather_all(endpoint.is_available() for endpoint in self._endpoints.values())
                self._availability = dict(zip(self._endpoints, results, strict=True))
                self._probe_time = time.monotonic()
        return self._availability

    def get_degraded_routes(self, availability: Mapping[str, bool]) -> list[str]:
        """Return the routes that call a model that is down according to `availability`."""
        return [
            name
            for name, route in self._config.routes.items()
            if not all(availability[model] for step in route.model_steps for model in step.model_names)
        ]
