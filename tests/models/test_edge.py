from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from helpers import real_pair
from hypothesis import given, settings
from hypothesis import strategies as st

from twinsr.description import Size
from twinsr.metrics import psnr
from twinsr.models.edge import Edge, EdgeConfig
from twinsr.models.matching import Matcher
from twinsr.resize import reduce_bicubic
from twinsr.runtime import StereoUpscaler
from twinsr.runtime.catalogue import shipped_names
from twinsr.runtime.tiling import run_tiled

EDGE_MODELS = [name for name in shipped_names() if name.startswith(("edge", "camera", "video"))]


@settings(max_examples=15)
@given(st.integers(-24, 140), st.sampled_from([1, 2]))
def test_the_matcher_finds_disparity_to_a_fraction_of_a_pixel(quarters, stride):
    scene = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (96, 900, 3), np.uint8), (0, 0), 3)
    scene = cv2.normalize(scene, None, 0, 255, cv2.NORM_MINMAX)
    views = (reduce_bicubic(scene[:, 100 + shift :][:, :640], 4) for shift in (0, quarters))
    matches = Matcher(stride)(*(torch.tensor(view).permute(2, 0, 1)[None] / 255 for view in views))
    for match, sign in zip(matches, (-1, 1), strict=True):
        found = (match.column + match.fraction - torch.arange(160))[..., 6:-6, 45:-45]
        assert (found - sign * quarters / 4).abs().median() < 0.08
        assert match.phase[:, 0, 6:-6, 45:-45].median() > 0.5


@torch.no_grad()
def test_unrelated_views_get_no_confidence():
    left, right = torch.rand(2, 1, 3, 24, 80, generator=torch.manual_seed(0))
    assert Matcher(1)(left, right)[0].phase[:, 0].median() < 0.1


@pytest.mark.parametrize("design", [{}, {"stride": 2}, {"stride": 2, "high_pass": True, "cues": True}], ids=str)
@torch.no_grad()
def test_tiles_are_exact(design):
    torch.manual_seed(0)
    network = Edge(EdgeConfig(scale=2, width=8, stages=2, blocks=1, **design)).double().eval()
    network.head.weight.data *= 50
    across, down = (side + side % 2 for side in network.margin)
    pair = [view / 255 for view in real_pair(4 * across + 40, 4 * down + 24)]

    def run(views):
        return [view[0].numpy() for view in network.enlarge([torch.tensor(view[None]) for view in views])]

    tiled = run_tiled(run, pair, Size(4 * across, 4 * down), replace(network.describe("edge"), size=None))
    np.testing.assert_allclose(tiled, run(pair), atol=1e-7)


@pytest.mark.parametrize("model", EDGE_MODELS)
def test_one_shipped_graph_takes_any_size_as_its_weights_do(model):
    on_onnx, on_torch = (StereoUpscaler(model, backend=backend, device="cpu") for backend in ("onnxruntime", "torch"))
    assert on_onnx.description.size is None
    for size in ((1, 1), (3, 50), (131, 77)):
        assert psnr(on_onnx(*real_pair(*size))[1], on_torch(*real_pair(*size))[1]) > 55


@pytest.mark.parametrize("model", EDGE_MODELS)
def test_half_precision(model):
    for pair in (real_pair(131, 77), [np.zeros((20, 30, 3), np.uint8)] * 2, [np.full((20, 30, 3), 255, np.uint8)] * 2):
        wide, narrow = (StereoUpscaler(model, backend="torch", half=half)(*pair)[0] for half in (False, True))
        assert psnr(narrow, wide) > 48


@pytest.mark.parametrize("model", EDGE_MODELS)
def test_a_flat_colour_is_right_to_its_last_pixel(model, request):
    if model == "edge-x4":
        request.applymarker(pytest.mark.xfail(strict=True, reason="a known fault: its weights predate the high pass"))
    sequence = StereoUpscaler(model).sequence()
    for colour in ((255, 0, 0), (20, 200, 240), (20, 200, 240), (0, 0, 0), (255, 255, 255)):
        frame = np.full((21, 30, 3), colour, np.uint8)
        assert np.abs(np.subtract(sequence(frame, frame), colour)).max() <= 2
