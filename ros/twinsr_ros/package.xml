<?xml version="1.0"?>
<package format="3">
  <name>twinsr_ros</name>
  <version>0.1.0</version>
  <description>Rectifies and upscales a stereo camera with twinsr</description>
  <!-- ament requires these two. -->
  <maintainer email="twinsr@example.invalid">The twinsr project</maintainer>
  <license>As twinsr</license>

  <exec_depend>launch_ros</exec_depend>
  <exec_depend>launch_xml</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
