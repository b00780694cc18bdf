"""Weights files: ours (safetensors, with a description in the metadata) and published `.pth` checkpoints."""

import math
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from twinsr.description import METADATA_KEY, Description
from twinsr.errors import TwinsrError, first_line
from twinsr.files import atomic_write
from twinsr.models.csnln import Csnln
from twinsr.models.edge import Edge
from twinsr.models.hyper_lens import HyperLens
from twinsr.models.lens import Lens
from twinsr.models.network import DEFINED, Network
from twinsr.models.published import from_published
from twinsr.models.rcan import Rcan
from twinsr.models.scglanet import Scglanet
from twinsr.models.swinir import Swinir

FAMILIES: tuple[type[Network], ...] = (Scglanet, Edge, Lens, HyperLens, Rcan, Csnln, Swinir)
"""Our own. Users' are in `DEFINED` once they have imported them."""


def family_of(config: Any) -> type[Network]:
    return next(family for family in (*FAMILIES, *DEFINED.values()) if type(config) is family.config_type)


def build_network(config: Any) -> Network:
    """A new, untrained network of whichever family `config` belongs to."""
    return family_of(config)(config)


def save_weights(network: Network, description: Description, path: Path) -> None:
    # Copies, since safetensors refuses weights that two layers share.
    tensors = {key: value.detach().cpu().contiguous().clone() for key, value in network.state_dict().items()}
    with atomic_write(path) as aside:
        aside.write_bytes(save(tensors, {METADATA_KEY: description.to_json()}))


def load_weights(path: Path) -> tuple[Network, Description]:
    """The network in evaluation mode on the CPU. No code in the file is run, and it causes no import."""
    with torch.random.fork_rng(devices=[]):  # building a network draws its first weights
        network, description = _load_published(path) if path.suffix.lower() in (".pth", ".pt") else _load_ours(path)
    if not all(tensor.isfinite().all() for tensor in network.state_dict().values()):
        raise TwinsrError(f"{path} holds weights that are not finite: use an earlier checkpoint")
    return network.eval(), description


def _load_ours(path: Path) -> tuple[Network, Description]:
    try:
        with safe_open(path, "pt") as file:
            description = Description.from_json((file.metadata() or {}).get(METADATA_KEY), path)
            stored = [math.prod(file.get_slice(name).get_shape()) for name in file.keys()]  # noqa: SIM118
        tensors = load_file(path)
    except (OSError, SafetensorError, TypeError, RuntimeError) as error:
        raise TwinsrError(f"{path} is not a whole weights file ({first_line(error)}): copy it again") from error
    family = next((each for each in (*FAMILIES, *DEFINED.values()) if each.family == description.family), None)
    if family is None:
        raise TwinsrError(
            f"{path} holds a network of the unknown family '{description.family}': name its class with "
            "--network file.py:Class (in Python, import it first), or upgrade twinsr"
        )
    try:
        # A user's network may make weights and then replace them, which the count would hold against it.
        with _no_larger_than(stored, path) if family in FAMILIES else nullcontext():
            network = family(family.config_type(**description.config))
        network.load_state_dict(tensors)
    except (TypeError, RuntimeError) as error:
        fix = "copy it again" if family in FAMILIES else f"use {family.__name__} as it was when it was trained"
        raise TwinsrError(f"{path} is not a whole weights file of its network ({first_line(error)}): {fix}") from error
    return network, description


@contextmanager
def _no_larger_than(stored: list[int], path: Path) -> Iterator[None]:
    """Stop a network at the first weight that the file cannot hold, which is before that weight is filled.

    `stored` is the length of each of the file's tensors. A description can declare any size.
    """
    tensors_left, values_left, thread = len(stored), sum(stored), threading.get_ident()

    def count(_module: object, _name: str, weight: torch.Tensor) -> None:
        nonlocal tensors_left, values_left
        if threading.get_ident() == thread:
            tensors_left, values_left = tensors_left - 1, values_left - weight.numel()
            if min(tensors_left, values_left) < 0:
                raise TwinsrError(f"{path} describes a larger network than its tensors make: copy it again")

    with torch.nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def _load_published(path: Path) -> tuple[Network, Description]:
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, EOFError, LookupError, ValueError, RuntimeError, pickle.UnpicklingError) as error:
        raise TwinsrError(
            f"{path} is damaged, holds more than tensors, or is in the format of PyTorch before 1.6: download it "
            "again, or if you trust it, load it and save its tensors with torch.save"
        ) from error
    try:
        network = from_published(checkpoint)
    except (AttributeError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise TwinsrError(
            f"{path} is not a SCGLANet or NAFSSR checkpoint ({first_line(error)}): name one, or a .safetensors file"
        ) from error
    return network, network.describe(path.stem, {"source": path.name})
