"""twinsr dual-lens WIDE TELE -o OUT.png"""

import logging
from dataclasses import replace
from pathlib import Path

from twinsr.console import Output, run_command
from twinsr.errors import TwinsrError
from twinsr.files import check_output, refuse_overwriting
from twinsr.host import keep_freed_memory
from twinsr.images import Picture, read_picture, write_pictures
from twinsr.media.dual_lens_stills import dual_lens_stills
from twinsr.media.jobs import Views
from twinsr.media.names import is_video
from twinsr.media.stills import check_targets, upscale_stills
from twinsr.runtime.colour_formats import FrameFormat
from twinsr.runtime.dual_lens.fusion import alignment_picture
from twinsr.runtime.dual_lens.options import DEFAULT_ADAPTATION, Adaptation
from twinsr.runtime.dual_lens.rig import DualLensUpscaler
from twinsr.runtime.dual_lens.shot import Shot

log = logging.getLogger(__name__)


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
    how: Adaptation = DEFAULT_ADAPTATION,
) -> None:
    """Learn a camera from its wide and tele photos, and upscale the whole wide frame.

    Args:
        wide: The wide photo. With --rig, also a folder or a video.
        tele: The tele, of the same kind. With --rig it is optional.
        output: The PNG, folder or video to write.
        scale: 2 or 4. The default is 2, or the rig's.
        no_fusion: Leave the tele's own detail out of the overlap.
        rig: A saved rig, or its .onnx or .engine export, to use with no training.
        refine: Go on training --rig on this pair.
        save_rig: Write the adapted rig to this .safetensors file.
        alignment: Write a PNG of the alignment and of where the tele is trusted, before any training.
        bits: How many bits of 16-bit pictures are in use, such as 10 or 12.
        device: auto, cpu, cuda or cuda:N.
    """
    adapting = refine or not rig
    if (adapting or alignment) and not tele:
        raise TwinsrError("adapting needs the tele photo too: give WIDE TELE, or a saved --rig")
    if (refine and not rig) or (not adapting and (save_rig or how != DEFAULT_ADAPTATION)):
        raise TwinsrError("--rig runs as it is: to train it further, give both --rig and --refine")
    if adapting and (wide.is_dir() or is_video(wide)):
        raise TwinsrError("folders and video need a saved --rig: adapt to one pair of photos first, with --save-rig")
    frames = FrameFormat(bits=bits)
    camera = DualLensUpscaler.load(rig, bits=bits, device=device) if rig else None
    if camera and scale not in (None, camera.scale):
        raise TwinsrError(f"{rig} enlarges {camera.scale} times: leave out --scale, or adapt again")
    if camera and (wide.is_dir() or is_video(wide)):
        with camera:
            _stream(camera, [wide, tele] if tele and not no_fusion else [wide], output, no_fusion)
        print(output)
        return

    for path, suffix in ((output, ".png"), (alignment, ".png"), (save_rig, ".safetensors")):
        if path:
            check_output(path, suffix)
    if alignment and alignment.resolve() == output.resolve():
        raise TwinsrError("--alignment and -o name one file: give each its own")
    refuse_overwriting(filter(None, (wide, tele)), filter(None, (output, alignment)))
    pictures = [read_picture(path) for path in (wide, tele) if path]
    views = [picture.pixels for picture in pictures]
    if camera and not adapting:
        if alignment:
            write_pictures({alignment: Picture(camera.alignment(*views))})
        enlarged = camera(*views[: 1 if no_fusion else 2])
    else:
        shot = Shot.of(*map(frames.decoded, views))
        pictures = pictures[:: -1 if shot.was_swapped else 1]
        overlap = shot.aligned(camera.scale if camera else 2 if scale is None else scale)
        log.info(
            "the tele shows %s wide pixels, %.2f times as large", overlap.sampler.size, shot.placement.magnification
        )
        if alignment:
            write_pictures({alignment: Picture(alignment_picture(overlap))})
        how = replace(how, recipe=camera.record["recipe"]) if camera else how
        camera = DualLensUpscaler.from_overlaps([overlap], how, device, camera)
        if save_rig:
            camera.save(save_rig)
        enlarged = frames.encoded(camera(shot.wide) if no_fusion else camera.fused(shot.wide, overlap))
    camera.close()
    write_pictures({output: replace(pictures[0], pixels=enlarged)})
    print(*filter(None, (output, save_rig, alignment)), sep="\n")


def _stream(camera: DualLensUpscaler, sources: list[Path], output: Path, no_fusion: bool) -> None:
    def enlarge(views: Views) -> Views:
        return [camera(*views[: 1 if no_fusion else 2])]

    if is_video(sources[0]):
        from twinsr.media.video import upscale_videos  # FFmpeg is slow to load

        check_output(output, ".mp4", ".mov", ".mkv")
        upscale_videos(sources, [output], enlarge)
        return
    stills, unpaired = dual_lens_stills(sources, output)
    check_targets(stills)
    upscale_stills(stills, enlarge, unpaired)


def main(arguments: list[str]) -> None:
    keep_freed_memory()
    run_command(dual_lens, arguments)
