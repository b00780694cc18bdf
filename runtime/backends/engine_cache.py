from twinsr.runtime.backends.tensorrt.cache import default_timing_cache  # noqa: F401
