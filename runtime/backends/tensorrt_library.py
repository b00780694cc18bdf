from twinsr.runtime.backends.tensorrt.library import installed, load, version  # noqa: F401
