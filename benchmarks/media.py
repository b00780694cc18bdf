"""What reading and writing add to the network's own time, and how well layouts are found.

python benchmarks/media.py [--only folder video mpo] [--pairs STEREO_FOLDER ...] [--photos FOLDER]
"""

import tempfile
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np
from common import heading, python, report, run_script

from twinsr.datasets import find_scenes, read_pair
from twinsr.images import Picture, read_rgb, write_pictures, write_views
from twinsr.media.saving import Saving
from twinsr.media.video_frames import Frame, Style
from twinsr.media.video_writing import video_writer
from twinsr.pairing import pictures_in
from twinsr.runtime.layouts import seen_layout
from twinsr.runtime.sample import motorcycle

Case = Literal["folder", "video", "mpo"]
WIDTH, HEIGHT = 320, 180
PAIR = motorcycle()

# Both times come from one run, since the network's varies between runs by more than all the rest.
# On one core, ONNX Runtime works in the thread that calls it.
_TIMED = """
import os, time
os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
import twinsr.cli, twinsr.host
from twinsr.runtime.upscaler import Upscaler
run, calls = Upscaler._run, []
def timed(*arguments):
    start = time.thread_time()
    results = run(*arguments)
    calls.append(time.thread_time() - start)
    return results
Upscaler._run = timed
twinsr.cli.main()
print(sum(calls), time.process_time() - sum(calls), twinsr.host.peak_megabytes())
"""


class Timing(NamedTuple):
    network: float
    rest: float
    peak_mb: float


def panned(number: int) -> list[np.ndarray]:
    """A window that moves over a real pair, so that an encoder has new pixels in each frame."""
    top, left = abs(number % 200 - 100), number
    return [np.ascontiguousarray(view[top : top + HEIGHT, left : left + WIDTH]) for view in PAIR]


def timed(*arguments: object) -> Timing:
    return Timing(*map(float, python("-c", _TIMED, "stereo", *arguments).split()[-3:]))


def compare(what: str, start_up: float, *arguments: object) -> None:
    network, rest, peak_mb = timed(*arguments)
    rest -= start_up
    report(what, f"{rest:.1f} core-s beside the network's {network:.1f}: {rest / network:+.0%}; {peak_mb:.0f} MB")


def folder_case(folder: Path, start_up: float) -> None:
    for number in range(200):
        views = zip("LR", panned(number), strict=True)
        write_pictures({folder / f"in/{number}_{side}.png": Picture(view) for side, view in views})
    compare(f"200 PNG pairs of {WIDTH}x{HEIGHT}, to PNG", start_up, folder / "in", "-o", folder / "out")


def video_case(folder: Path, start_up: float) -> None:
    with video_writer(folder / "a.mp4", Style(Fraction(30), Fraction(1, 30)), Saving(), "side-by-side") as writer:
        for number in range(300):
            writer.write(Frame(np.hstack(panned(number)), Fraction(number, 30)))
    for codec in ("h264", "hevc"):
        arguments = (folder / "a.mp4", "-o", folder / "b.mp4", "--codec", codec)
        compare(f"300 side-by-side frames of {WIDTH}x{HEIGHT}, to {codec}", start_up, *arguments)


def mpo_case(folder: Path, start_up: float) -> None:
    pair = [np.ascontiguousarray(np.tile(view, (6, 6, 1))[:3000, :4000]) for view in PAIR]
    write_views(folder / "a.mpo", list(map(Picture, pair)))
    compare("An MPO of two 4000x3000 views, to MPO", start_up, folder / "a.mpo", "-o", folder / "b.mpo")


def layouts(pairs: tuple[Path, ...], photos: Path | None) -> None:
    for folder in pairs:
        scenes = find_scenes(folder, 2)
        found = np.zeros(3, int)
        for scene in scenes:
            views = read_pair(scene.high)
            halved = [cv2.resize(view, None, fx=0.5, fy=1, interpolation=cv2.INTER_AREA) for view in views]
            seen = [seen_layout(frame) for frame in (np.hstack([*views]), np.hstack(halved), np.vstack([*views]))]
            found += np.array(seen, object) == ["side-by-side", "side-by-side", "top-bottom"]
        report(f"{folder.name}: found side by side, at half width, top and bottom", f"{found} of {len(scenes)}")
    if photos:
        mistaken = [bool(seen_layout(read_rgb(path))) for path in pictures_in(photos)]
        report("Single photographs taken for a pair", f"{sum(mistaken)} of {len(mistaken)}")


def main(
    only: tuple[Case, ...] = ("folder", "video", "mpo"), pairs: tuple[Path, ...] = (), photos: Path | None = None
) -> None:
    """Time `twinsr stereo`, less its start-up, against the upscaler's own calls; and count the layouts that are found.

    Args:
        only: The cases to time.
        pairs: Data sets whose pairs are joined into one frame, to find its layout.
        photos: A folder of single photographs, none of which should be taken for a pair.
    """
    heading("Reading and writing")
    cases: dict[Case, Callable[[Path, float], None]] = {"folder": folder_case, "video": video_case, "mpo": mpo_case}
    with tempfile.TemporaryDirectory() as name:
        tiny = [Path(name, f"{side}.png") for side in "LR"]
        write_pictures({path: Picture(view[:16, :16]) for path, view in zip(tiny, PAIR, strict=True)})
        start_up = timed(*tiny, "-o", Path(name, "out")).rest
        report("Start-up: a 16x16 pair", f"{start_up:.1f} core-s")
        for case in only:
            cases[case](Path(name, case), start_up)
    layouts(pairs, photos)


if __name__ == "__main__":
    run_script(main)
