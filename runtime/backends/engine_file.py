from twinsr.runtime.backends.tensorrt.engine_file import read_engine  # noqa: F401
