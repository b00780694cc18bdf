"""Real builds, with TensorRT-RTX and no GPU."""

import json

import pytest
from helpers import LITE, ROOT, refusal, rolled_rig, saved_rig, twinsr, without_torch

from twinsr.description import Size
from twinsr.export.exporter import graph_for
from twinsr.export.frame_options import FrameOptions, frame_graph
from twinsr.runtime.backends.tensorrt import cuda, library
from twinsr.runtime.backends.tensorrt.builder import BuildOptions, build_engine
from twinsr.runtime.backends.tensorrt.engine_file import read_engine
from twinsr.runtime.catalogue import DEFAULT_MODEL
from twinsr.runtime.rigs.options import RigOptions
from twinsr.timing.roofline import Board, estimate_graph, estimated_ms, multiplications

pytest.importorskip("tensorrt_rtx")


@pytest.fixture(scope="module")
def lite_log():
    return build_engine(graph_for(LITE), None, BuildOptions(half=True))[1]


def test_every_row_attention_is_a_fused_kernel(lite_log):
    assert sum(kernel.is_fused_attention for kernel in lite_log.kernels) == 2 * 8
    assert 10e6 < lite_log.activation_bytes < 400e6


def test_the_estimate_counts_the_networks_work(lite_log):
    attention = next(kernel for kernel in lite_log.kernels if kernel.is_fused_attention)
    last = next(kernel for kernel in lite_log.kernels if "up/Conv" in kernel.name)
    assert multiplications(attention) == 2 * 180 * 320 * 320 * 32
    assert multiplications(last) == 180 * 320 * 48 * 32 * 9
    assert estimated_ms([last], Board(1, 1, 1e9)) == pytest.approx(2 * multiplications(last) / 1e9 / 0.6)
    assert estimated_ms([attention], Board(1e9, 1e9, 1)) == pytest.approx(4 * 180 * 320 * 32 * 2 / 1e6 / 0.6)


needs_no_gpu = pytest.mark.skipif(cuda.gpu_count() > 0, reason="there is a GPU")


@needs_no_gpu
def test_the_script_builds_the_default_model_for_a_camera_without_torch(tmp_path):
    arguments, script = ["to_trt.py", "--fp16", "-o", str(tmp_path / "a.engine")], str(ROOT / "export/to_trt.py")
    said = without_torch(f"import runpy; sys.argv = {arguments}; runpy.run_path({script!r}, run_name='__main__')")
    assert "has not been run" in said and "SM86" in said
    engine = read_engine(tmp_path / "a.engine")
    described = engine.description
    assert (described.name, described.size, described.precision) == (DEFAULT_MODEL, Size(640, 360), "fp16")
    assert engine.plan[:4] in (b"ftrt", b"vtrt")  # no header of ours
    assert json.loads((tmp_path / "a.engine.json").read_text())["build"]["kernels"] > 100


@pytest.mark.parametrize("model", [DEFAULT_MODEL, LITE])
def test_a_shipped_calibration_builds(model, tmp_path):
    twinsr("to-trt", "--int8", "--model", model, "-o", tmp_path / "a.engine")
    assert read_engine(tmp_path / "a.engine").description.precision == "int8"


@needs_no_gpu
def test_nv12_to_rectified_nv12_is_one_engine_within_its_estimate(tmp_path):
    rig = RigOptions((saved_rig(rolled_rig(640, 360), tmp_path),))
    graph = frame_graph(DEFAULT_MODEL, FrameOptions(colour="nv12", calibration=rig))
    assert estimate_graph(graph)["Orin Nano Super"] < 20


def test_int8_can_calibrate_on_the_way(tiny_onnx, pairs_folder, tmp_path, capsys):
    arguments = ("to-trt", "--int8", "--model", tiny_onnx, "-o", tmp_path / "a.engine")
    assert "add --data" in refusal(capsys, *arguments)
    twinsr(*arguments, "--data", pairs_folder)
    assert read_engine(tmp_path / "a.engine").description.precision == "int8"


def test_a_graph_of_one_size_cannot_be_built_at_another(tiny_onnx, capsys):
    assert "name its weights" in refusal(capsys, "to-trt", "--model", tiny_onnx, "--size", "64x64")


def test_with_no_tensorrt_it_says_how_to_get_one(monkeypatch, capsys):
    monkeypatch.setattr(library, "find_spec", lambda name: None)
    assert "JetPack" in refusal(capsys, "to-trt", "--fp16")
