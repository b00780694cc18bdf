"""Building TensorRT engines, and running them through pycuda and cuda-bindings."""
