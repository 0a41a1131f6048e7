"""A request's MJCF is data: it cannot read files, load plugins or exceed the limits."""

import base64
import random

import pytest

from groundplan.api.mujoco_scenes import MujocoScene
from groundplan.control.simulators.mujoco.mjcf import compile_model, find_file
from groundplan.errors import GroundplanError, InvalidRequest, TooLarge
from support.arm import add_elements, create_scene, load_simulation

MESH = "v 0 0 0\nv {0} 0 0\nv 0 {0} 0\nv 0 0 {0}\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
MESH_BODY = """<asset><mesh file="parts/rock.obj"/></asset>
<worldbody><body name="rock" pos="0 1 0"><freejoint/>
<geom size="0.01"/><geom type="mesh" mesh="rock" {}/></body></worldbody>"""


def compile_scene(scene):
    return compile_model(MujocoScene(**scene))


def encode_mesh(size):
    return base64.b64encode(MESH.format(size).encode()).decode()


@pytest.mark.parametrize(
    "xml",
    [
        '<include file="{directory}/part.xml"/>',
        '<include file="part.xml"/>',
        '<asset><mesh file="{directory}/rock.obj"/></asset>',
        '<asset><mesh file="file://{directory}/rock.obj"/></asset>',
        '<asset><mesh FILE="rock.obj"/></asset>',
        '<compiler meshdir="{directory}"/><asset><mesh file="rock.obj"/></asset>',
        '<compiler assetdir="{directory}"/><asset><hfield file="rock.obj" size="1 1 1 1"/></asset>',
        '<asset><texture type="cube" fileup="{directory}/rock.obj"/></asset>',
        '<deformable><skin file="{directory}/rock.obj"/></deformable>',
    ],
)
def test_files_on_disk_are_not_read(xml, tmp_path, monkeypatch):
    (tmp_path / "part.xml").write_text("<mujoco/>")
    (tmp_path / "rock.obj").write_text(MESH.format(0.1))
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidRequest, match=r"scene\.mjcf: <\w+> cannot read"):
        compile_scene(add_elements(xml.format(directory=tmp_path)))


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        ('<extension><plugin plugin="mujoco.pid"/></extension>', "plugins are not loaded"),
        ('<actuator><general joint="joint1" plugin="mujoco.pid"/></actuator>', "plugins are not loaded"),
        ('<asset><model name="part" file="part.xml"/></asset>', "<model> is not supported"),
        ('<worldbody><replicate count="1000000"/></worldbody>', "<replicate> is not supported"),
        (
            '<worldbody><flexcomp name="cloth" count="999 999 999"/></worldbody>',
            "<flexcomp> is not supported",
        ),
        ('<include file="panda.xml"/>', "included twice"),
        ('<worldbody><geom size="0.1" pos="0 nan 0"/></worldbody>', "contains NaN"),
        ('<size nkey="many"/>', "nkey='many' is not an integer"),
        ('<option timestpe="1"/>', "'timestpe'; Element 'option'$"),
        ('<option timestep="1e-7"/>', "timestep=1e-07"),
        ("<worldbody>", "not valid XML: mismatched tag: line"),
        ('<worldbody><geom size="0.1" colour="red"/></worldbody>', "unrecognized attribute: 'colour'"),
    ],
)
def test_unsupported_mjcf_is_refused(xml, message):
    with pytest.raises(InvalidRequest, match=message):
        compile_scene(add_elements(xml))


@pytest.mark.parametrize(
    ("mjcf", "message"),
    [
        ('<!DOCTYPE mujoco [<!ENTITY size "1">]><mujoco model="&size;"/>', "DOCTYPE"),
        ('<robot name="arm"/>', "convert URDF"),
        ("scene.xml", "expected XML text"),
    ],
)
def test_other_documents_are_refused(mjcf, message):
    with pytest.raises(InvalidRequest, match=message):
        compile_scene(create_scene(mjcf=mjcf))


@pytest.mark.parametrize(
    "xml",
    [
        '<size nkey="100000000"/>',
        '<asset><hfield name="hill" nrow="50000" ncol="50000" size="1 1 1 1"/></asset>',
        "<worldbody>" + '<geom size="1"/>' * 2001 + "</worldbody>",
        "<worldbody>" + "<site/>" * 20_001 + "</worldbody>",
        "<worldbody>" + "<body>" * 5000 + "</body>" * 5000 + "</worldbody>",
    ],
    ids=["keys", "height field", "geoms", "elements", "depth"],
)
def test_large_models_are_refused(xml):
    with pytest.raises(TooLarge, match="exceeds the limit"):
        compile_scene(add_elements(xml))


def test_text_that_only_mujoco_accepts_compiles():
    scene = create_scene()
    scene["mjcf"] = '\ufeff<!-- a -- b -->\r\n<?xml version="1.0" encoding="UTF-16"?>\r\n' + scene["mjcf"]
    assert compile_scene(scene).nu == 8


def test_assets_with_one_name_are_not_confused_between_requests():
    scenes = [
        add_elements(MESH_BODY.format(""), assets={"rock.obj": encode_mesh(size)}) for size in (0.1, 0.2)
    ]
    small, large = (compile_scene(scene).body("rock").mass[0] for scene in scenes)
    assert large > 7 * small


def test_only_meshes_without_physics_may_be_missing():
    visual = 'contype="0" conaffinity="0"'
    assert compile_scene(
        add_elements(MESH_BODY.format(f'{visual} mass="0"'), ignore_missing_visual_assets=True)
    )
    for attributes in (visual, 'mass="0"'):
        with pytest.raises(InvalidRequest, match="'rock' affects collisions or mass"):
            compile_scene(add_elements(MESH_BODY.format(attributes), ignore_missing_visual_assets=True))


def test_file_references_match_the_longest_path_suffix():
    paths = ["meshes/visual/link.stl", "meshes/collision/link.stl"]
    assert find_file("..\\Collision\\link.stl", paths) == paths[1]
    assert find_file("base.stl", paths) is None
    with pytest.raises(ValueError, match="could be"):
        find_file("link.stl", paths)


def test_mutated_models_load_or_are_refused():
    rng, outcomes = random.Random(0), set()
    for _ in range(60):
        scene = create_scene()
        parts = scene["includes"]["panda.xml"].split('"')
        parts[rng.randrange(1, len(parts), 2)] = rng.choice(
            ["", "0", "-1", "1e30", "0 0", "0 0 0", "<", "hand"]
        )
        scene["includes"]["panda.xml"] = '"'.join(parts)
        try:
            outcomes.add("hand" in load_simulation(scene).get_values())
        except GroundplanError as error:
            outcomes.add(error.code)
    assert outcomes == {True, "invalid_request"}
