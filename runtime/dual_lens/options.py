"""The choices that an adaptation has."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, get_args

from twinsr.errors import TwinsrError

RecipeName = Literal["fast", "paper"]
Part = Literal["alignment", "spatial", "frequency", "contrastive", "sampling", "ensemble"]


@dataclass(frozen=True)
class PaperOptions:
    without: tuple[Part, ...] = ()
    """Parts of the paper recipe to switch off, as in its ablation."""
    flow: str = "flownet"
    """The flow network: flownet, spynet, pwcnet, or your own as module:Class."""
    schedule: Literal["auto", "synthetic", "real"] = "auto"
    """The authors' two sets of patch sizes and lengths. 'auto' is 'real' for overlaps over 512 pixels."""
    alignment_steps: int = 1000
    """Steps of the paper recipe's flow network."""
    vgg: Path | None = None
    """VGG-16 weights for the contrastive loss or LPIPS. Without it they come from Hugging Face."""


@dataclass(frozen=True)
class Adaptation:
    recipe: RecipeName = "fast"
    """'fast' takes seconds. 'paper' is ZeDuSR as published: minutes on a GPU, longer on a CPU."""
    backbone: str | None = None
    """Single-view weights to start from, which with the paper recipe is ZeDuSR*.

    That recipe also takes an untrained rcan (its default), csnln or swinir, or your own as module:Class.
    """
    steps: int | None = None
    """Updates of the upscaling network, if not the recipe's own."""
    seed: int = 0
    """Decides the patches and any random start."""
    paper: PaperOptions = field(default_factory=PaperOptions)

    def __post_init__(self) -> None:
        if self.recipe not in get_args(RecipeName) or not set(self.paper.without) <= set(get_args(Part)):
            raise TwinsrError(f"the recipe must be one of {get_args(RecipeName)}, and parts among {get_args(Part)}")
        if min(1 if self.steps is None else self.steps, self.paper.alignment_steps) < 1 or self.seed < 0:
            raise TwinsrError("steps must be at least 1, and the seed at least 0")
        if self.recipe == "fast" and self.paper != PaperOptions(vgg=self.paper.vgg):
            raise TwinsrError("these options belong to the paper recipe: add --recipe paper")
        if "alignment" in self.paper.without and self.paper.flow != PaperOptions.flow:
            raise TwinsrError("without alignment there is no flow network: leave out --flow")


DEFAULT_ADAPTATION = Adaptation()
