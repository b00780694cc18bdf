"""Two-camera super-resolution."""
