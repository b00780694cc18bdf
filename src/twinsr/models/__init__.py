"""The networks, and the files that hold their weights. Everything here needs PyTorch."""
