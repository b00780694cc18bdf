"""How long a model takes: measured, by layer, or estimated for a Jetson."""
