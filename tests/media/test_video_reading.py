from fractions import Fraction

import av
import numpy as np
import pytest
from helpers import shared
from media_files import error, ffmpeg, make_video, textured_pair

from twinsr.errors import TwinsrError
from twinsr.media.names import is_video
from twinsr.media.stereo_video import StereoVideo, stereo_frames
from twinsr.media.video_reading import Track
from twinsr.media.yuv import ColourTags, rgb_of, yuv_of

LEFT, RIGHT = PAIR = textured_pair()
BOTH = np.hstack(PAIR)


def assert_eyes(path, count, levels=4):
    frames = list(stereo_frames(path))
    assert len(frames) == count and frames[-1][0].shape == LEFT.shape
    assert error(frames[-1][0], LEFT) < levels and error(frames[-1][1], RIGHT) < levels


def tagged(mode):
    return lambda video: video.metadata.update(stereo_mode=mode)


@pytest.mark.parametrize(
    ("mode", "frames"),
    [
        ("left_right", [BOTH]),
        ("right_left", [np.hstack([RIGHT, LEFT])]),
        ("top_bottom", [np.vstack(PAIR)]),
        ("bottom_top", [np.vstack([RIGHT, LEFT])]),
        ("row_interleaved_rl", [np.stack([RIGHT, LEFT], 1).reshape(-1, 96, 3)]),
        ("col_interleaved_lr", [np.stack(PAIR, 2).reshape(64, -1, 3)]),
        ("block_rl", [RIGHT, LEFT]),
    ],
)
def test_the_tag_gives_the_layout_and_the_order(mode, frames, tmp_path):
    def prepare(video):
        tagged(mode)(video)
        video.codec_context.pix_fmt = "yuv444p"

    assert_eyes(make_video(tmp_path / "a.mkv", [frame * 0 for frame in frames] + frames * 2, prepare), 3)


@pytest.mark.parametrize("join", [np.hstack, np.vstack])
def test_without_a_tag_the_layout_survives_a_black_opening_and_a_fade(join, tmp_path):
    both = join(PAIR)
    assert_eyes(make_video(tmp_path / "a.mp4", [both * 0] * 70 + [both // 60, both // 4, both]), 73)


def test_a_short_video_that_is_clear_only_at_its_end_is_searched_there(tmp_path):
    title = np.repeat(np.arange(192, dtype=np.uint8), 3).reshape(1, -1, 3).repeat(64, 0)
    assert_eyes(make_video(tmp_path / "a.mp4", [title] * 11 + [BOTH]), 12)


@pytest.mark.parametrize(("name", "titles"), [("a.avi", ["", ""]), ("a.mkv", ["Right eye", "Left eye"])])
def test_a_track_for_each_eye(name, titles, tmp_path):
    with av.open(str(tmp_path / name), "w") as container:
        tracks = [container.add_stream("libx264", 20, {"crf": "8", "bf": "0"}, width=96, height=64) for _ in PAIR]
        for track, title in zip(tracks, titles, strict=True):
            track.metadata["title"] = title
        for track, view in zip(tracks, PAIR[:: -1 if titles[0] else 1], strict=True):
            container.mux([*track.encode(av.VideoFrame.from_ndarray(view, "rgb24")), *track.encode(None)])
    assert_eyes(tmp_path / name, 1)


def test_apple_spatial_video_gives_both_layers():
    video = StereoVideo([shared("data/formats/video/stereo_spatial.mp4")])
    assert [track.side_data.is_right_eye for track in video.tracks] == [False, True]
    steps = list(video.steps())
    assert len(steps) == 10 and steps[0][0].pixels.shape == (120, 160, 3)
    assert all(left.time == right.time and (left.pixels != right.pixels).any() for left, right in steps)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_frames_come_as_a_player_shows_them(degrees, mirrored, tmp_path):
    def prepare(video):
        video.set_display_rotation(degrees, hflip=mirrored)
        video.codec_context.sample_aspect_ratio = Fraction(4, 3)

    stored = np.rot90(BOTH[:, ::-1] if mirrored else BOTH, -degrees // 90)
    assert_eyes(make_video(tmp_path / "a.mp4", [stored], prepare), 1)
    assert Track(tmp_path / "a.mp4").style.pixel_shape == (Fraction(3, 4) if degrees % 180 else Fraction(4, 3))


@pytest.mark.parametrize("first_field", [0, 1])
def test_each_field_of_interlaced_video_becomes_a_frame(first_field, tmp_path):
    frames = np.full((4, 64, 160, 3), 40, np.uint8)
    for moment in range(8):
        frames[moment // 2, (moment + first_field) % 2 :: 2, 20 + 12 * moment :][:, :24] = 220
    flagged = ("-vf", f"setfield={'bff' if first_field else 'tff'}", "-flags", "+ildct", "-crf", 8)
    source = ffmpeg("-i", make_video(tmp_path / "a.mp4", frames), *flagged, tmp_path / "b.mp4")
    read = list(Track(source).frames(rgb=True))
    assert [frame.time - read[0].time for frame in read] == [Fraction(moment, 50) for moment in range(8)]
    for moment, frame in list(enumerate(read))[1:-1]:
        bright = frame.pixels[8:-8, :, 1] > 130
        assert (bright == (np.abs(np.arange(160) - 31.5 - 12 * moment) < 12)).all()


@pytest.mark.parametrize("name", ["a.mkv", "a.avi", "a.mp4", "a.flv", "a.ts", "a.wmv", "a.y4m"])
def test_a_cut_file_is_named_as_cut_and_a_whole_one_is_not(name, tmp_path):
    source = make_video(tmp_path / "source.mov", [BOTH] * 20, options={"g": "1"}, sound="aac")
    codecs = {"a.avi": "-c:v copy -c:a pcm_s16le", "a.wmv": "-g 1 -q:v 1", "a.y4m": ""}.get(name, "-c:v copy")
    path = ffmpeg("-i", source, "-af", "apad=whole_dur=2", *codecs.split(), "-movflags", "faststart", tmp_path / name)
    assert not [item for item in Track(path).frames() if isinstance(item, TwinsrError)]
    with av.open(str(path)) as container:
        middle = [packet.pos for packet in container.demux(video=0) if packet.size][10]
    path.write_bytes(path.read_bytes()[: middle + 9 * (name in ("a.ts", "a.y4m"))])  # these state no length
    *frames, last = Track(path).frames()
    assert "cut short" in str(last) and 9 <= len(frames) <= 11


def test_content_tells_a_video_from_a_picture(tmp_path):
    assert is_video(make_video(tmp_path / "a.mp4", [BOTH]).rename(tmp_path / "a.jpg"))
    assert not is_video(ffmpeg("-f", "mp4", "-i", tmp_path / "a.jpg", "-f", "mjpeg", tmp_path / "c.mp4"))


@pytest.mark.parametrize(
    ("tags", "red"),
    [(ColourTags(6, 1), (81, 90, 240)), (ColourTags(1, 1), (63, 102, 240)), (ColourTags(6, 2), (76, 85, 255))],
)
def test_yuv_has_the_standards_values_and_turns_back(tags, red):
    assert tuple(yuv_of(np.uint8([[[255, 0, 0]]]), tags)[0, 0]) == red
    for pixels in (LEFT * np.uint16(257), LEFT[..., 0] * np.uint16(257)):
        np.testing.assert_allclose(rgb_of(yuv_of(pixels, tags), tags), pixels, atol=3)
