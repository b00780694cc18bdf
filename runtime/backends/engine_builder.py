from twinsr.runtime.backends.tensorrt.builder import BuildOptions, build_engine  # noqa: F401
