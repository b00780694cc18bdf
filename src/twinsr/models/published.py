"""Reading the checkpoints that the authors of SCGLANet and NAFSSR publish. Sizes come from the tensors' shapes."""

import math
import re
from collections import Counter

import torch
from torch import Tensor

from twinsr.models.lsh_attention import draw_planes
from twinsr.models.scglanet import Scglanet, ScglanetConfig

_BLOCK_NAMES = {
    "blk.norm1": "naf.spatial_norm",
    "blk.conv1": "naf.spatial_in",
    "blk.conv2": "naf.depthwise",
    "blk.sca.1": "naf.channel_attention",
    "blk.conv3": "naf.spatial_out",
    "blk.beta": "naf.spatial_scale",
    "blk.norm2": "naf.feed_norm",
    "blk.conv4": "naf.feed_in",
    "blk.conv5": "naf.feed_out",
    "blk.gamma": "naf.feed_scale",
    "fusion.norm_l": "cross.left.norm",
    "fusion.l_proj1": "cross.left.match",
    "fusion.l_proj2": "cross.left.value",
    "fusion.beta": "cross.left.scale",
    "fusion.norm_r": "cross.right.norm",
    "fusion.r_proj1": "cross.right.match",
    "fusion.r_proj2": "cross.right.value",
    "fusion.gamma": "cross.right.scale",
}
_GLOBAL_NAMES = {
    "conv_match": "match",
    "conv_assembly": "value",
    "conv_assembly_fc": "scoring",
    "fc.0": "score_in",
    "fc.2": "score_out",
}
_BLOCK_KEY = re.compile(r"body(\d*)\.(\d+)\.(?:module\.)?(.+?)(\.weight|\.bias|)")
_GLOBAL_KEY = re.compile(r"SCGLA(\d+)\.0\.(.+?)(\.weight|\.bias)")


def from_published(checkpoint: dict) -> Scglanet:
    """Raises KeyError, ValueError or RuntimeError if the checkpoint is of some other network."""
    state = {key.removeprefix("module."): value for key, value in checkpoint.get("params", checkpoint).items()}
    blocks = sorted({_position(found) for key in state if (found := _BLOCK_KEY.fullmatch(key))})
    stages = tuple(Counter(stage for stage, _ in blocks).values())
    config = ScglanetConfig(
        scale=math.isqrt(len(state["up.0.bias"]) // 3),
        width=len(state["intro.bias"]),
        stages=stages,
        # Checkpoints do not record the temperature. These are the values that each paper trained with.
        temperature=2.0 if len(stages) > 1 else 1.0,
        chunk=len(state["SCGLA1.0.fc.2.bias"]) if len(stages) > 1 else ScglanetConfig.chunk,
    )
    network = Scglanet(config)
    shapes = {key: value.shape for key, value in network.state_dict().items()}
    ours: dict[str, Tensor] = {}
    for key, value in state.items():
        if found := _BLOCK_KEY.fullmatch(key):
            key = f"blocks.{blocks.index(_position(found))}.{_BLOCK_NAMES[found[3]]}{found[4]}"
        elif found := _GLOBAL_KEY.fullmatch(key):
            key = f"global_attention.{int(found[1]) - 1}.{_GLOBAL_NAMES[found[2]]}{found[3]}"
        elif key.startswith("up.0."):  # their pixel shuffle has colour first, ours has it last
            key, value = key.replace(".0.", "."), value.unflatten(0, (3, -1)).transpose(0, 1)
        ours[key] = value.reshape(shapes[key])
    # Nor do they hold hash planes. A fixed seed gives every load the same ones.
    generator = torch.Generator().manual_seed(0)
    for index in range(len(stages) - 1):
        ours[f"global_attention.{index}.planes"] = draw_planes(config.rounds, config.width // 4, generator)
    network.load_state_dict(ours)
    return network


def _position(found: re.Match[str]) -> tuple[int, int]:
    return int(found[1] or 1), int(found[2])
