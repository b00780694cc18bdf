"""Ready recipes. Every field can be changed from the command line."""

from collections.abc import Callable
from dataclasses import replace

from twinsr.models.scglanet import SIZES, ScglanetConfig
from twinsr.train.recipe import Data, Execution, Losses, Optimisation, Recipe

# Near-duplicate scenes stay on one side of the split.
_SHIPPED_DATA = Data(
    hold_out=("*_cones", "*_teddy", "*_playroom", "*_hoops", "*_artroom1", "*_ccw_clear_day_002"),
    generated=0.3,
    patch="64x20",
    varied=True,
    credit=(
        "Middlebury stereo data sets (Scharstein, Szeliski, Pal, Hirschmueller and others), used with citation; "
        "SID (University of Michigan-Dearborn), CC BY 4.0."
    ),
)
_PSNR_LOSS = Losses(l1=0.0, log_mse=1.0)
_MUON = Optimisation(
    batch=4,
    optimiser="muon",
    learning_rate=4e-3,
    betas=(0.9, 0.99),
    weight_decay=0.02,
    schedule="trapezoid",
    warm_up=50,
    clip=1.0,
)


def quick() -> Recipe:
    """A small SCGLANet on generated scenes: about a minute on two cores."""
    return Recipe(
        ScglanetConfig(width=16, stages=(1, 1), chunk=32, rounds=2),
        data=Data(generated=1.0, generated_scenes=32, patch="48x16"),
        optimisation=replace(_MUON, steps=1000),
        execution=Execution(validate_every=250, save_every=250),
    )


def scglanet_lite_x4() -> Recipe:
    """The shipped SCGLANet."""
    return Recipe(
        SIZES["scglanet-lite"],
        data=_SHIPPED_DATA,
        losses=_PSNR_LOSS,
        optimisation=replace(_MUON, steps=10_000),
        execution=Execution(validate_every=1000, save_every=500),
    )


def track1() -> Recipe:
    """The paper's fidelity recipe, first part: L1."""
    return Recipe(SIZES["scglanet-l"], optimisation=Optimisation(block_drop=0.1), execution=Execution(precision="fp32"))


PRESETS: dict[str, Callable[[], Recipe]] = {
    preset.__name__.replace("_", "-"): preset for preset in (quick, scglanet_lite_x4, track1)
}
