"""From an English instruction to a verified plan to a verified trajectory, for a Panda arm.

It needs the `control` extra. With a URL as its argument it calls that server; without one it runs in process.
"""

import sys

import mujoco

from groundplan import Client
from groundplan.control.demo import create_demo_scene

scene = create_demo_scene()  # A drawer, a tray, two objects and an obstacle.
with Client(*sys.argv[1:]) as client:
    answer = client.trajectories(scene, "Put the red cube in the drawer, then put the can on the tray")
trajectory = answer.trajectory
print("goals:", *answer.goals)
print("plan:", *answer.plan)
print(
    f"{answer.verdict.status}: {len(trajectory.actions)} actions in {len(answer.cost_program.stages)} stages"
)

# The actions are actuator controls, so MuJoCo alone can replay them.
files = {name: text.encode() for name, text in scene["includes"].items()}
model = mujoco.MjModel.from_xml_string(scene["mjcf"], files)
data = mujoco.MjData(model)
for action in trajectory.actions:
    data.ctrl[:] = action
    mujoco.mj_step(model, data, nstep=round(trajectory.step_duration_s / model.opt.timestep))
for name, support in (("red_cube", "drawer"), ("green_can", "tray")):
    print(
        f"{name} relative to {support}:", (data.body(name).xpos - data.body(support).xpos).round(2).tolist()
    )
