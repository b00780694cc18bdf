"""An app that already keeps its frames in pycuda buffers. The engine reads and writes them in place.

python export/to_trt.py --fp16 && python examples/pycuda_buffers.py model.engine
"""

import sys

import numpy as np
import pycuda.driver as cuda

from twinsr.runtime import StereoUpscaler


class Frame:
    """Any object with this attribute will do; pycuda's GPUArray, CuPy and PyTorch all have it."""

    def __init__(self, height: int, width: int) -> None:
        self.host = cuda.pagelocked_empty((height, width, 3), np.uint8)
        self.device = cuda.mem_alloc(self.host.nbytes)
        address = (int(self.device), False)
        self.__cuda_array_interface__ = {"shape": self.host.shape, "typestr": "|u1", "data": address, "version": 3}


def main(engine: str) -> float:
    cuda.init()
    context = cuda.Device(0).retain_primary_context()  # not pycuda.autoinit, whose context TensorRT cannot share
    context.push()
    try:
        with StereoUpscaler(engine) as upscale:
            assert upscale.description.size
            width, height = upscale.description.size
            inputs = [Frame(height, width) for _ in range(2)]
            outputs = [Frame(height * upscale.scale, width * upscale.scale) for _ in range(2)]
            stream = cuda.Stream()
            for frame in inputs:  # stands for your capture or preprocessing kernels
                frame.host[:] = 128
                cuda.memcpy_htod_async(frame.device, frame.host, stream)

            upscale(inputs[0], inputs[1], out=outputs, stream=stream)  # queued behind them; the host does not wait

            cuda.memcpy_dtoh_async(outputs[0].host, outputs[0].device, stream)
            stream.synchronize()
            mean = float(outputs[0].host.mean())
            for frame in inputs + outputs:
                frame.device.free()
                frame.host.base.free()
            del stream  # pycuda needs the context to free anything
            return mean
    finally:
        context.pop()


if __name__ == "__main__":
    print("mean level of the left output:", main(sys.argv[1]))
