"""Starts `twinsr ros`. colcon's scripts run on the system's Python, and twinsr has an environment of its own."""

import os
import shutil
import sys


def main() -> None:
    command = shutil.which(os.environ.get("TWINSR", "twinsr"))
    if not command:
        sys.exit("error: no twinsr command: activate its environment, or set TWINSR to its path")
    os.execv(command, [command, "ros", *sys.argv[1:]])
