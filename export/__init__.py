"""From weights to ONNX graphs and TensorRT engines."""
