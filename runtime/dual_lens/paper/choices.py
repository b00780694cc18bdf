"""The networks that --flow and --backbone name: the paper's, those of its slides, or the user's own."""

from pathlib import Path

import torch
from torch import nn

from twinsr.errors import TwinsrError
from twinsr.imports import import_class, names_a_class
from twinsr.models.csnln import Csnln
from twinsr.models.network import Network
from twinsr.models.own_networks import own_network
from twinsr.models.rcan import Rcan
from twinsr.models.swinir import Swinir
from twinsr.runtime.dual_lens.paper.flow_network import FlowNetwork
from twinsr.runtime.dual_lens.paper.pyramid_flows import Pwcnet, Spynet

FLOWS: dict[str, type[nn.Module]] = {"flownet": FlowNetwork, "spynet": Spynet, "pwcnet": Pwcnet}
BACKBONES: dict[str, type[Network]] = {"rcan": Rcan, "csnln": Csnln, "swinir": Swinir}


def flow_network(name: str) -> type[nn.Module]:
    if not names_a_class(name):
        if _plain(name) not in FLOWS:
            raise TwinsrError(f"no flow network '{name}': choose from {', '.join(FLOWS)}, or give module:Class")
        return FLOWS[_plain(name)]
    found = import_class(name)
    if not issubclass(found, nn.Module):
        raise TwinsrError(f"{name} is not a torch.nn.Module: make it one, from (wide, tele) to a (1, 2, H, W) flow")
    return found


def is_untrained(backbone: str | Path | None) -> bool:
    """Whether `backbone` names a kind of network, and not weights."""
    return not backbone or _plain(str(backbone)) in BACKBONES or names_a_class(str(backbone))


def untrained_backbone(name: str | None, scale: int, seed: int) -> Network:
    name = name or "rcan"
    family = own_network(name) if names_a_class(name) else BACKBONES[_plain(name)]
    if family.views != 1:
        raise TwinsrError(f"{name} takes {family.views} views, and a backbone takes one: set views = 1")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return family(family.config_type(scale=scale))


def _plain(name: str) -> str:
    """The papers write SPyNet and PWC-Net."""
    return name.lower().replace("-", "")
