from setuptools import setup

setup(
    name="twinsr_ros",
    version="0.1.0",
    packages=["twinsr_ros"],
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/twinsr_ros"]),
        ("share/twinsr_ros", ["package.xml"]),
        ("share/twinsr_ros/launch", ["launch/stereo.launch.xml"]),
    ],
    entry_points={"console_scripts": ["stereo = twinsr_ros:main"]},
)
