"""Everything that defines a training run."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.runtime.layouts import Layout
from twinsr.runtime.rigs.options import NO_RIG, RigOptions

Config = TypeVar("Config")
Degradation = Literal["bicubic", "given", "track3", "camera", "lens"]


@dataclass(frozen=True)
class Data:
    data: Path | None = None
    """A folder of full-size stereo pairs, or a stereo video."""
    right: Path | None = None
    """The right view's video, where --data is the left view's."""
    layout: Layout | None = None
    """How a video's frame holds both views, where that cannot be told from it."""
    camera: RigOptions = NO_RIG
    """The calibration of the camera that took the pairs, if they are not rectified."""
    photos: Path | None = None
    """A folder of single photographs, which are made into pairs."""
    photo_share: float = 0.6
    """Their share of the samples that are not generated."""
    validation: Path | None = None
    """A second folder to validate on. Without it, some scenes of --data are held out."""
    hold_out: tuple[str, ...] = ()
    """Which scenes to hold out, as patterns such as '*_cones'. Without it, one in twenty."""
    generated: float = 0.0
    """The share of samples taken from generated scenes."""
    generated_scenes: int = 400
    """How many different scenes to generate."""
    patch: str = "75x25"
    """The input crop, WIDTHxHEIGHT. It is rounded up to sides that the network takes."""
    degradation: Degradation = "bicubic"
    """How inputs are made. 'given' reads the folder's own reduced pairs."""
    varied: bool = False
    """Add to the paper's augmentations: zoom, tone, demosaicing, sharpening, disparity, and detailed crops."""
    frames: int = 1
    """Frames in a made sequence, for a network with a memory. Each then counts as one sample of a batch."""
    reuse: int = 1
    """How many steps use each sample. A small network's step costs little more than making its samples."""
    credit: str = ""
    """Whose data this is and its terms; recorded with the weights."""

    @property
    def is_video(self) -> bool:
        return bool(self.data and self.data.is_file())

    @property
    def is_broad(self) -> bool:
        """Whether samples include charts, grey cameras, and second views that are of no use."""
        return self.degradation == "camera" or (self.varied and self.degradation != "given")


@dataclass(frozen=True)
class Losses:
    l1: float = 1.0
    """The weight of the mean absolute error."""
    mse: float = 0.0
    """The weight of the mean squared error."""
    log_mse: float = 0.0
    """The logarithm of each sample's MSE, which is what mean PSNR scores."""
    lpips: float = 0.0
    """The weight of LPIPS, on VGG-16."""
    adversarial: float = 0.0
    """The weight of a discriminator's loss."""
    discriminator_width: int = 64
    """The paper's. Its cost goes with the square, and it outweighs a small network's."""
    distillation: float = 0.0
    """L1 against the output of --teacher."""
    teacher: str | None = None
    """A shipped name, our weights or a published .pth."""
    vgg: Path | None = None
    """VGG-16 weights for LPIPS. Without it they come from Hugging Face."""


@dataclass(frozen=True)
class Optimisation:
    steps: int = 400_000
    """Updates in the whole run."""
    batch: int = 24
    """Pairs in each step, over all ranks."""
    optimiser: Literal["adamw", "muon"] = "adamw"
    """Muon takes the inner weight matrices, and leaves the rest to AdamW."""
    learning_rate: float = 5e-4
    """At its peak."""
    betas: tuple[float, float] = (0.9, 0.9)
    """AdamW's."""
    weight_decay: float = 0.0
    """Decoupled, as in AdamW."""
    schedule: Literal["cosine", "constant", "trapezoid"] = "cosine"
    """How the rate falls. 'trapezoid' holds it for 30% of the steps, and then falls in a line."""
    warm_up: int = 0
    """Steps in which the rate rises to its peak."""
    clip: float | None = 0.01
    """The largest gradient norm, or None."""
    block_drop: float = 0.0
    """Stochastic depth, for SCGLANet."""
    ema: float = 0.0
    """Decay of a moving average of the weights, which is then what is validated and saved. 0 keeps none."""
    seed: int = 10
    """Decides the first weights and every sample."""


@dataclass(frozen=True)
class Execution:
    """How a run is carried out. These may change when it resumes."""

    out: Path | None = None
    """The run's folder; runs/PRESET by default. The same command resumes it."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """'auto' is a GPU where there is one."""
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    """'auto' is mixed precision wherever the processor has it."""
    micro_batch: int | None = None
    """Pairs in each forward pass on one rank; gradients accumulate up to --batch."""
    recompute: bool = False
    """Activation checkpointing: less memory, for a second forward pass."""
    compile: bool = False
    """torch.compile each block. On CUDA, the whole step is also replayed as a graph."""
    workers: int | None = None
    """Threads that cut crops ahead, for each rank: by default 4 on a GPU and none on a CPU."""
    validate_every: int = 2500
    """Steps between scores on the held-out scenes."""
    save_every: int = 2500
    """Steps between checkpoints."""
    minutes: float | None = None
    """Save and stop after this long."""
    budget_minutes: float | None = None
    """In place of --steps: as many as fit in this time, with the schedule fitted to them."""


@dataclass(frozen=True)
class Recipe(Generic[Config]):
    network: Config
    init: str | None = None
    """Begin from this model: a shipped name, our weights or a published .pth."""
    data: Data = field(default_factory=Data)
    losses: Losses = field(default_factory=Losses)
    optimisation: Optimisation = field(default_factory=Optimisation)
    execution: Execution = field(default_factory=Execution)

    def identity(self) -> dict[str, Any]:
        """The settings that decide the result, flat and as JSON values. Paths are left out: folders move."""
        parts: tuple[Any, ...] = (self.network, self.data, self.losses, self.optimisation)
        settings = {key: value for part in parts if part for key, value in asdict(part).items()}
        if self.network:  # two networks may have the same settings
            settings["network"] = type(self.network).__name__.removesuffix("Config")
        for key, model in (("init", self.init), ("teacher", self.losses.teacher)):
            settings[key] = model and Path(model).name
        for key in ("data", "right", "camera", "photos", "validation", "vgg", "credit"):
            del settings[key]
        return json.loads(json.dumps(settings))

    def check(self) -> None:
        data, losses, optimisation, execution = self.data, self.losses, self.optimisation, self.execution
        patch = Size.parse(data.patch)
        counts = (optimisation.steps, optimisation.batch, execution.validate_every, execution.save_every)
        weights = (losses.l1, losses.mse, losses.log_mse, losses.lpips, losses.adversarial, losses.distillation)
        faults = {
            "this preset trains on your pictures: give --data FOLDER": (
                not (data.data or data.photos) and data.generated < 1
            ),
            "--rig rectifies the pairs of --data: give that too": data.camera.rig and not data.data,
            "--right and --layout describe a video: give it with --data": (data.right or data.layout)
            and not data.is_video,
            "this preset continues from a trained model: give --init MODEL": not (self.network or self.init),
            "distillation needs both --teacher MODEL and a --distillation weight": (
                bool(losses.teacher) != bool(losses.distillation)
            ),
            "loss weights cannot be negative, and one must be positive": min(weights) < 0 or not max(weights),
            "--steps, --batch, --micro-batch, --frames, --reuse and the intervals must be at least 1": (
                min(
                    *counts,
                    data.generated_scenes,
                    data.frames,
                    data.reuse,
                    losses.discriminator_width,
                    1 if execution.micro_batch is None else execution.micro_batch,
                )
                < 1
            ),
            "--block-drop and --ema must be from 0 to under 1, and --generated from 0 to 1": not (
                0 <= optimisation.block_drop < 1 and 0 <= optimisation.ema < 1 and 0 <= data.generated <= 1
            ),
            "--learning-rate must be positive, and --seed cannot be negative": (
                not optimisation.learning_rate > 0 or optimisation.seed < 0
            ),
            "--photo-share must be from 0 to 1": not 0 <= data.photo_share <= 1,
            "--budget-minutes must be positive": not (execution.budget_minutes is None or execution.budget_minutes > 0),
            "--workers cannot be negative": (execution.workers or 0) < 0,
            "generated scenes have no given inputs: use --generated 0": data.degradation == "given" and data.generated,
            "given inputs cannot be made for a video, --photos, --rig or --frames: use another --degradation": (
                data.degradation == "given" and (data.photos or data.camera.rig or data.is_video or data.frames > 1)
            ),
            "--patch must be at least 4x4": min(patch) < 4,
        }
        for message, found in faults.items():
            if found:
                raise TwinsrError(message)
