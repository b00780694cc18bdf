"""A state from frame to frame, on every backend."""

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import in_colour, real_pair, twinsr

from twinsr.metrics import psnr
from twinsr.models.weights import load_weights
from twinsr.runtime import StereoUpscaler, Stream

CLIP = [[view[shift : shift + 32, :48] for view in real_pair(64, 48)] for shift in range(4)]
FLOATS = [[view / np.float32(255) for view in frame] for frame in CLIP]


@pytest.fixture(scope="module")
def graph(toy_video):
    return toy_video.with_suffix(".onnx")


@pytest.fixture(scope="module")
def expected(toy_video):
    """Straight from the network."""
    network, results = load_weights(toy_video)[0], []
    states = network.first_states([torch.zeros(1, 32, 48, 3)] * 2)
    with torch.no_grad():
        for frame in FLOATS:
            enlarged, states = network.advance([torch.tensor(view[None]) for view in frame], states)
            results.append(torch.cat(enlarged).numpy())
        np.testing.assert_array_equal(network(torch.tensor(np.stack(FLOATS[0])[None]))[0], results[0])
    return results


def played(upscale, clip):
    sequence = upscale.sequence()
    return [sequence(*frame) for frame in clip]


@pytest.mark.parametrize("backend", ["torch", "onnxruntime", "tensorrt"])
def test_sequences_are_independent_and_a_plain_call_is_a_first_frame(gpu, toy_video, graph, expected, backend):
    with StereoUpscaler(toy_video if backend == "torch" else graph, backend=backend, half=False) as upscale:
        one, other = upscale.sequence(), upscale.sequence()
        for frame, wanted in zip(FLOATS, expected, strict=True):
            other(*frame[::-1])
            np.testing.assert_allclose(one(*frame), wanted, atol=1e-5)
            np.testing.assert_allclose(upscale(*FLOATS[0]), expected[0], atol=1e-5)
        assert np.abs(upscale(*FLOATS[-1]) - expected[-1]).mean() > 0.01
        one.reset()
        np.testing.assert_allclose(one(*FLOATS[0]), expected[0], atol=1e-5)
        one(*(view[:19] for view in FLOATS[1]))  # another size begins anew
        np.testing.assert_allclose(one(*FLOATS[0]), expected[0], atol=1e-5)


def test_a_model_without_a_state_gives_what_a_plain_call_does(tiny_onnx):
    upscale = StereoUpscaler(tiny_onnx)
    np.testing.assert_array_equal(played(upscale, CLIP[:2])[1], upscale(*CLIP[1]))


def test_tiles_carry_their_state(graph, expected):
    np.testing.assert_allclose(played(StereoUpscaler(graph, tile="32x24"), FLOATS), expected, atol=1e-5)


def test_each_member_of_an_ensemble_has_its_own_state(toy_video, graph, expected):
    np.testing.assert_allclose(played(StereoUpscaler([toy_video, graph]), FLOATS), expected, atol=1e-5)


def test_a_stream_is_one_sequence(graph):
    upscale = StereoUpscaler(graph)
    with Stream(upscale) as pairs, Stream(upscale.packed) as packed:
        np.testing.assert_array_equal(list(pairs.map(CLIP)), played(upscale, CLIP))
        np.testing.assert_array_equal(list(packed.map((np.hstack(frame),) for frame in CLIP)), played(upscale, CLIP))


def test_the_state_stays_on_the_gpu_and_each_frame_is_one_replay(gpu, graph):
    gpu.integrated, clip = False, [[in_colour(view, "nv12") for view in frame] for frame in CLIP * 2]
    with StereoUpscaler(graph, colour="nv12", rectified=True, size="48x32") as upscale:
        sequence = upscale.sequence()
        results = [sequence(*frame) for frame in clip[:5]]
        made, gpu.copies, gpu.replays, gpu.enqueues = gpu.allocations, 0, 0, 0
        results += [sequence(*frame) for frame in clip[5:]]
        assert (gpu.allocations, gpu.copies, gpu.replays, gpu.enqueues) == (made, 3 * 4, 3, 0)
        on_device = played(upscale, [list(map(gpu.array, frame)) for frame in clip])[-1]
        np.testing.assert_array_equal(list(map(gpu.read, on_device)), results[-1])
    assert psnr(results[-1][0], played(StereoUpscaler(graph, colour="nv12", device="cpu"), clip)[-1][0]) > 48


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_other_languages_carry_the_state_by_name(graph, pairs_folder, tmp_path, precision):
    path = tmp_path / "a.onnx"
    if precision == "int8":
        twinsr(
            "calibrate", "int8", "--model", graph, "--data", pairs_folder, "--pairs", 1, "--size", "48x32", "-o", path
        )
    else:
        twinsr("to-onnx", "--model", graph, "-o", path, *(["--fp16"] if precision == "fp16" else []))
    session, states = onnxruntime.InferenceSession(path), [np.zeros((1, 8, 16, 24), np.float32)] * 2
    for left, right in CLIP:
        feed = {"left": left.copy(), "right": right.copy(), "left_state": states[0], "right_state": states[1]}
        output, *states = session.run(["left_sr", "left_next_state", "right_next_state"], feed)
    assert psnr(output, played(StereoUpscaler(path), CLIP)[-1][0]) > 55
    assert (
        psnr(output, played(StereoUpscaler(graph), CLIP)[-1][0])
        > 45
        > psnr(output, StereoUpscaler(graph)(*CLIP[-1])[0])
    )
