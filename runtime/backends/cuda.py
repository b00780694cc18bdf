from twinsr.runtime.backends.tensorrt.cuda import Gpu  # noqa: F401
