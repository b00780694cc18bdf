from statistics import fmean

import numpy as np
import pytest
from helpers import LITE, in_colour, real_pair, refusal, save, shared, twinsr
from hypothesis import given
from hypothesis import strategies as st

from twinsr.calibration.frames import frame_of, representative_scenes
from twinsr.calibration.int8 import calibrate
from twinsr.calibration.ranges import best_range, magnitude_counts
from twinsr.datasets import find_scenes
from twinsr.description import Size
from twinsr.export.exporter import export_graph
from twinsr.export.frame_options import FrameOptions, frame_graph
from twinsr.metrics import psnr
from twinsr.models.weights import load_weights, save_weights
from twinsr.runtime import StereoUpscaler
from twinsr.runtime.backends.onnx_runtime import OnnxBackend
from twinsr.runtime.catalogue import DEFAULT_MODEL, shipped_int8, weights_path
from twinsr.runtime.graphs.graph import description_of, read_graph


@given(st.floats(1e-4, 1e4), st.sampled_from(["normal", "laplace", "uniform"]), st.integers(0, 99))
def test_the_chosen_range_is_near_the_best_one(spread, law, seed):
    values = (getattr(np.random.default_rng(seed), law)(size=20_000) * spread).astype(np.float32)

    def error(reach):
        return np.square(np.clip(np.round(values / reach * 127), -127, 127) * reach / 127 - values).mean()

    tried = np.abs(values).max() * np.linspace(0.2, 1, 40)
    assert error(best_range(magnitude_counts(values))) < 1.1 * min(map(error, tried))


def test_unlike_pairs_are_chosen_over_near_copies(tmp_path):
    for name, gain in [*((f"day{n}", 1 - n / 100) for n in range(6)), ("night", 0.15)]:
        for side, view in zip("LR", real_pair(64, 48), strict=True):
            save(tmp_path / f"{name}_{side}.png", (view * gain).astype(np.uint8))
    assert [scene.name[:3] for scene in representative_scenes(tmp_path, 4, 2)] == ["day", "nig"]


def test_the_budget_keeps_a_sensitive_layer_and_hashing_in_float(pairs_folder, tmp_path):
    network, described = load_weights(weights_path(LITE))
    # The same function, with one input of one layer so large that INT8 rounds the others away.
    block = network.blocks[7].naf
    for weight in block.feed_norm.parameters():
        weight.data[0] *= 1000
    block.feed_in.weight.data[:, 0] /= 1000
    save_weights(network, described, tmp_path / "uneven.safetensors")
    graph = export_graph(tmp_path / "uneven.safetensors", Size(48, 24))
    quantised, report = calibrate(graph, pairs_folder, budget_db=0.02, pairs=3)
    worst = max(report.costs_db, key=report.costs_db.get)
    assert worst.startswith("blocks.7") and worst not in [layer.name for layer in report.chosen]
    assert report.int8_share > 0.1

    scenes = [scene for scene in find_scenes(pairs_folder, 4) if scene.name in report.scenes]
    frames = [frame_of(scene, description_of(graph), Size(48, 24)) for scene in scenes]
    backends = [OnnxBackend(each, "cpu") for each in (graph, quantised)]
    wide, narrow = (fmean(fmean(map(psnr, b.run(frame.low), frame.truth)) for frame in frames) for b in backends)
    assert wide != narrow and wide - narrow <= 0.02

    dequantised = {node.output[0] for node in quantised.graph.node if node.op_type == "DequantizeLinear"}
    hashed = {node.input[0] for node in quantised.graph.node if node.op_type == "ArgMax"}
    hashing = [n for n in quantised.graph.node if n.output[0] in hashed or "global_attention.0.match/Conv" in n.name]
    assert len(hashing) == 3 and not any(dequantised & set(node.input) for node in hashing)


def test_the_command_writes_a_graph_and_a_report(tiny_onnx, pairs_folder, tmp_path, capsys):
    twinsr("calibrate", "int8", "--model", tiny_onnx, "--data", pairs_folder, "-o", tmp_path / "q.onnx")
    assert "float (hashing)" in (tmp_path / "q.onnx.txt").read_text()
    assert StereoUpscaler(tmp_path / "q.onnx").description.precision == "int8"
    again = ("calibrate", "int8", "--data", pairs_folder, "--model", tmp_path / "q.onnx", "-o")
    assert "would be overwritten" in refusal(capsys, *again, tmp_path / "q.onnx")
    assert "already int8" in refusal(capsys, *again, tmp_path / "r.onnx")


def test_the_default_model_calibrates_and_still_takes_any_format(pairs_folder):
    quantised, report = calibrate(frame_graph(DEFAULT_MODEL, FrameOptions(size="64x40")), pairs_folder, pairs=1)
    assert report.int8_share > 0.1 and not any("matcher" in layer.name for layer in report.chosen)
    frames = [in_colour(view, "nv12") for view in real_pair(64, 40)]
    narrow = StereoUpscaler(OnnxBackend(quantised, "cpu"), colour="nv12")(*frames)[0]
    assert 38 < psnr(narrow, StereoUpscaler(colour="nv12")(*frames)[0]) < 90


@pytest.mark.parametrize(("model", "scale"), [(DEFAULT_MODEL, 2), (LITE, 4)])
def test_the_shipped_calibration_is_mostly_int8_and_loses_little(model, scale):
    assert description_of(read_graph(shipped_int8(model))).provenance["int8"]["share"] > 0.5
    low, truth = find_scenes(shared("data/stereo/test/KITTI2015"), scale)[0].read(scale)
    wide, narrow = (
        psnr(StereoUpscaler(each, device="cpu")(*low)[0], truth[0]) for each in (model, shipped_int8(model))
    )
    assert narrow == pytest.approx(wide, abs=0.1)
