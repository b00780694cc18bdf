"""The hypernetwork that dual-lens adaptation starts from."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from twinsr.models.hyper_lens import TRAITS, HyperLens, HyperLensConfig, camera_traits
from twinsr.models.lens import Lens
from twinsr.optics import centred_taps, gaussian_kernel


def traits(kernel, scale, noise=0.0, quality=0.0):
    return camera_traits(torch.tensor(kernel)[None], scale, torch.tensor([noise]), torch.tensor([quality]))


@pytest.mark.parametrize("scale", [2, 4])
def test_each_sample_of_a_batch_trains_the_network_that_its_camera_is_given(scale):
    torch.manual_seed(0)
    network = HyperLens(HyperLensConfig(scale, width=8, blocks=2)).requires_grad_(False)
    for variants in network.variants:
        variants.normal_(0, 0.3)
    kernel = gaussian_kernel(centred_taps(4, scale), (1, 3), 0.5)
    cameras = torch.cat([traits(kernel, scale, 2.0), traits(kernel.T, scale, quality=70.0), torch.zeros(1, TRAITS)])
    views = torch.rand(1, 1, 9, 11, 3)
    together = network(views.expand(3, -1, -1, -1, -1), cameras[:, None])
    for output, camera in zip(together, cameras, strict=True):
        lens = network.for_camera(camera[None])
        assert type(lens) is Lens
        torch.testing.assert_close(lens(views)[0], output, atol=1e-5, rtol=0)
    torch.testing.assert_close(together[2], network(views)[0], atol=1e-5, rtol=0)
    assert (together[0] - together[1]).abs().mean() > 1e-4


@settings(max_examples=15)
@given(st.sampled_from([2, 4]), st.floats(0.3, 4), st.floats(0.3, 4), st.floats(0, 3), st.integers(1, 4))
def test_traits_do_not_depend_on_the_size_that_a_kernel_is_stored_at(scale, first, second, angle, border):
    kernel = gaussian_kernel(centred_taps(4, scale), (first, second), angle)
    torch.testing.assert_close(traits(np.pad(kernel, border), scale), traits(kernel, scale), atol=1e-5, rtol=0)
