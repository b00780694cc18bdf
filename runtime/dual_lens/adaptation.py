"""From aligned pairs to a network, by either recipe. This is where PyTorch comes in."""

from typing import Any

import numpy as np
import torch

from twinsr.errors import TwinsrError
from twinsr.models.devices import torch_device
from twinsr.models.hyper_lens import HyperLens, camera_traits
from twinsr.models.lens import Lens
from twinsr.models.network import Network
from twinsr.models.weights import load_weights
from twinsr.runtime.catalogue import weights_path
from twinsr.runtime.dual_lens.camera import Camera
from twinsr.runtime.dual_lens.fast import RATE, STEPS, adapt_fast
from twinsr.runtime.dual_lens.options import Adaptation
from twinsr.runtime.dual_lens.overlap import Overlap
from twinsr.runtime.dual_lens.paper.choices import is_untrained, untrained_backbone
from twinsr.runtime.dual_lens.paper.recipe import adapt_paper


def first_network(options: Adaptation, scale: int) -> Network:
    if options.recipe == "paper" and is_untrained(options.backbone):
        return untrained_backbone(options.backbone, scale, options.seed)
    name = options.backbone or f"lens-x{scale}"
    if is_untrained(name):
        raise TwinsrError(f"the fast recipe starts from trained weights, and {name} has none: add --recipe paper")
    network, described = load_weights(weights_path(name))
    if (described.views, described.scale) != (1, scale):
        raise TwinsrError(f"{name} is not a single-view x{scale} network: use lens-x{scale}, or pretrain one")
    return network


def adapted(
    network: Network, overlaps: list[Overlap], camera: Camera, options: Adaptation, device_name: str
) -> tuple[Network, dict[str, Any]]:
    """The trained network, and what the recipe has to report. The caller's random state is left as it was."""
    device, random = torch_device(device_name), np.random.default_rng(options.seed)
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        rate = RATE
        if isinstance(network, HyperLens):  # it starts near the answer, and has more to forget
            network, rate = network.for_camera(_traits(camera)), RATE / 2
        network = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        torch.default_generator.manual_seed(options.seed)
        if options.recipe == "paper":
            return adapt_paper(network, overlaps, options, device, random), {}
        if not isinstance(network, Lens):
            raise TwinsrError(f"the fast recipe adapts lens networks, and this is {network.family}: add --recipe paper")
        return adapt_fast(network, overlaps, camera, options.steps or STEPS, rate, device, random)


def _traits(camera: Camera) -> torch.Tensor:
    noise, quality = torch.tensor([[camera.noise], [camera.jpeg_quality or 0.0]])
    return camera_traits(torch.from_numpy(camera.kernel)[None], camera.scale, noise, quality)
