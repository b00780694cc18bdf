"""The TensorRT backend against the stand-in driver, which also checks lifetimes and call order as each test ends."""

import gc
import json
import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import real_pair, refusal, twinsr

from twinsr.metrics import psnr
from twinsr.runtime import StereoUpscaler, TwinsrError

PAIR = real_pair(48, 32)


@pytest.fixture
def engine(gpu, tiny_onnx, tmp_path):
    twinsr("to-trt", "--model", tiny_onnx, "-o", tmp_path / "tiny.engine")
    return tmp_path / "tiny.engine"


@pytest.fixture(scope="module")
def on_cpu(tiny_onnx):
    with StereoUpscaler(tiny_onnx, backend="onnxruntime", device="cpu") as upscale:
        yield upscale


@pytest.mark.parametrize("integrated", [True, False])
def test_buffers_are_made_once_and_a_graph_is_replayed(gpu, engine, on_cpu, integrated):
    gpu.integrated = integrated
    with StereoUpscaler(engine) as upscale:
        assert upscale.backend == "tensorrt on cuda:0"
        made, gpu.replays, gpu.enqueues, gpu.copies = gpu.allocations, 0, 0, 0
        frames = [[np.roll(view, shift, 0) for view in PAIR] for shift in range(5)]
        results = [upscale(*frame) for frame in frames]
        assert (gpu.allocations, gpu.enqueues, gpu.replays, gpu.copies) == (made, 2, 4, 0 if integrated else 20)
    np.testing.assert_array_equal(results, [on_cpu(*frame) for frame in frames])


@pytest.mark.parametrize("size", [(1, 1), (30, 50), (130, 40)])
def test_other_sizes_are_padded_or_tiled(engine, on_cpu, size):
    with StereoUpscaler(engine) as upscale:
        np.testing.assert_array_equal(upscale(*real_pair(*size)), on_cpu(*real_pair(*size)))


def test_made_in_one_thread_and_called_from_four(engine, on_cpu):
    frames = [[np.roll(view, shift, 0) for view in PAIR] for shift in range(16)]
    upscale = StereoUpscaler(engine)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda frame: upscale(*frame), frames))
        pool.submit(upscale.close).result()
    np.testing.assert_array_equal(results, [on_cpu(*frame) for frame in frames])


def test_a_hundred_cycles_hold_nothing(gpu, engine):
    for _ in range(100):
        with StereoUpscaler(engine) as upscale:
            upscale(*PAIR), upscale(*PAIR)
        assert not (gpu.memory or gpu.graphs or gpu.streams)
    with pytest.raises(TwinsrError, match="closed"):
        upscale(*PAIR)


def test_an_upscaler_that_is_never_closed_is_released(gpu, engine):
    StereoUpscaler(engine)(*PAIR)
    gc.collect()
    assert not gpu.memory


def test_a_failed_launch_raises_and_the_next_works(gpu, engine, on_cpu):
    gpu.integrated = False
    with StereoUpscaler(engine) as upscale:
        gpu.fail_launch = True
        with pytest.raises(TwinsrError, match="failed to launch"):
            upscale(*PAIR)
        gpu.fail_launch = False
        np.testing.assert_array_equal(upscale(*PAIR), on_cpu(*PAIR))


def test_an_engine_that_cannot_be_captured_still_runs(gpu, engine, on_cpu, caplog):
    gpu.fail_capture = True
    with StereoUpscaler(engine) as upscale:
        np.testing.assert_array_equal([upscale(*PAIR) for _ in range(3)][-1], on_cpu(*PAIR))
    assert caplog.text.count("without a CUDA graph") == 1


def test_gpu_arrays_go_in_and_out_with_no_copy(gpu, engine, on_cpu):
    gpu.integrated = False
    left, right = gpu.array(PAIR[0], stream=42), gpu.array(PAIR[1], version=2)
    out = [gpu.array(np.zeros((64, 96, 3), np.uint8)) for _ in PAIR]
    with StereoUpscaler(engine) as upscale:
        gpu.copies = gpu.replays = 0
        fresh = upscale(left, right)
        assert gpu.synchronised == [42, 1]
        for _ in range(3):
            assert upscale(left, right, out=out)[0] is out[0]
        assert (gpu.copies, gpu.replays) == (0, 2)
        np.testing.assert_array_equal(upscale(*PAIR), on_cpu(*PAIR))
    for result in (fresh, out):
        np.testing.assert_array_equal([gpu.read(view) for view in result], on_cpu(*PAIR))


@pytest.mark.parametrize("change", [{"shape": (32, 47, 3)}, {"typestr": "<f4"}, {"strides": (192, 3, 1)}])
def test_gpu_arrays_that_do_not_fit_are_refused(gpu, engine, change):
    with StereoUpscaler(engine) as upscale, pytest.raises(TwinsrError, match=r"shape \(32, 48, 3\)"):
        upscale(gpu.array(PAIR[0]), gpu.array(PAIR[1], **change))


def test_onnx_is_built_once_and_again_only_when_it_must_be(gpu, tiny_onnx, on_cpu, own_cache, caplog):
    def builds(**options):
        before = len(gpu.builds)
        with StereoUpscaler(tiny_onnx, **options) as upscale:
            assert upscale.backend == "tensorrt on cuda:0"
            assert psnr(upscale(*PAIR)[0], on_cpu(*PAIR)[0]) > 42
        return len(gpu.builds) - before

    with caplog.at_level(logging.WARNING):
        assert [builds(), builds()] == [1, 0]
    assert caplog.text.count("can take minutes") == 1
    (plan,) = own_cache.glob("engines/*.engine")
    plan.write_bytes(plan.read_bytes()[:-9])
    assert [builds(), builds()] == [1, 0]
    gpu.trt.__version__ = "10.16.0"
    assert [builds(), builds(), builds(half=False)] == [1, 0, 1]
    gpu.name = "Another board"
    assert [builds(), builds()] == [1, 0]


def test_an_engine_that_gives_wrong_pictures_is_not_kept(gpu, tiny_onnx, tmp_path, own_cache, capsys):
    gpu.wrong_output = True
    assert "agree to only" in refusal(capsys, "to-trt", "--fp16", "--model", tiny_onnx, "-o", tmp_path / "a.engine")
    with pytest.raises(TwinsrError, match="agree to only"):
        StereoUpscaler(tiny_onnx)
    assert not [*tmp_path.iterdir(), *own_cache.rglob("*.engine")]


def test_stale_cut_and_undescribed_engines_name_the_fix(gpu, engine):
    gpu.trt.__version__ = "11.0.0"
    with pytest.raises(TwinsrError, match=r"built by TensorRT 10\.3\.0.*build it again"):
        StereoUpscaler(engine)
    engine.write_bytes(engine.read_bytes()[:100])
    with pytest.raises(TwinsrError, match="cut short"):
        StereoUpscaler(engine)
    engine.with_suffix(".engine.json").unlink()
    with pytest.raises(TwinsrError, match="copy both"):
        StereoUpscaler(engine)


def test_precision_flags_stand_in_where_strong_typing_is_refused(gpu, tiny_onnx, tmp_path):
    gpu.refuses_strong_typing = True
    twinsr("to-trt", "--fp16", "--workspace", 64, "--model", tiny_onnx, "-o", tmp_path / "a.engine")
    ((network, config),) = gpu.builds
    assert config._flags == {"FP16", "OBEY_PRECISION_CONSTRAINTS"}
    assert config._limits == {"WORKSPACE": 64_000_000}
    pinned = [layer.name for layer in network._layers if layer._pinned]
    assert any("ReduceMean" in name for name in pinned) and not any("Conv" in name for name in pinned)
    assert json.loads((tmp_path / "a.engine.json").read_text())["build"]["agreement_db"] > 42


def test_the_timing_cache_grows_and_another_gpus_is_replaced(gpu, tiny_onnx, tmp_path):
    def build():
        twinsr("to-trt", "--model", tiny_onnx, "--timing-cache", tmp_path / "t", "-o", tmp_path / "a.engine")
        return (tmp_path / "t").read_bytes()[64:]

    assert [build(), build()] == [b".", b".."]
    gpu.name = "Another board"
    assert build() == b"."


def test_asking_for_a_missing_gpu_is_an_error_and_auto_reports_the_cpu(gpu, tiny_onnx):
    with pytest.raises(TwinsrError, match="no GPU 1"):
        StereoUpscaler(tiny_onnx, device="cuda:1")
    gpu.count = 0
    with pytest.raises(TwinsrError, match="no GPU 0"):
        StereoUpscaler(tiny_onnx, backend="tensorrt")
    assert StereoUpscaler(tiny_onnx).backend.startswith("onnxruntime")


def test_doctor_and_bench_use_the_engine(gpu, engine, tiny_onnx, capsys):
    capsys.readouterr()
    twinsr("bench", "--model", engine, "--runs", 3, "--json")
    assert json.loads(capsys.readouterr().out)["backend"] == "tensorrt on cuda:0"
    with pytest.raises(SystemExit):  # random weights are worse than bicubic, and it must say so
        twinsr("doctor", "--model", tiny_onnx)
    states = {line.split()[1]: line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert [states[check] for check in ("build", "parity", "quality", "latency")] == ["ok", "ok", "FAIL", "ok"]
