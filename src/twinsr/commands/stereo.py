"""twinsr stereo LEFT [RIGHT] -o OUT"""

from pathlib import Path

from twinsr.commands.options import DEFAULTS, ModelOptions
from twinsr.console import Output, run_command
from twinsr.description import size_of
from twinsr.errors import TwinsrError
from twinsr.files import refuse_overwriting
from twinsr.media.jobs import Views
from twinsr.media.names import is_video, video_name
from twinsr.media.stereo_stills import stereo_stills
from twinsr.media.stills import check_targets, store, upscale_stills
from twinsr.runtime.layouts import Layout, find_layout, joined_views, split_views
from twinsr.runtime.rigs.stereo_rig import StereoRig
from twinsr.runtime.stereo import StereoUpscaler


def stereo(
    left: Path | None = None,
    right: Path | None = None,
    /,
    output: Output = Path("out"),
    layout: Layout | None = None,
    rig: tuple[Path, ...] = (),
    bits: int | None = None,
    camera: tuple[str, ...] = (),
    frames: int | None = None,
    options: ModelOptions = DEFAULTS,
) -> None:
    """Upscale stereo pictures, folders, video or a camera.

    Args:
        left: A picture, folder or video: the left view, or both (side by side, top and bottom, JPS, MPO, HEIC).
        right: The right view, of the same kind.
        output: A folder. Each result is named as its input; in left/ and right/ where two names clash.
        layout: How one frame holds both views, where that cannot be told from the first frame.
        rig: Calibration files. The views are rectified, and OUT/cameras.json gives the results' camera matrices.
        bits: How many bits of 16-bit pictures are in use, such as 10 or 12.
        camera: Instead of files: one or two of OpenCV's sources (an index, a device or a GStreamer pipeline).
        frames: Stop the camera after this many frames, instead of at Ctrl-C.
    """
    paths = [path for path in (left, right) if path]
    if bool(paths) == bool(camera) or len(camera) > 2 or (frames is not None and (frames < 1 or not camera)):
        raise TwinsrError(
            "give LEFT RIGHT, one stereo file or folder, or --camera with one or two sources and any --frames"
        )
    if layout and 2 in (len(paths), len(camera)):
        raise TwinsrError("--layout is for one frame that holds both views: leave it out")
    cameras_file = output / "cameras.json"
    refuse_overwriting([file for path in rig for file in (path, path / cameras_file.name)], [cameras_file])

    if camera or any(map(is_video, paths)):
        from twinsr.media.video import upscale_cameras, upscale_videos  # FFmpeg is slow to load

        names = list(map(video_name, paths)) or ["camera.mp4"] * len(camera)
        clash = len(names) == 2 and names[0].casefold() == names[1].casefold()
        targets = [output / (side * clash) / name for side, name in zip(("left", "right"), names, strict=False)]
        with options.open_stereo(rig=rig, bits=bits) as upscale:
            enlarge = _Enlarger(upscale, layout, [*paths, *camera][0], cameras_file if rig else None)
            if camera:
                upscale_cameras(list(camera), targets, enlarge, frames)
            else:
                upscale_videos(paths, targets, enlarge)
        print(*targets, sep="\n")
        return

    stills, unpaired = stereo_stills(paths[0], right, output, layout)
    check_targets(stills)
    pictures = None if paths[0].is_dir() else stills[0].read()
    with options.open_stereo(rig=rig, bits=bits) as upscale:
        enlarge = _Enlarger(upscale, layout, paths[0], cameras_file if rig else None)
        if pictures:
            store(stills[0], pictures, enlarge([picture.pixels for picture in pictures]))
        else:
            upscale_stills(stills, enlarge, unpaired)
    print(*(stills[0].targets if pictures else [output]), sep="\n")


class _Enlarger:
    """Two views to two, or one frame of both to one. With a rig, it writes the results' camera matrices once."""

    def __init__(self, upscale: StereoUpscaler, layout: Layout | None, name: object, cameras_file: Path | None) -> None:
        self._upscale, self._layout, self._name, self._cameras_file = upscale, layout, name, cameras_file
        self._written: StereoRig | None = None

    def __call__(self, views: Views) -> Views:
        if len(views) == 1:
            layout = self._layout = self._layout or find_layout(views[0], self._name)
            return [joined_views(self(split_views(views[0], layout)), layout)]
        enlarged = list(self._upscale(*views))
        if self._cameras_file and not self._written:
            self._written = self._upscale.output_rig(size_of(views[0]), mono=views[0].ndim == 2)
            self._written.save(self._cameras_file)
        return enlarged


def main(arguments: list[str]) -> None:
    run_command(stereo, arguments)
