"""Pixel formats, depths and offsets, through the API and through the files that it exports."""

import cv2
import numpy as np
import onnxruntime
import pytest
from helpers import in_colour, real_pair, rolled_rig, saved_rig, shared, text_page, twinsr
from hypothesis import given
from hypothesis import strategies as st

from twinsr.description import Size
from twinsr.export.exporter import graph_for
from twinsr.images import read_rgb
from twinsr.metrics import psnr
from twinsr.optics import quantised
from twinsr.resize import enlarge_bicubic, reduce_bicubic
from twinsr.runtime import StereoUpscaler, TwinsrError
from twinsr.runtime.backends.onnx_runtime import OnnxBackend
from twinsr.runtime.catalogue import DEFAULT_MODEL
from twinsr.runtime.formats import PixelFormat
from twinsr.runtime.graphs.alignment import reader_of
from twinsr.runtime.graphs.frame_path import bare_network, with_frame_path
from twinsr.runtime.graphs.graph import copy_with, description_of
from twinsr.runtime.layouts import joined_views
from twinsr.runtime.levels import measure_levels
from twinsr.runtime.offsets import matching_shift, measure_offset
from twinsr.runtime.spec import FrameSpec

TRUTH = real_pair(256, 176)
PAIR = [reduce_bicubic(view, 2) for view in TRUTH]
SCENES = {
    "photo": PAIR,
    "two rows apart": [PAIR[0], np.roll(PAIR[1], 2, 0)],
    "grey": [view[..., 1:2].repeat(3, 2) for view in PAIR],
    "text": [text_page(128, 88), np.roll(text_page(128, 88), -3, 1)],
}


@pytest.fixture(scope="module")
def upscale():
    return StereoUpscaler()


@pytest.mark.parametrize("with_rig", [False, True])
@pytest.mark.parametrize("colour", ["rgb", "bgr", "grey", "nv12", "yuyv", "uyvy", "yuv444"])
def test_the_exported_file_gives_the_apis_pixels(colour, with_rig, tmp_path):
    rig = saved_rig(rolled_rig(128, 88), tmp_path) if with_rig else None
    twinsr("to-onnx", "--colour", colour, *(["--rig", rig] if rig else []), "-o", tmp_path / "a.onnx")
    bare, api = onnxruntime.InferenceSession(tmp_path / "a.onnx"), StereoUpscaler(colour=colour, rig=rig)
    for name, scene in SCENES.items():
        left, right = (in_colour(view, colour) for view in scene)
        feed = {"left": left, "right": right}
        if not rig:
            seen = [
                view[..., 1] if colour in ("rgb", "bgr", "grey") else in_colour(view, "yuv444")[..., 0]
                for view in scene
            ]
            feed["offset"] = matching_shift(measure_offset(*seen), api.description)
            assert feed["offset"][1] == (2 if name == "two rows apart" else 0)
        assert np.abs(np.int16(bare.run(None, feed)) - api(left, right)).max() <= 1, name


def with_chroma_of(rgb, step):
    """What is left of a picture whose colour is sampled so sparsely."""
    yuv = cv2.cvtColor(rgb / np.float32(255), cv2.COLOR_RGB2YCrCb)
    sparse = cv2.resize(yuv[..., 1:], None, None, 1 / step.width, 1 / step.height, cv2.INTER_AREA)
    yuv[..., 1:] = cv2.resize(sparse, rgb.shape[1::-1])
    return quantised(cv2.cvtColor(yuv, cv2.COLOR_YCrCb2RGB) * 255)


@pytest.mark.parametrize(("colour", "least"), [("bgr", 99), ("yuv444", 45), ("yuyv", 44), ("uyvy", 44), ("nv12", 44)])
def test_each_format_gives_the_picture_that_rgb_does(upscale, colour, least):
    frames = [in_colour(view, colour) for view in PAIR]
    padded = [np.concatenate([frame, frame[:, :6]], 1)[:, :-6] for frame in frames]
    held = [with_chroma_of(view, PixelFormat.usual(colour).chroma_step) for view in PAIR]
    found, expected = StereoUpscaler(colour=colour)(*padded)[1], in_colour(upscale(*held)[1], colour)
    assert psnr(found, expected) > least
    if colour in ("nv12", "yuyv", "uyvy"):  # and the layout is OpenCV's
        code = getattr(cv2, f"COLOR_YUV2RGB_{colour.upper()}")
        assert psnr(cv2.cvtColor(found, code), TRUTH[1]) > psnr(
            enlarge_bicubic(cv2.cvtColor(frames[1], code), 2), TRUTH[1]
        )


@pytest.mark.parametrize("layout", ["side-by-side", "cross-eyed", "top-bottom"])
def test_one_frame_of_both_views(layout):
    upscale, pair = StereoUpscaler(colour="nv12"), real_pair(32, 24)
    expected = upscale(*(in_colour(view, "nv12") for view in pair))
    np.testing.assert_array_equal(upscale.packed(in_colour(joined_views(pair, layout), "nv12"), layout), expected)


@pytest.mark.parametrize("colour", ["nv12", "yuyv", "yuv444"])
def test_no_yuv_value_is_clipped(colour):
    upscale, pixel_format = StereoUpscaler(colour=colour), PixelFormat.usual(colour)
    for luma, *chroma in [
        (173, 42, 26),
        (63, 102, 240),
        (32, 240, 118),
        (235, 16, 16),
        (0, 255, 0),
    ]:  # BT.709, and worse
        frame, expected = pixel_format.empty(Size(32, 24)), pixel_format.empty(Size(64, 48))
        for planes in map(pixel_format.planes, (frame, expected)):
            planes[0][..., 0], planes[-1][..., -2:] = luma, chroma
        difference = upscale(frame, frame)[0].astype(int) - expected
        for plane in pixel_format.planes(difference):
            assert np.abs(plane.mean((0, 1))).max() < 0.5 and np.abs(plane[6:-6, 6:-6]).max() <= 2


@pytest.mark.parametrize(
    ("frame", "colour", "message"),
    [
        (np.zeros((10, 8), np.uint8), "nv12", r"H \* 3 / 2"),
        (np.zeros((12, 7), np.uint8), "nv12", "sides even"),
        (np.zeros((12, 8, 3), np.uint8), "uyvy", r"\(H, W, 2\)"),
        (np.zeros((12, 8, 2), np.float32), "yuyv", "uint8 or uint16"),
        (np.zeros((12, 8, 3), np.uint8), "grey", "HxW"),
    ],
)
def test_a_frame_of_another_format_is_named(frame, colour, message):
    with pytest.raises(TwinsrError, match=message):
        StereoUpscaler(colour=colour)(frame, frame)


def test_ten_bit_frames_keep_their_range(upscale):
    ten_bits, deep = StereoUpscaler(bits=10), [np.rint(view * (1023 / 255)).astype(np.uint16) for view in PAIR]
    output = ten_bits(*deep)[0]
    assert output.max() <= 1023 and np.abs(output * (255 / 1023) - upscale(*PAIR)[0]).mean() < 0.5
    np.testing.assert_array_equal(upscale(*deep)[0], output)
    with pytest.raises(TwinsrError, match="not 10-bit"):
        ten_bits(deep[0] * 4, deep[1])


@pytest.mark.parametrize(
    ("gain", "floor", "dead_pixel"), [(4, 0, False), (16, 0, False), (1, 7000, False), (3, 30000, True)]
)
def test_frames_that_do_not_fill_their_type_beat_bicubic(upscale, gain, floor, dead_pixel):
    frames = [view[..., 1].astype(np.uint16) * gain + floor for view in PAIR]
    if dead_pixel:
        frames[0][2, 2] = 65535
    output = upscale(*frames)[0]
    found, bicubic = (output.astype(float) - floor) / gain, enlarge_bicubic(PAIR[0], 2)[..., 1].astype(float)
    truth = TRUTH[0][16:, :, 1].astype(float)
    assert psnr(found[16:], truth) > psnr(bicubic[16:], truth) + 0.3
    assert not dead_pixel or output[4:6, 4:6].min() > 50000


def test_ten_bit_yuv_needs_no_bits():
    frames = [in_colour(view, "nv12") for view in PAIR]
    upscale = StereoUpscaler(colour="nv12")
    for gain in (4, 256):
        deep = upscale(*(frame * np.uint16(gain) for frame in frames))[0]
        assert psnr(deep / gain, upscale(*frames)[0].astype(float)) > 50


@pytest.mark.parametrize("colour", ["grey", "nv12"])
def test_a_graph_that_is_given_no_levels_measures_them_as_the_api_does(colour, tmp_path):
    twinsr("to-onnx", "--colour", colour, "--pixels", "uint16", "--rectified", "-o", tmp_path / "a.onnx")
    bare, api = onnxruntime.InferenceSession(tmp_path / "a.onnx"), StereoUpscaler(colour=colour, rectified=True)
    for gain, floor in [(1, 0), (4, 0), (16, 0), (257, 0), *([(1, 7000), (3, 64700), (0, 0)] * (colour == "grey"))]:
        frames = [in_colour(view, colour).astype(np.uint16) * gain + floor for view in real_pair(32, 24)]
        feed = {side: frame[..., None].view(np.uint8) for side, frame in zip(("left", "right"), frames, strict=True)}
        found = bare.run(None, feed)[0].view(np.uint16)[..., 0]
        assert np.abs(found.astype(int) - api(*frames)[0]).max() <= max(gain, 1), (gain, floor)


def test_a_model_can_go_without_the_brightness_correction():
    network, page = bare_network(graph_for(DEFAULT_MODEL)), text_page(48, 32)
    own = StereoUpscaler(rectified=True)(*[page / np.float32(255)] * 2)[0].clip(0, 1) * 255
    for keeps_brightness in (True, False):
        backend = OnnxBackend(copy_with(network, keeps_brightness=keeps_brightness))
        change = np.abs(StereoUpscaler(backend, rectified=True)(page, page)[0] - own).max()
        assert (change < 0.51) == keeps_brightness


@given(st.integers(0, 65535), st.integers(0, 65535))
def test_the_measured_levels_hold_a_ramp_and_leave_it_contrast(one, other):
    ramp = np.linspace(one, other, 64).astype(np.uint16).reshape(8, 8)
    black, white = measure_levels([ramp], [PixelFormat.usual("grey", "uint16")], None)
    assert 0 <= black <= ramp.min() and ramp.max() <= white <= 65535
    assert 254.9 <= white - black <= max(255.1, 4 * np.ptp(ramp).astype(int))


@pytest.mark.parametrize("offset", [(0, 0), (-16, 3), (0, -1)])
def test_a_graph_reads_the_other_view_as_pytorch_does(offset, monkeypatch):
    monkeypatch.setattr("twinsr.runtime.plan.matching_shift", lambda *_: np.array(offset, np.int32))
    left, right = PAIR[0], np.roll(PAIR[1], offset, (1, 0))
    on_torch, on_onnx = (StereoUpscaler(backend=backend)(left, right) for backend in ("torch", "onnxruntime"))
    assert min(map(psnr, on_torch, on_onnx)) > 55
    middle = np.s_[24:-24, 64:-64]
    assert psnr(on_onnx[0][middle], StereoUpscaler(rectified=True)(*PAIR)[0][middle]) > 50


def test_a_network_without_marks_has_its_right_view_moved_and_moved_back(tiny_onnx, monkeypatch):
    left, right = (view / np.float32(255) for view in real_pair(48, 32))
    plain = StereoUpscaler(tiny_onnx, rectified=True)
    for down in (-3, 2):
        monkeypatch.setattr("twinsr.runtime.plan.matching_shift", lambda *_, down=down: np.array([0, down], np.int32))
        expected = plain(left, right[np.clip(np.arange(32) + down, 0, 31)])
        found, kept = StereoUpscaler(tiny_onnx)(left, right), np.s_[2 * down :] if down > 0 else np.s_[: 2 * down]
        np.testing.assert_allclose(found[0], expected[0], atol=1e-5)
        filled = cv2.resize(right, None, fx=2, fy=2)
        filled[kept] = np.roll(expected[1], 2 * down, 0)[kept]
        np.testing.assert_allclose(found[1], filled, atol=1e-5)


def test_the_marks_cost_nothing_where_the_views_are_aligned():
    network = bare_network(graph_for(DEFAULT_MODEL))
    assert sorted(reader_of(node) for node in network.graph.node if reader_of(node) is not None) == [0, 0, 1, 1]
    nodes = with_frame_path(network, FrameSpec.plain(description_of(network), "float32", Size(16, 16))).graph.node
    work = [(*node.input, *map(str, node.attribute)) for node in nodes if node.op_type == "Conv"]
    assert len(set(work)) == len(work) < sum(node.op_type == "Conv" for node in network.graph.node)


@pytest.mark.parametrize("suffix", [".onnx", ".safetensors"])
def test_the_first_releases_files_give_its_pictures(suffix):
    folder = shared("released/d3e0d70")
    found = StereoUpscaler(folder / f"edge-x2{suffix}")(
        *(read_rgb(folder / f"{side}.png") for side in ("left", "right"))
    )
    assert psnr(found[0], read_rgb(folder / "edge-x2.png")) > 45


def test_a_few_plans_are_kept(monkeypatch, toy_video):
    made, upscale = [], StereoUpscaler(toy_video.with_suffix(".onnx"), size=(8, 8))

    def counted(network, spec):
        made.append(spec.size.width)
        return with_frame_path(network, spec)

    monkeypatch.setattr("twinsr.runtime.backends.graph_backend.with_frame_path", counted)
    for width in (8, 16, 8, 16, 24, 32, 40, 16, 8):
        upscale(*real_pair(width, 8))
    assert made == [16, 24, 32, 40, 8]
