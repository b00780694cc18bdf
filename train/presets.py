"""Ready recipes. Every field can be changed from the command line."""

from collections.abc import Callable
from dataclasses import replace

from twinsr.models.edge import EdgeConfig
from twinsr.models.hyper_lens import HyperLensConfig
from twinsr.models.rcan import RcanConfig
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
        "SID (University of Michigan-Dearborn), CC BY 4.0; photographs under free licences, credited by set in "
        "docs/models.md."
    ),
)
_PSNR_LOSS = Losses(l1=0.0, log_mse=1.0)
_MSE = Losses(l1=0.0, mse=1.0)
_FP32 = Execution(precision="fp32")
_OFTEN = Execution(validate_every=250, save_every=250)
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
        execution=_OFTEN,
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


def edge_x4() -> Recipe:
    """The x4 model for clean frames."""
    return Recipe(
        EdgeConfig(high_pass=True),
        data=replace(_SHIPPED_DATA, patch="64x28", generated=0.15, reuse=4),
        losses=_PSNR_LOSS,
        optimisation=replace(_MUON, steps=34_000, learning_rate=2.5e-3),
        execution=Execution(validate_every=3000, save_every=500),
    )


def edge_x2() -> Recipe:
    """The shipped x2 model for clean frames, from camera-x2."""
    base = edge_x4()
    return replace(
        base,
        network=EdgeConfig(scale=2, width=40, stages=2, stride=2, high_pass=True),
        init="camera-x2",
        data=replace(base.data, patch="96x48"),
        optimisation=replace(base.optimisation, steps=12_000, learning_rate=2e-3),
    )


def camera_x2() -> Recipe:
    """The default model: x2, for frames as cameras give them."""
    return Recipe(
        EdgeConfig(scale=2, width=40, stages=2, stride=2, high_pass=True, cues=True),
        data=replace(_SHIPPED_DATA, patch="96x48", degradation="camera", generated=0.1, generated_scenes=200, reuse=5),
        losses=_PSNR_LOSS,
        optimisation=replace(_MUON, steps=44_000, learning_rate=2.5e-3),
        execution=Execution(validate_every=2500, save_every=500),
    )


def camera_x4() -> Recipe:
    """The same at x4, from camera-x2."""
    base = camera_x2()
    return replace(
        base,
        network=replace(base.network, scale=4),
        init="camera-x2",
        data=replace(base.data, patch="64x48", reuse=8),
        optimisation=replace(base.optimisation, steps=20_000, learning_rate=2e-3),
    )


def video_x2() -> Recipe:
    """camera-x2 with a memory of earlier frames, trained on made sequences."""
    base = camera_x2()
    return replace(
        base,
        network=replace(base.network, memory=True),
        init="camera-x2",
        data=replace(base.data, frames=10, reuse=2),
        optimisation=replace(base.optimisation, steps=30_000, learning_rate=8e-4),
    )


def edge_x4_large() -> Recipe:
    """A wider, deeper edge-x4, for a GPU to train. It does not ship."""
    return replace(edge_x4(), network=EdgeConfig(width=48, blocks=3, high_pass=True))


def lens_x2() -> Recipe:
    """The shipped dual-lens backbone, which adaptation starts from: one view, for any measured camera."""
    return Recipe(
        HyperLensConfig(scale=2),
        data=replace(_SHIPPED_DATA, patch="48x48", degradation="lens", generated=0.1, generated_scenes=200, reuse=3),
        losses=_PSNR_LOSS,
        optimisation=replace(_MUON, steps=26_000, batch=6, learning_rate=2e-3),
        execution=Execution(validate_every=5000, save_every=1000),
    )


def lens_x4() -> Recipe:
    """The same at x4, from lens-x2."""
    base = lens_x2()
    return replace(
        base,
        network=HyperLensConfig(scale=4),
        init="lens-x2",
        data=replace(base.data, reuse=6),
        optimisation=replace(base.optimisation, steps=8000),
    )


def rcan() -> Recipe:
    """ZeDuSR's backbone on bicubic inputs, to start ZeDuSR* from."""
    settings = Optimisation(steps=100_000, batch=16, learning_rate=2e-4, betas=(0.9, 0.999), clip=None)
    return Recipe(RcanConfig(), data=Data(patch="48x48"), optimisation=settings)


def track1() -> Recipe:
    """The paper's fidelity recipe, first part: L1."""
    return Recipe(SIZES["scglanet-l"], optimisation=Optimisation(block_drop=0.1), execution=_FP32)


def track1_mse() -> Recipe:
    """Its second part, from --init: MSE. The paper gives no length; 100,000 steps is our choice."""
    settings = Optimisation(steps=100_000, learning_rate=1e-5, block_drop=0.1)
    return Recipe(None, losses=_MSE, optimisation=settings, execution=_FP32)


def track2() -> Recipe:
    """SCGLAGAN, from --init: L1, LPIPS and an adversarial loss."""
    return Recipe(
        None,
        data=Data(patch="76x24"),
        # The authors' LPIPS is a sum over three pairs, which is six times the mean.
        losses=Losses(l1=0.1, lpips=6.0, adversarial=0.1),
        optimisation=Optimisation(
            learning_rate=1e-4, betas=(0.9, 0.99), schedule="constant", clip=None, block_drop=0.2
        ),
        execution=_FP32,
    )


def track3() -> Recipe:
    """Blurred, noisy, compressed inputs, from --init. Add '--degradation given' for the challenge's own."""
    settings = Optimisation(learning_rate=2e-4, block_drop=0.1)
    return Recipe(None, data=Data(degradation="track3"), losses=_MSE, optimisation=settings, execution=_FP32)


def finetune() -> Recipe:
    """A shipped model, or --init, adapted to your own unlabelled pairs in a few minutes."""
    return Recipe(
        None,
        init="edge-x4",
        data=Data(patch="64x20", varied=True),
        losses=_PSNR_LOSS,
        optimisation=replace(_MUON, steps=1000, learning_rate=5e-4, weight_decay=0.0),
        execution=_OFTEN,
    )


def distil() -> Recipe:
    """A small network that learns from --teacher as well as from the truth."""
    return Recipe(
        SIZES["scglanet-lite"],
        data=Data(patch="64x20", varied=True),
        losses=Losses(l1=0.5, distillation=1.0),
        optimisation=replace(_MUON, steps=20_000),
    )


_FOR_USERS = (quick, finetune, distil, track1, track1_mse, track2, track3, rcan)
# In the order of training: the most used first, and each after the one that it starts from.
_BUDGET_SHARES = {
    camera_x2: 6,
    camera_x4: 4,
    video_x2: 5,
    lens_x2: 1,
    lens_x4: 1,
    edge_x4: 4,
    edge_x2: 1,
    scglanet_lite_x4: 2,
    edge_x4_large: 8,
}


def _name(preset: Callable[[], Recipe]) -> str:
    return preset.__name__.replace("_", "-")


PRESETS = {_name(preset): preset for preset in (*_FOR_USERS, *_BUDGET_SHARES)}
BUDGET_SHARES = {_name(preset): share for preset, share in _BUDGET_SHARES.items()}
"""How `shipped` shares a time among the models that it can make."""
SHIPPED_NAMES = tuple(name for name in BUDGET_SHARES if name != "edge-x4-large")
