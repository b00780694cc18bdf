<launch>
  <arg name="namespace" default="/" description="The namespace that holds the camera's left/ and right/" />
  <arg name="left_image" default="left/image_raw" />
  <arg name="left_info" default="left/camera_info" />
  <arg name="right_image" default="right/image_raw" />
  <arg name="right_info" default="right/camera_info" />
  <arg name="model" default="camera-x2" description="A shipped name, or an .onnx or .engine file" />
  <arg name="region" default="[0, 0, 0, 0]" description="x, y, width and height to upscale; zeros for the whole view" />
  <arg name="queue_size" default="1" description="How many pairs may wait before the oldest is dropped" />
  <arg name="approximate_sync" default="false" description="Pair images whose stamps differ a little" />

  <node pkg="twinsr_ros" exec="stereo" name="twinsr" namespace="$(var namespace)" output="screen">
    <param name="model" value="$(var model)" />
    <param name="region" value="$(var region)" />
    <param name="queue_size" value="$(var queue_size)" />
    <param name="approximate_sync" value="$(var approximate_sync)" />
    <remap from="left/image_raw" to="$(var left_image)" />
    <remap from="left/camera_info" to="$(var left_info)" />
    <remap from="right/image_raw" to="$(var right_image)" />
    <remap from="right/camera_info" to="$(var right_info)" />
  </node>
</launch>
