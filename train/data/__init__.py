"""Training samples, from pictures on disk to batches on the training device."""
