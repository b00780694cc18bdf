import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from helpers import LITE, real_pair, shared, tiny_network

from twinsr.datasets import find_scenes
from twinsr.metrics import psnr
from twinsr.models.weights import save_weights
from twinsr.resize import enlarge_bicubic, reduce_bicubic
from twinsr.runtime import StereoUpscaler, TwinsrError
from twinsr.runtime.backends import staged_session
from twinsr.runtime.catalogue import SHIPPED

PAIR = real_pair(48, 32)


@pytest.fixture(scope="module")
def lite():
    with StereoUpscaler(LITE, device="cpu") as upscale:
        yield upscale


@pytest.fixture(scope="module")
def tiny(tiny_onnx):
    with StereoUpscaler(tiny_onnx, device="cpu") as upscale:
        yield upscale


def test_the_shipped_graph_scores_as_its_weights_do(lite):
    low, truth = find_scenes(shared("data/stereo/test/KITTI2015"), 4)[0].read(4)
    on_torch = StereoUpscaler(LITE, backend="torch", device="cpu")
    scores = [psnr(upscale(*low)[0], truth[0]) for upscale in (lite, on_torch)]
    assert scores[0] == pytest.approx(scores[1], abs=0.02)
    assert scores[0] > psnr(enlarge_bicubic(low[0], 4), truth[0]) + 1


def test_tiles_score_as_the_whole_frame_does():
    truth = real_pair(740, 500)
    low = [reduce_bicubic(view, 4) for view in truth]
    whole, tiled = (StereoUpscaler(LITE, backend="torch", tile=tile)(*low)[0] for tile in (None, "128x56"))
    assert psnr(tiled, truth[0]) == pytest.approx(psnr(whole, truth[0]), abs=0.05)


def test_a_ramp_has_no_step_at_a_tiles_edge(lite):
    ramp = np.add.outer(np.linspace(10, 90, 200), np.linspace(0, 150, 400))[..., None].repeat(3, 2) / 255
    output = lite(*[ramp.astype(np.float32)] * 2)[0] * 255
    assert max(np.abs(np.diff(output[16:-16, 16:-16], axis=axis)).max() for axis in (0, 1)) < 1


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 70, 3), (75, 3, 3), (33, 49), (20, 20, 1), (20, 20, 4)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_any_size_depth_and_channels_come_back_in_kind(tiny, shape, dtype):
    frame = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype)
    for output in tiny(frame, frame):
        assert (output.shape, output.dtype) == ((2 * shape[0], 2 * shape[1], *shape[2:]), dtype)


def test_sixteen_bits_agree_with_eight(tiny):
    deep = tiny(*(view.astype(np.uint16) * 257 for view in PAIR))[0]
    assert np.abs(deep / 257 - tiny(*PAIR)[0]).mean() < 0.3
    assert (deep % 257).any()


def test_each_view_comes_back_in_its_own_kind(tiny):
    left, right = tiny(PAIR[0][..., 1], (PAIR[1].astype(np.uint16) * 257).astype(">u2"))
    assert (left.shape, left.dtype, right.shape, right.dtype) == ((64, 96), np.uint8, (64, 96, 3), np.uint16)


def test_strided_and_read_only_frames_are_taken_as_they_come(tiny):
    padded = [np.pad(view, ((0, 0), (0, 5), (0, 0)))[:, :48] for view in PAIR]
    padded[0].flags.writeable = False
    np.testing.assert_array_equal(tiny(*padded), tiny(*PAIR))


def test_outputs_are_the_callers_to_keep(tiny):
    first = tiny(*PAIR)
    kept = np.copy(first)
    out = [np.zeros_like(view) for view in first]
    assert tiny(*PAIR[::-1], out=out)[0] is out[0]
    np.testing.assert_array_equal(first, kept)
    np.testing.assert_array_equal(out, tiny(*PAIR[::-1]))


def test_slices_change_nothing(tiny_onnx, monkeypatch):
    monkeypatch.setattr(staged_session, "SLICE_BYTES", 30_000)
    whole = onnxruntime.InferenceSession(tiny_onnx).run(None, dict(zip(("left", "right"), PAIR, strict=True)))
    assert np.abs(np.int16(StereoUpscaler(tiny_onnx, device="cpu")(*PAIR)) - whole).max() <= 1


@pytest.mark.parametrize(
    ("left", "message"),
    [
        (np.zeros((32, 47, 3), np.uint8), "47x32 and 48x32"),
        (np.zeros((0, 48, 3), np.uint8), "must have 1 to"),
        (np.zeros((3, 32, 48), np.uint8), "HxWx3"),
        (np.zeros((32, 48, 3), np.int64), "int64"),
        (np.full((32, 48, 3), 200, np.float32), "outside 0 to 1"),
        (np.broadcast_to(np.uint8(0), (9000, 9000, 3)), "crop or reduce"),
        (None, "pass HxW"),
    ],
)
def test_bad_frames_are_named(tiny, left, message):
    with pytest.raises(TwinsrError, match=message):
        tiny(left, PAIR[1])


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize("backend", ["auto", "onnxruntime", "torch", "tensorrt"])
def test_asking_for_a_gpu_without_one_is_an_error(backend):
    with pytest.raises(TwinsrError):
        StereoUpscaler(LITE, backend=backend, device="cuda")


def test_a_graph_may_not_read_other_files(tiny_onnx, tmp_path):
    onnx.save(onnx.load(tiny_onnx), tmp_path / "a.onnx", save_as_external_data=True, location="a.data")
    with pytest.raises(TwinsrError, match="refers to other files"):
        StereoUpscaler(tmp_path / "a.onnx")


def test_the_self_ensemble_is_the_mean_of_the_papers_six_passes(tiny_weights):
    plain = StereoUpscaler(tiny_weights)
    left, right = (view.astype(np.float32) / 255 for view in PAIR)
    passes = [
        plain(left, right)[0],
        plain(right[:, ::-1], left[:, ::-1])[1][:, ::-1],
        plain(left[::-1], right[::-1])[0][::-1],
        plain(right[::-1, ::-1], left[::-1, ::-1])[1][::-1, ::-1],
        plain(left[..., ::-1], right[..., ::-1])[0][..., ::-1],
        plain(left[..., [1, 2, 0]], right[..., [1, 2, 0]])[0][..., [2, 0, 1]],
    ]
    averaged = StereoUpscaler(tiny_weights, self_ensemble=True)(left, right)[0]
    np.testing.assert_allclose(averaged, np.mean(passes, 0), atol=1e-5)


def test_several_models_are_averaged_before_clipping(tiny_onnx, tmp_path):
    other = tiny_network(seed=1)
    save_weights(other, other.describe("other"), tmp_path / "other.safetensors")
    models = [tiny_onnx, tmp_path / "other.safetensors"]
    floats = [view.astype(np.float32) / 255 for view in PAIR]
    expected = np.mean([StereoUpscaler(model)(*floats) for model in models], 0)
    assert expected.max() > 1
    np.testing.assert_allclose(StereoUpscaler(models)(*floats), expected, atol=1e-5)
    assert StereoUpscaler(models)(*PAIR)[0].dtype == np.uint8
    with pytest.raises(TwinsrError, match="one scale"):
        StereoUpscaler([tiny_onnx, LITE])


def test_shipped_files_are_small_and_hold_no_local_paths():
    for path in SHIPPED.iterdir():
        contents = path.read_bytes()
        assert len(contents) < 5_000_000
        assert b"site-packages" not in contents and b'.py"' not in contents
