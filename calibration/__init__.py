"""INT8 calibration of models, and geometric calibration of stereo cameras."""
