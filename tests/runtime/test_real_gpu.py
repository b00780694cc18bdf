"""These run only where there is a GPU: on a board, run them after installing."""

import onnxruntime
import pytest
import torch
from helpers import LITE, real_pair, twinsr

from twinsr.metrics import psnr
from twinsr.runtime import StereoUpscaler
from twinsr.runtime.backends.tensorrt import cuda, library

needs_tensorrt = pytest.mark.skipif(not (cuda.gpu_count() and library.installed()), reason="no GPU with TensorRT")
needs_torch_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU for PyTorch")
needs_onnx_cuda = pytest.mark.skipif(
    "CUDAExecutionProvider" not in onnxruntime.get_available_providers(), reason="no GPU for ONNX Runtime"
)
PAIR = real_pair(320, 180)


def agreement(outputs):
    return min(map(psnr, outputs, StereoUpscaler(LITE, device="cpu")(*PAIR)))


@pytest.mark.parametrize(
    ("backend", "half"),
    [
        pytest.param("tensorrt", True, marks=needs_tensorrt),
        pytest.param("torch", True, marks=needs_torch_cuda),
        pytest.param("onnxruntime", False, marks=needs_onnx_cuda),
    ],
)
def test_each_backend_agrees_with_the_cpu(backend, half):
    with StereoUpscaler(LITE, backend=backend, device="cuda", half=half) as upscale:
        assert "cuda" in upscale.backend
        assert all(agreement(upscale(*PAIR)) > 42 for _ in range(3))


@needs_tensorrt
def test_an_int8_engine_builds_runs_and_profiles(tmp_path, capsys):
    twinsr("to-trt", "--int8", "--model", LITE, "-o", tmp_path / "a.engine")
    with StereoUpscaler(tmp_path / "a.engine") as upscale:
        assert agreement(upscale(*PAIR)) > 38
    twinsr("bench", "--model", tmp_path / "a.engine", "--profile")
    assert "TrtRunner" in capsys.readouterr().out


@needs_tensorrt
@needs_torch_cuda
def test_torch_tensors_pass_through_an_engine():
    with StereoUpscaler(LITE, backend="tensorrt") as upscale:
        outputs = upscale(*(torch.tensor(view, device="cuda") for view in PAIR))
    assert agreement([torch.as_tensor(view, device="cuda").cpu().numpy() for view in outputs]) > 42
