"""Renders a trajectory as a video."""

from collections.abc import Iterator
from contextlib import closing
from fractions import Fraction
from pathlib import Path

import numpy as np

from groundplan.api.trajectories import TrajectoryRequest, TrajectoryResponse
from groundplan.control.expressions import Array
from groundplan.control.extra import create_render_error, require_control_extra, select_headless_renderer
from groundplan.control.simulators import Simulation, create_simulation
from groundplan.control.solvers import IDLE_STEP_COUNT
from groundplan.errors import create_field_error

_WIDTH, _HEIGHT = 480, 360
_MAX_FRAME_RATE = 20


def check_video_path(path: Path) -> None:
    """Raise a GroundplanError unless `write_video` can write the file `path`."""
    require_control_extra()
    if path.suffix.lower() != ".mp4":
        raise create_field_error("--video", f"expected a file name that ends in .mp4, got {path.name!r}")


def write_video(request: TrajectoryRequest, response: TrajectoryResponse, path: Path) -> None:
    """Replay `response` and the idle steps in the scene of `request`, and write a real-time video to `path`.

    Raises Unavailable if this machine cannot render.
    """
    import av

    select_headless_renderer()
    step_rate = Fraction(1 / response.trajectory.step_duration_s).limit_denominator(100)
    steps_per_frame = -(-step_rate // _MAX_FRAME_RATE)
    try:
        simulation = create_simulation(request)
        simulation.render_frame(_WIDTH, _HEIGHT)
    except (ImportError, AttributeError, RuntimeError, OSError) as error:  # Each graphics backend differs.
        raise create_render_error(error) from None
    with closing(simulation), av.open(str(path), "w", format="mp4") as container:
        stream = container.add_stream("libx264", step_rate / steps_per_frame)
        stream.width, stream.height = _WIDTH, _HEIGHT
        for step, action in enumerate(_iter_actions(simulation, np.array(response.trajectory.actions))):
            if step % steps_per_frame == 0:
                image = np.ascontiguousarray(simulation.render_frame(_WIDTH, _HEIGHT))
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "rgb24")))
            simulation.apply_action(action)
        container.mux(stream.encode())


def _iter_actions(simulation: Simulation, actions: Array) -> Iterator[Array]:
    """Yield `actions`, and then the idle actions, which may depend on the state that `actions` led to."""
    yield from actions
    yield from [simulation.get_idle_action(actions[-1])] * IDLE_STEP_COUNT
