from twinsr.runtime.backends.tensorrt.backend import EngineBackend as EngineRunner  # noqa: F401
