"""twinsr dual-lens WIDE TELE -o OUT.png"""

import signal
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
from safetensors import SafetensorError, safe_open

from twinsr.console import Output, printable, run_command
from twinsr.description import METADATA_KEY
from twinsr.errors import TwinsrError
from twinsr.files import check_output, file_errors
from twinsr.host import keep_freed_memory
from twinsr.images import Picture, read_picture, write_pictures
from twinsr.media.dual_lens_tasks import dual_lens_job, dual_lens_plan
from twinsr.media.jobs import Views
from twinsr.media.names import is_video
from twinsr.media.packing import CROSS_EYED_SUFFIXES
from twinsr.media.saving import DEFAULT_SAVING, Saving
from twinsr.media.tasks import Plan, Task, check_targets, refuse_replacing, run_plan
from twinsr.runtime.dual_lens.adapted_pair import AdaptedPair
from twinsr.runtime.dual_lens.options import DEFAULT_ADAPTATION, Adaptation
from twinsr.runtime.dual_lens.upscaler import DualLensUpscaler
from twinsr.signals import on_signals, unwind


def dual_lens(
    wide: Path,
    tele: Path | None = None,
    /,
    output: Output = Path("out.png"),
    scale: int | None = None,
    no_fusion: bool = False,
    rig: Path | None = None,
    refine: bool = False,
    save_rig: Path | None = None,
    alignment: Path | None = None,
    bits: int | None = None,
    device: str = "auto",
    saving: Saving = DEFAULT_SAVING,
    adaptation: Adaptation = DEFAULT_ADAPTATION,
) -> None:
    """Learn a camera from its wide and tele photos, and upscale the whole wide frame.

    Args:
        wide: The wide photo. With --rig, also a folder or a video.
        tele: The tele, of the same kind. With --rig it is optional.
        output: The picture (.png, .jpg, .tif, .heic, .webp, .avif), folder or video to write.
        scale: 2 or 4. The default is 2, or the profile's.
        no_fusion: Leave the tele's own detail out of the overlap.
        rig: A saved lens profile, or its .onnx or .engine export, to use with no training.
        refine: Go on training --rig on this pair.
        save_rig: Write the lens profile to this .safetensors file.
        alignment: Write a PNG of the alignment and of where the tele is trusted, before any training.
        bits: How many bits of 16-bit pictures are in use, such as 10 or 12.
        device: auto, cpu, cuda or cuda:N.
    """
    adapting = refine or not rig
    if (adapting or alignment) and not tele:
        raise TwinsrError("adapting needs the tele photo too: give WIDE TELE, or a saved --rig")
    if (refine and not rig) or (not adapting and (save_rig or adaptation != DEFAULT_ADAPTATION)):
        raise TwinsrError("--rig runs as it is: to train it further, give both --rig and --refine")
    if adapting and (wide.is_dir() or is_video(wide)):
        raise TwinsrError("folders and video need a saved --rig: adapt to one pair of photos first, with --save-rig")
    saving.check()
    if (saving.asked_suffix(video=False) or output.suffix.lower()) in (".mpo", *CROSS_EYED_SUFFIXES):
        raise TwinsrError("MPO, JPS and PNS hold two views, and dual lens makes one: write PNG, JPEG, TIFF or HEIC")
    profile = DualLensUpscaler.load(rig, bits=bits, device=device) if rig else None
    if profile and scale not in (None, profile.scale):
        raise TwinsrError(f"{rig} enlarges {profile.scale} times: leave out --scale, or adapt again")
    sources, used = [path for path in (wide, tele) if path], 1 if no_fusion else 2
    if profile and (wide.is_dir() or is_video(wide)):
        with profile:
            _stream(profile, sources[:used], output, used, saving, bits)
        print(printable(str(output)))
        return

    def show_alignment(picture: np.ndarray) -> None:
        write_pictures({cast(Path, alignment): Picture(picture)})

    _check_outputs(sources, output, alignment, save_rig, saving)
    pictures = [read_picture(path, stretch=not bits) for path in sources]
    views = [picture.pixels for picture in pictures]
    if profile and not adapting:
        with profile:
            if alignment:
                show_alignment(profile.alignment(*views))
            result = pictures[0].enlarged(profile(*views[:used]), profile.scale, bits)
    else:
        scale = profile.scale if profile else 2 if scale is None else scale
        shown = show_alignment if alignment else None
        with AdaptedPair(views[0], views[1], scale, adaptation, device, bits, profile, shown) as pair:
            if save_rig:
                pair.profile.save(save_rig)
            result = pictures[pair.wide_index].enlarged(pair.enlarged(not no_fusion), scale, bits)
    write_pictures({output: result}, saving.quality)
    for path in filter(None, (output, save_rig, alignment)):
        print(printable(str(path)))


def _check_outputs(
    sources: list[Path], output: Path, alignment: Path | None, save_rig: Path | None, saving: Saving
) -> None:
    saving.check_file(output, video=False)
    for path, suffix in ((alignment, ".png"), (save_rig, ".safetensors")):
        if path:
            check_output(path, suffix)
    if alignment and alignment.resolve() == output.resolve():
        raise TwinsrError("--alignment and -o name one file: give each its own")
    check_targets([Task(sources, [path for path in (output, alignment) if path])], saving.overwrite)
    if save_rig and not saving.overwrite:
        refuse_replacing([save_rig], _holds_our_weights)


def _holds_our_weights(path: Path) -> bool:
    try:
        with safe_open(path, "numpy") as file:
            return METADATA_KEY in (file.metadata() or {})
    except SafetensorError:
        return False


def _stream(
    profile: DualLensUpscaler, sources: list[Path], output: Path, used: int, saving: Saving, bits: int | None
) -> None:
    """`used` is how many of each pair's frames count: 1 leaves the tele out."""

    def enlarge(views: Views) -> Views:
        return [profile(*views[:used])]

    def video(task: Task) -> None:
        from twinsr.media.video import upscale_wide_video  # FFmpeg is slow to load

        sequence = profile.sequence()
        upscale_wide_video(task._replace(sources=task.sources[:used]), lambda views: [sequence(*views)], saving)

    alone = not sources[0].is_dir()
    if alone:
        saving.check_file(output, video=True)
    plan = Plan([Task(sources, [output], video=True)], {}) if alone else dual_lens_plan(sources, output, saving)
    check_targets(plan.tasks, saving.overwrite)
    run_plan(plan, partial(dual_lens_job, scale=profile.scale, saving=saving, bits=bits), enlarge, video, alone)


def main(arguments: list[str]) -> None:
    keep_freed_memory()
    with file_errors(), on_signals(unwind, signal.SIGTERM):
        run_command(dual_lens, arguments)
