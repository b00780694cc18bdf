"""A preset with the user's own network in the place of ours: train/run.py [PRESET] --network module:Class."""

from dataclasses import asdict, fields, replace

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.models.own_networks import check_contract, own_network
from twinsr.models.weights import build_network, load_weights
from twinsr.runtime.catalogue import weights_path
from twinsr.train.recipe import Recipe


def with_own_network(preset: Recipe, reference: str, keep_scale: bool) -> Recipe:
    """A preset with no network of its own goes on from --init, which the class then only has to open."""
    family = own_network(reference)
    if preset.network is None:
        return replace(preset, init=None)
    parts = (preset, preset.data, preset.data.camera, preset.losses, preset.optimisation, preset.execution)
    taken = {option.name for part in parts for option in fields(part)}
    if clashes := sorted(taken & set(asdict(family.config_type()))):
        raise TwinsrError(f"{reference} has a setting '{clashes[0]}', which is a training option too: rename it")
    config = family.config_type(scale=preset.network.scale) if keep_scale else family.config_type()
    return replace(preset, network=config, init=None)


def check_own_recipe(recipe: Recipe, reference: str) -> str:
    """Returns the name of the run."""
    recipe.check()
    family = own_network(reference)
    network = (
        load_weights(weights_path(str(recipe.init)))[0] if recipe.network is None else build_network(recipe.network)
    )
    if type(network) is not family:
        raise TwinsrError(f"this preset trains --init, and {recipe.init} is no {family.__name__}: change either")
    check_contract(network, network.describe(family.family).padded(Size.parse(recipe.data.patch)))
    return family.family
