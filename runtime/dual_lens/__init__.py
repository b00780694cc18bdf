"""Wide + tele super-resolution. Adapting needs PyTorch; aligning and fusing need only OpenCV."""
