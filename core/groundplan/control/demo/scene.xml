<mujoco model="desk">
  <include file="panda.xml"/>
  <option integrator="implicitfast" cone="elliptic" impratio="10"/>
  <worldbody>
    <light pos="0.8 0.3 1.5" dir="-0.2 -0.1 -1"/>
    <geom name="table" type="box" pos="0.35 0 -0.02" size="0.6 0.7 0.02" rgba="0.6 0.5 0.4 1"/>
    <body name="obstacle" pos="0.5 0.03 0.1">
      <geom type="box" size="0.12 0.015 0.1" rgba="0.9 0.7 0.1 1"/>
    </body>
    <body name="tray" pos="0.25 0.45 0">
      <geom type="box" pos="0 0 0.005" size="0.08 0.08 0.005" rgba="0.2 0.4 0.8 1"/>
    </body>
    <body name="cabinet" pos="0.7 -0.3 0">
      <geom type="box" pos="0 0 0.115" size="0.1 0.14 0.005" rgba="0.4 0.25 0.15 1"/>
      <geom type="box" pos="0.095 0 0.055" size="0.005 0.14 0.055" rgba="0.4 0.25 0.15 1"/>
      <geom type="box" pos="0 0.135 0.055" size="0.1 0.005 0.055" rgba="0.4 0.25 0.15 1"/>
      <geom type="box" pos="0 -0.135 0.055" size="0.1 0.005 0.055" rgba="0.4 0.25 0.15 1"/>
      <body name="drawer" pos="-0.01 0 0.02">
        <joint name="drawer" type="slide" axis="-1 0 0" range="0 0.18" damping="5" frictionloss="1"/>
        <geom type="box" pos="0 0 0" size="0.09 0.12 0.005"/>
        <geom type="box" pos="-0.095 0 0.03" size="0.005 0.125 0.035"/>
        <geom type="box" pos="0.09 0 0.02" size="0.005 0.12 0.025"/>
        <geom type="box" pos="0 0.12 0.02" size="0.09 0.005 0.025"/>
        <geom type="box" pos="0 -0.12 0.02" size="0.09 0.005 0.025"/>
        <geom name="drawer_handle" type="box" pos="-0.125 0 0.045" size="0.025 0.012 0.012" rgba="0.1 0.1 0.1 1"/>
      </body>
    </body>
    <body name="red_cube" pos="0.45 0.22 0.02">
      <freejoint/>
      <geom type="box" size="0.02 0.02 0.02" rgba="0.85 0.1 0.1 1"/>
    </body>
    <body name="green_can" pos="0.56 0.34 0.03">
      <freejoint/>
      <geom type="cylinder" size="0.022 0.03" rgba="0.1 0.7 0.2 1"/>
    </body>
  </worldbody>
</mujoco>
