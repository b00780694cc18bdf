"""Calibrated stereo cameras: their files, and rectification."""
