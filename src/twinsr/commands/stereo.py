"""twinsr stereo LEFT [RIGHT] -o OUT"""

import signal
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import tyro

from twinsr.commands.options import ModelOptions
from twinsr.commands.stereo_models import BY_SCALE, Models, checked_cameras_file
from twinsr.console import printable, run_command
from twinsr.errors import TwinsrError
from twinsr.files import file_errors, refuse_overwriting
from twinsr.media.jobs import Enlarge, Job, Views
from twinsr.media.packing import Packing, check_packing
from twinsr.media.saving import DEFAULT_SAVING, Saving
from twinsr.media.sink import Sink
from twinsr.media.stereo_tasks import Namer, stereo_plan
from twinsr.media.stills import read_stereo, write_stereo
from twinsr.media.tasks import Task, check_targets, run_plan
from twinsr.runtime.layouts import Layout
from twinsr.runtime.rigs.options import NO_RIG, RigOptions
from twinsr.signals import on_signals, unwind


def stereo(
    left: Path | None = None,
    right: Path | None = None,
    /,
    output: Annotated[Path | None, tyro.conf.arg(aliases=("-o",))] = None,
    scale: Literal[2, 4] | None = None,
    layout: Layout | None = None,
    output_layout: Packing | None = None,
    region: Annotated[tuple[int, int, int, int] | None, tyro.conf.arg(metavar="X Y WIDTH HEIGHT")] = None,
    disparity: int = 0,
    rig: RigOptions = NO_RIG,
    bits: int | None = None,
    camera: tuple[str, ...] = (),
    frames: int | None = None,
    sink: str | None = None,
    saving: Saving = DEFAULT_SAVING,
    options: ModelOptions = BY_SCALE,
) -> None:
    """Upscale stereo pictures, folders, video or a camera.

    Args:
        left: A picture, folder or video: the left view, or both (side by side, top and bottom, JPS, MPO, spatial).
        right: The right view, of the same kind.
        output: A file that gets both views (.mpo, .jps, .jpg, .png, .heic, .mp4, .mkv, ...), or a folder: out/ by
            default. There each result is named as its input; in left/ and right/ where two names clash.
        scale: Chooses the model, unless --model does. The default is 2.
        layout: How one frame holds both views, where neither its tags nor its content tell.
        output_layout: How one output frame holds both views. By default as the input, or else side by side.
        region: Upscale only this part of the left view, and the same part of the right.
        disparity: With --region, take the right view's part this many pixels further left, where near things lie.
        bits: How many bits of 16-bit pictures are in use, such as 10 or 12.
        camera: Instead of files: one or two of OpenCV's sources (an index, a device or a GStreamer pipeline).
        frames: Stop the camera after this many frames, instead of at Ctrl-C or SIGTERM.
        sink: Send the camera's frames to this GStreamer pipeline. They are then recorded only with -o.
    """
    paths = [path for path in (left, right) if path]
    if bool(paths) == bool(camera) or len(camera) > 2 or (frames is not None and (frames < 1 or not camera)):
        raise TwinsrError(
            "give LEFT RIGHT, one stereo file or folder, or --camera with one or two sources and any --frames"
        )
    if sink and not camera:
        raise TwinsrError("--sink takes a camera's frames: add --camera, which also plays a video file")
    if layout and 2 in (len(paths), len(camera)):
        raise TwinsrError("--layout is for one frame that holds both views: leave it out, or use --output-layout")
    saving.check()
    out = output or Path("out")
    with ExitStack() as stack:
        stack.enter_context(file_errors())
        stack.enter_context(on_signals(unwind, signal.SIGTERM))
        frame_options = {"rig": rig.calibration(), "bits": bits, "region": region, "disparity": disparity}
        cameras_file = checked_cameras_file(out, rig.rig, saving) if rig.rig else None
        models = Models(stack, options, scale, frame_options, cameras_file)
        if camera:
            from twinsr.media.cameras import files_among, upscale_cameras  # FFmpeg is slow to load

            pipeline = Sink(sink) if sink else None
            written = _recordings(len(camera), out, saving, output_layout) if output or not sink else []
            refuse_overwriting(files_among(camera), written)
            upscale_cameras(
                list(camera),
                written,
                pipeline,
                models.enlarger(video=True),
                frames=frames,
                layout=layout,
                packing=output_layout or layout,
                saving=saving,
            )
        else:
            written = _upscale_files(paths, out, models, layout, output_layout, saving)
    for path in written:
        print(printable(str(path)))


def _upscale_files(
    paths: list[Path], output: Path, models: Models, layout: Layout | None, packing: Packing | None, saving: Saving
) -> list[Path]:
    plan = stereo_plan(paths, output, saving, each_whole=bool(layout), pack=bool(packing))
    check_targets(plan.tasks, saving.overwrite)
    for task in plan.tasks:
        check_packing(task.targets[0], packing)
    bits = models.frame_options["bits"]
    has_stills = not all(task.video for task in plan.tasks)
    enlarge: Enlarge = models.enlarger(video=False) if has_stills else list

    def still(task: Task) -> Job:
        pictures, found = read_stereo(task.sources, layout, stretch=not bits)
        if models.changes_geometry:
            pictures = [replace(picture, heif_cameras=()) for picture in pictures]
        scale = models.upscaler(video=False).scale

        def store(views: Views) -> None:
            enlarged = [old.enlarged(new, scale, bits) for old, new in zip(pictures, views, strict=True)]
            write_stereo(task.targets, enlarged, found, packing, saving)

        return Job(str(task.sources[0]), [picture.pixels for picture in pictures], store)

    def video(task: Task) -> None:
        from twinsr.media.stereo_video import StereoVideo  # FFmpeg is slow to load
        from twinsr.media.video import upscale_stereo_video

        source = StereoVideo(task.sources, layout, rgb=packing == "anaglyph")
        if models.changes_geometry:
            source.styles = [style._replace(sphere=None) for style in source.styles]
        chosen = packing or (layout and source.layout)
        upscale_stereo_video(source, task.targets, models.enlarger(True, source.colour), chosen, saving)

    alone = not paths[0].is_dir()
    run_plan(plan, still, enlarge, video, alone)
    return plan.tasks[0].targets if alone else [output]


def _recordings(cameras: int, output: Path, saving: Saving, packing: Packing | None) -> list[Path]:
    saving.check_suits({True})
    targets = Namer(output, saving, bool(packing)).targets([Path("camera.mp4")] * cameras, video=True)
    if not saving.overwrite and (taken := [target for target in targets if target.exists()]):
        raise TwinsrError(f"{taken[0]} holds an earlier recording: move it, choose another -o, or add --overwrite")
    check_targets([Task([], targets, True)], saving.overwrite)
    return targets


def main(arguments: list[str]) -> None:
    run_command(stereo, arguments)
