"""The ROS 2 node. It keeps to the API of Humble, the release for JetPack 6."""
