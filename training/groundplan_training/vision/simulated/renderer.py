"""Renders a Meta-World scene with distractor blocks: colour, depth and a mask per object."""

from collections.abc import Sequence
from random import Random
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.typing import NDArray

from groundplan.control.extra import create_render_error

RGBA_BY_COLOUR = {
    "yellow": (1, 0.9, 0, 1),
    "green": (0, 0.8, 0.1, 1),
    "blue": (0.1, 0.2, 1, 1),
    "white": (1, 1, 1, 1),
    "purple": (0.7, 0, 0.9, 1),
}
_BLOCK_POSITIONS_Y = (0.52, 0.63, 0.74, 0.85)  # along the table's near edge, which no task uses
_FIRST_BLOCK_ID = 10_000


class Block(NamedTuple):
    """A distractor cube that is rendered but not simulated."""

    colour: str
    half_width: float
    position: tuple[float, float, float]


class RenderedFrame(NamedTuple):
    """The colour, depth, body ids and block masks of one frame."""

    pixels: NDArray[np.uint8]
    depth: NDArray[np.float32]
    bodies: NDArray[np.int32]
    """The body id of each pixel, or -1."""
    blocks: list[NDArray[np.bool_]]


def sample_distractor_blocks(rng: Random) -> list[Block]:
    """Return zero to three blocks with distinct colours and positions, chosen with `rng`."""
    count = rng.randint(0, 3)
    blocks = []
    for colour, y in zip(
        rng.sample(list(RGBA_BY_COLOUR), count), rng.sample(_BLOCK_POSITIONS_Y, count), strict=True
    ):
        half_width = rng.choice((0.015, 0.03))
        blocks.append(
            Block(colour, half_width, (rng.uniform(0.22, 0.26), y + rng.uniform(-0.015, 0.015), half_width))
        )
    return blocks


class SimulationRenderer:
    """Renders the MuJoCo `model` in square frames of `size` pixels, looking along the table from the robot's
    right.

    Meta-World's own cameras are too distant or upside down. Raises `Unavailable` if no OpenGL backend works.
    """

    def __init__(self, model: Any, size: int) -> None:
        self._model = model
        # Shadows and antialiasing are 30 times slower without a GPU, and antialiasing would blur the masks.
        model.vis.quality.shadowsize = model.vis.quality.offsamples = 0
        model.vis.global_.offwidth = model.vis.global_.offheight = size
        try:
            self._renderer = mujoco.Renderer(model, size, size)
        except Exception as error:  # each OpenGL backend has its own error type
            raise create_render_error(error) from None
        self._camera = mujoco.MjvCamera()
        self._camera.lookat, self._camera.distance = (0, 0.68, 0.11), 0.85
        self._camera.azimuth, self._camera.elevation = 180, -33

    def close(self) -> None:
        """Release the OpenGL context."""
        self._renderer.close()

    def render_frame(self, data: Any, blocks: Sequence[Block]) -> RenderedFrame:
        """Return the rendering of the MuJoCo state `data` with `blocks` added."""
        renderer, scene = self._renderer, self._renderer.scene
        renderer.update_scene(data, self._camera)
        scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = scene.flags[mujoco.mjtRndFlag.mjRND_REFLECTION] = False
        for index, block in enumerate(blocks):
            geom, shape = scene.geoms[scene.ngeom], (np.full(3, block.half_width), np.array(block.position))
            rgba = np.array(RGBA_BY_COLOUR[block.colour], np.float32)
            mujoco.mjv_initGeom(geom, mujoco.mjtGeom.mjGEOM_BOX, *shape, np.eye(3).ravel(), rgba)
            geom.segid, geom.objid = scene.ngeom, _FIRST_BLOCK_ID + index
            scene.ngeom += 1

        pixels = renderer.render()
        renderer.enable_depth_rendering()
        depth = renderer.render()
        renderer.enable_segmentation_rendering()
        ids, types = np.moveaxis(renderer.render(), -1, 0)
        renderer.disable_segmentation_rendering()
        is_geom = types == mujoco.mjtObj.mjOBJ_GEOM
        bodies = np.where(is_geom, self._model.geom_bodyid[ids * is_geom], -1)
        return RenderedFrame(
            pixels, depth, bodies, [ids == _FIRST_BLOCK_ID + index for index in range(len(blocks))]
        )

    def project_point(self, position: NDArray[np.float64]) -> tuple[float, float]:
        """Return the normalized image coordinates of the world `position` in the last rendered frame."""
        cameras = self._renderer.scene.camera
        camera, offset = cameras[0], position - (cameras[0].pos + cameras[1].pos) / 2
        height = 2 * camera.frustum_top / camera.frustum_near * (offset @ camera.forward)
        return float(0.5 + offset @ np.cross(camera.forward, camera.up) / height), float(
            0.5 - offset @ camera.up / height
        )
