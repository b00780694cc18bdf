"""Networks from the user's own files, checked before any time is spent on them."""

import json
from dataclasses import MISSING, asdict, fields, is_dataclass

import torch

from twinsr.description import Size
from twinsr.errors import TwinsrError, first_line
from twinsr.imports import import_class
from twinsr.models.network import Network
from twinsr.models.weights import FAMILIES

_EXAMPLE = "see examples/own_network.py"


def own_network(reference: str) -> type[Network]:
    """The class that `module:Class` or `file.py:Class` names."""
    family = import_class(reference)
    if not issubclass(family, Network):
        raise TwinsrError(f"{reference} is not a subclass of twinsr.models.network.Network: {_EXAMPLE}")
    if family not in FAMILIES and family.family in (other.family for other in FAMILIES):
        raise TwinsrError(f"{reference} calls its family '{family.family}', as one of twinsr's does: rename it")
    if getattr(family, "views", None) not in (1, 2):
        raise TwinsrError(f"{reference} does not say how many pictures it takes: set views = 2 for stereo, or 1")
    settings = fields(family.config_type) if is_dataclass(family.config_type) else ()
    if "scale" not in (each.name for each in settings) or any(
        each.default is MISSING and each.default_factory is MISSING for each in settings
    ):
        raise TwinsrError(f"the config_type of {reference} must be a dataclass with a scale, and defaults: {_EXAMPLE}")
    return family


@torch.no_grad()
def check_contract(network: Network, size: Size) -> None:
    """Run it once at `size`. An error in its own code is left as it is, since its author needs the traceback."""
    name, scale = type(network).__name__, network.config.scale
    try:
        json.dumps(asdict(network.config))
    except TypeError as error:
        raise TwinsrError(f"{name}'s settings cannot be saved ({first_line(error)}): use JSON's types") from error
    if not (1 <= scale <= 8 and 1 <= network.size_multiple <= 8):
        raise TwinsrError(f"{name}'s scale and size_multiple must be from 1 to 8: pad inside it for a larger multiple")
    if type(network).enlarge is Network.enlarge and network.state_shape is None:
        raise TwinsrError(f"{name} does not define enlarge(views), which export and validation call: {_EXAMPLE}")
    outputs = network.eval().enlarge([torch.zeros(1, size.height, size.width, 3)] * network.views)
    expected = [(1, scale * size.height, scale * size.width, 3)] * network.views
    if (found := [tuple(output.shape) for output in outputs]) != expected:
        raise TwinsrError(f"{name}.enlarge gave the shapes {found}: for {size} views it must give {expected}")
