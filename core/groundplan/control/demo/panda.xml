<!-- A Franka Emika Panda. The kinematics and the joint and torque limits are those of the data sheet.
     The links are approximated by primitives, and their masses are rounded.
     The links are written in the home pose: each `ref` equals the last Euler angle of its body. -->
<mujoco model="panda">
  <compiler angle="radian"/>
  <default>
    <default class="panda">
      <joint armature="0.1" damping="1"/>
      <geom type="capsule" rgba="0.95 0.95 0.95 1"/>
      <position inheritrange="1"/>
      <default class="finger">
        <joint type="slide" range="0 0.04" damping="40"/>
        <geom type="box" mass="0.015" condim="4" friction="1.2 0.02" solref="0.005 1" rgba="0.2 0.2 0.2 1"/>
      </default>
    </default>
  </default>
  <worldbody>
    <body name="link0" childclass="panda">
      <geom type="cylinder" fromto="-0.02 0 0 -0.02 0 0.13" size="0.09"/>
      <body name="link1" pos="0 0 0.333">
        <joint name="joint1" range="-2.8973 2.8973"/>
        <geom fromto="0 0 -0.13 0 0 0" size="0.06" mass="5"/>
        <body name="link2" euler="-1.5707963 0 -0.3">
          <joint name="joint2" ref="-0.3" range="-1.7628 1.7628"/>
          <geom fromto="0 0 -0.06 0 0 0.06" size="0.06" mass="0.3"/>
          <geom fromto="0 0 0 0 -0.15 0" size="0.055" mass="0.35"/>
          <body name="link3" pos="0 -0.316 0" euler="1.5707963 0 0">
            <joint name="joint3" range="-2.8973 2.8973"/>
            <geom fromto="0 0 -0.15 0 0 -0.07" size="0.055" mass="2"/>
            <geom fromto="0 0 -0.07 0.0825 0 0" size="0.05" mass="1.2"/>
            <body name="link4" pos="0.0825 0 0" euler="1.5707963 0 -2.1">
              <joint name="joint4" ref="-2.1" range="-3.0718 -0.0698"/>
              <geom fromto="0 0 -0.05 0 0 0.05" size="0.055" mass="1.8"/>
              <geom fromto="0 0 0 -0.0825 0.09 0" size="0.05" mass="1.8"/>
              <body name="link5" pos="-0.0825 0.384 0" euler="-1.5707963 0 0">
                <joint name="joint5" range="-2.8973 2.8973"/>
                <geom fromto="0 0 -0.26 0 0 -0.19" size="0.05" mass="0.7"/>
                <geom fromto="0 0.02 -0.19 0 0.07 -0.01" size="0.035" mass="0.5"/>
                <body name="link6" euler="1.5707963 0 1.8">
                  <joint name="joint6" ref="1.8" range="-0.0175 3.7525"/>
                  <geom fromto="0 0 0 0.088 0 0" size="0.045" mass="1.7"/>
                  <body name="link7" pos="0.088 0 0" euler="1.5707963 0 0.7854">
                    <joint name="joint7" ref="0.7854" range="-2.8973 2.8973"/>
                    <geom type="cylinder" fromto="0 0 0.03 0 0 0.107" size="0.044" mass="0.7"/>
                    <body name="hand" pos="0 0 0.107" euler="0 0 -0.7853982">
                      <geom type="box" pos="0 0 0.03" size="0.03 0.1 0.03" mass="0.73"/>
                      <site name="tcp" pos="0 0 0.1034" size="0.003"/>
                      <body name="left_finger" pos="0 0 0.0584" childclass="finger">
                        <joint name="left_finger" axis="0 1 0"/>
                        <geom pos="0 0.006 0.028" size="0.01 0.006 0.026"/>
                      </body>
                      <body name="right_finger" pos="0 0 0.0584" childclass="finger">
                        <joint name="right_finger" axis="0 -1 0"/>
                        <geom pos="0 -0.006 0.028" size="0.01 0.006 0.026"/>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <equality>
    <joint joint1="left_finger" joint2="right_finger" solref="0.005 1"/>
  </equality>
  <tendon>
    <fixed name="opening">
      <joint joint="left_finger" coef="1"/>
      <joint joint="right_finger" coef="1"/>
    </fixed>
  </tendon>
  <actuator>
    <position class="panda" name="joint1" joint="joint1" kp="3000" kv="300" forcerange="-87 87"/>
    <position class="panda" name="joint2" joint="joint2" kp="3000" kv="300" forcerange="-87 87"/>
    <position class="panda" name="joint3" joint="joint3" kp="3000" kv="300" forcerange="-87 87"/>
    <position class="panda" name="joint4" joint="joint4" kp="3000" kv="300" forcerange="-87 87"/>
    <position class="panda" name="joint5" joint="joint5" kp="800" kv="40" forcerange="-12 12"/>
    <position class="panda" name="joint6" joint="joint6" kp="800" kv="40" forcerange="-12 12"/>
    <position class="panda" name="joint7" joint="joint7" kp="400" kv="20" forcerange="-12 12"/>
    <position name="gripper" tendon="opening" kp="600" ctrlrange="0 0.08" forcerange="-12 12"/>
  </actuator>
</mujoco>
