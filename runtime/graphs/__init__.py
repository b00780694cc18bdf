"""ONNX graphs, and the changes that a device can make to one without PyTorch."""
