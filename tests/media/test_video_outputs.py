import re
from fractions import Fraction
from unittest.mock import Mock

import av
import numpy as np
import pytest
from helpers import refusal, shared, twinsr
from media_files import error, exiftool, ffmpeg, ffprobe, frames_of, make_video, textured_pair

from twinsr.media.saving import Saving
from twinsr.media.spheres import Sphere
from twinsr.media.stereo_video import stereo_frames
from twinsr.media.video_frames import Frame, Style
from twinsr.media.video_reading import Track
from twinsr.media.video_writing import is_marked_video, video_writer
from twinsr.media.yuv import BT709, ColourTags
from twinsr.runtime import StereoUpscaler

LEFT, RIGHT = PAIR = textured_pair()
BOTH = np.hstack(PAIR)


def side_data(path):
    return {item.pop("side_data_type"): item for item in ffprobe(path)["streams"][0].get("side_data_list", [])}


def rewritten(source, target, layout="side-by-side", **saving):
    """Through our reader and writer, with no upscaler."""
    track = Track(source)
    with video_writer(target, track.style, Saving(**saving), layout) as writer:
        for frame in track.frames():
            writer.write(frame)
    return target


@pytest.mark.parametrize(
    ("name", "wanted", "inverted"), [("a.mkv", np.hstack([RIGHT, LEFT]), 1), ("a.mp4", BOTH, 0)], ids=["mkv", "mp4"]
)
def test_right_first_video_comes_out_rightly_tagged(name, wanted, inverted, tmp_path):
    frames = [BOTH * 0, np.hstack([RIGHT, LEFT])]
    source = make_video(tmp_path / "in.mkv", frames, lambda video: video.metadata.update(stereo_mode="right_left"))
    twinsr("stereo", source, "-o", tmp_path / name)
    assert side_data(tmp_path / name)["Stereo 3D"] == {"type": "side by side", "inverted": inverted}
    assert error(frames_of(tmp_path / name)[1][1], wanted) < 4


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
def test_vr180_keeps_its_projection(suffix, tmp_path):
    source = shared("data/formats/video/vr180_injected.mp4")
    style, target = Track(source).style, tmp_path / f"a.{suffix}"
    with video_writer(target, style, Saving(codec="hevc"), "side-by-side") as writer:
        writer.write(Frame(np.zeros((64, 128, 3), np.uint8), Fraction(0)))
    tags = side_data(target)
    assert tags["Stereo 3D"]["type"] == "side by side"
    assert tags["Spherical Mapping"]["projection"] == side_data(source)["Spherical Mapping"]["projection"]
    assert Track(target).style.sphere == style.sphere and len(frames_of(target)) == 1
    assert "title" not in ffprobe(target)["streams"][0]["tags"]
    if suffix == "mp4":
        before, after = ({k: v for k, v in tags.items() if "Projection" in k} for tags in exiftool(source, target))
        assert before and before == after


def test_spatial_video_becomes_tagged_side_by_side_hevc(tmp_path):
    source = shared("data/formats/video/stereo_spatial.mp4")
    twinsr("stereo", source, "-o", tmp_path)
    video = ffprobe(tmp_path / source.name)["streams"][0]
    assert (video["codec_tag_string"], video["width"], video["height"], video["nb_frames"]) == ("hvc1", 640, 240, "10")
    assert video["tags"]["creation_time"] == ffprobe(source)["streams"][0]["tags"]["creation_time"]
    for before, after in zip(next(stereo_frames(source)), next(stereo_frames(tmp_path / source.name)), strict=True):
        assert error(after, before) < 3


def test_two_videos_become_one_anaglyph(tmp_path):
    eyes = [make_video(tmp_path / f"{side}.mp4", [view] * 2) for side, view in zip("lr", PAIR, strict=True)]
    twinsr("stereo", *eyes, "-o", tmp_path / "a.mp4", "--output-layout", "anaglyph")
    assert error(frames_of(tmp_path / "a.mp4")[0][1], np.dstack([LEFT[..., :1], RIGHT[..., 1:]])) < 5
    assert not side_data(tmp_path / "a.mp4")


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    folder = tmp_path_factory.mktemp("film")
    plain = make_video(folder / "plain.mkv", [BOTH] * 5, sound="aac")
    (folder / "words.srt").write_text("1\n00:00:00,040 --> 00:00:00,160\nÇa va\nbien\n\n", "utf-8")
    chapter = "[CHAPTER]\nTIMEBASE=1/1000\nSTART=0\nEND=200\ntitle=One\n"
    (folder / "tags.txt").write_text(f";FFMETADATA1\ntitle=Holiday\ncreation_time=2020-08-10T11:16:55Z\n{chapter}")
    inputs = ("-i", plain, "-i", folder / "words.srt", "-i", folder / "tags.txt", "-map", 0, "-map", 1)
    tags = ("-map_metadata", 2, "-metadata:s:a", "language=fra", "-metadata:s:s", "language=deu")
    return ffmpeg(*inputs, *tags, "-metadata", "creation_time=2020-08-10T11:16:55Z", "-c", "copy", folder / "a.mkv")


@pytest.mark.parametrize("route", [["b.mkv"], ["b.mp4", "c.mp4"], ["b.mp4", "c.mkv"], ["b.mov"]], ids="-".join)
def test_subtitles_chapters_languages_title_and_date_are_kept(route, film, tmp_path, caplog):
    for name in route:
        film = rewritten(film, tmp_path / name)
    probed = ffprobe(film)
    languages = {stream["codec_type"]: stream["tags"].get("language") for stream in probed["streams"]}
    assert (languages["audio"], languages["subtitle"]) == ("fra", "ger" if film.suffix == ".mov" else "deu")
    assert probed["format"]["tags"]["title"] == "Holiday"
    assert probed["format"]["tags"]["creation_time"].startswith("2020-08-10T11:16:55")
    assert [chapter["tags"]["title"] for chapter in probed["chapters"]] == ["One"]
    words = ffmpeg("-i", film, tmp_path / "words.srt").read_text("utf-8")
    assert "Ça va\nbien" in words and words.count("-->") == 1 and not caplog.text


@pytest.mark.parametrize(
    ("name", "codec", "sound", "target"),
    [
        ("a.avi", "mjpeg", "adpcm_ima_wav", "b.mkv"),
        ("a.m2ts", "libx264", "pcm_bluray", "b.mkv"),
        ("a.mkv", "libx264", "pcm_s16le", "b.mp4"),
    ],
)
def test_sound_that_cannot_be_copied_is_encoded_anew(name, codec, sound, target, tmp_path):
    source = make_video(tmp_path / name, [BOTH] * 3, codec=codec, sound=sound)
    with av.open(str(rewritten(source, tmp_path / target))) as container:
        samples = np.hstack([frame.to_ndarray() for frame in container.decode(audio=0)])
    assert samples.shape[1] >= 9600 and samples[:, 2000:9000].std() == pytest.approx(9000 / 32768 / 2**0.5, rel=0.1)


def test_a_track_that_nothing_decodes_is_named_and_left_out(tmp_path, caplog):
    source = make_video(tmp_path / "a.mkv", [BOTH] * 3, sound="aac")
    source.write_bytes(source.read_bytes().replace(b"A_AAC", b"A_XYZ"))
    assert len(frames_of(rewritten(source, tmp_path / "b.mkv"))) == 3
    assert "left out audio track 1" in caplog.text


def test_sound_with_a_damaged_header_does_not_cost_the_video(tmp_path):
    source = make_video(tmp_path / "a.mp4", [BOTH] * 3, sound="aac")
    source.write_bytes(source.read_bytes().replace(b"esds", b"free"))
    assert len(frames_of(rewritten(source, tmp_path / "b.mkv"))) == 3


@pytest.mark.parametrize("codec", ["h264", "hevc", "av1"])
def test_codec_and_quality(codec, tmp_path, capfd):
    source = make_video(tmp_path / "a.mp4", [BOTH] * 2)
    low, high = (rewritten(source, tmp_path / f"{q}.mp4", codec=codec, quality=q) for q in (10, 90))
    assert ffprobe(high)["streams"][0]["codec_name"] == codec
    assert error(frames_of(high)[0][1], BOTH) < min(4, error(frames_of(low)[0][1], BOTH) - 1)
    assert not capfd.readouterr().err


def test_hdr10_keeps_its_tags(tmp_path):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    settings = f"log-level=none:colorprim=9:transfer=16:colormatrix=9:master-display={display}:max-cll=1000,400"
    source = make_video(tmp_path / "a.mp4", [BOTH], options={"x265-params": settings}, codec="libx265")
    style = Track(rewritten(source, tmp_path / "b.mp4")).style
    assert (style.codec, style.colours) == ("hevc", (9, 1, 9, 16))
    assert (style.mastering_display, style.light_level) == (display, "1000,400")


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_the_pixels_shape_is_kept(suffix, tmp_path):
    def squeezed(video):
        video.codec_context.sample_aspect_ratio = Fraction(4, 3)

    target = rewritten(make_video(tmp_path / "a.mp4", [BOTH], squeezed), tmp_path / f"b.{suffix}")
    assert ffprobe(target)["streams"][0]["sample_aspect_ratio"] == "4:3"
    assert Track(rewritten(target, tmp_path / "c.mkv", "top-bottom")).style.pixel_shape == Fraction(4, 3)


@pytest.mark.parametrize("suffix", ["mp4", "mov", "mkv"])
def test_our_videos_are_marked_and_what_others_make_of_them_is_not(suffix, tmp_path):
    source = make_video(tmp_path / f"a.{suffix}", [BOTH])
    ours = rewritten(source, tmp_path / f"b.{suffix}")
    edited = ffmpeg("-i", ours, "-c", "libx264" if suffix == "mov" else "copy", tmp_path / f"c.{suffix}")
    assert list(map(is_marked_video, (source, ours, edited))) == [False, True, False]


def test_a_cut_video_is_written_as_far_as_it_goes_and_never_over_anothers(tmp_path, capsys):
    source = make_video(tmp_path / "a.mkv", [BOTH] * 12, options={"g": "1"})
    (tmp_path / "b.mkv").write_bytes(source.read_bytes())
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2])
    assert "--overwrite" in refusal(capsys, "stereo", source, "-o", tmp_path / "b.mkv")
    with pytest.raises(SystemExit, match="1"):
        twinsr("stereo", source, "-o", tmp_path / "b.mkv", "--overwrite")
    assert "cut short" in capsys.readouterr().err and 4 <= len(frames_of(tmp_path / "b.mkv")) <= 6


def test_colours_outside_rgb_are_not_clipped(tmp_path):
    green = np.full((32, 64, 3), (173, 42, 26), np.uint8)
    style = Style(Fraction(25), Fraction(1, 25), rgb=False, sampling="444", colours=ColourTags(BT709))
    with video_writer(tmp_path / "a.mp4", style, Saving(quality=100), "side-by-side") as writer:
        writer.write(Frame(green, Fraction(0)))
    twinsr("stereo", tmp_path / "a.mp4", "-o", tmp_path / "b.mp4")
    np.testing.assert_allclose(frames_of(tmp_path / "b.mp4", "yuv444p")[0][1][:, 16, 16], green[0, 0], atol=1)
    assert ffprobe(tmp_path / "b.mp4")["streams"][0]["color_space"] == "bt709"


def test_each_video_has_a_sequence_of_its_own(tmp_path, monkeypatch):
    sequences, make = [], StereoUpscaler.sequence

    def watched(upscale):
        sequences.append(Mock(wraps=make(upscale)))
        return sequences[-1]

    monkeypatch.setattr(StereoUpscaler, "sequence", watched)
    make_video(tmp_path / "a.mp4", [BOTH] * 2), make_video(tmp_path / "b.mp4", [BOTH] * 3)
    twinsr("stereo", tmp_path, "-o", tmp_path / "out")
    twinsr("stereo", "--camera", tmp_path / "a.mp4", "-o", tmp_path / "out")
    assert [sequence.call_count for sequence in sequences] == [2, 3, 2]


def test_a_vr180_cameras_mesh_is_kept_through_every_container(tmp_path):
    mesh = Sphere("mshp", (65536, 0, -32768), bytes(8) + b"raw " + np.random.default_rng(0).bytes(70_000))
    path = tmp_path / "a.mp4"
    with video_writer(path, Style(Fraction(25), Fraction(1, 25), sphere=mesh), Saving(), "side-by-side") as writer:
        writer.write(Frame(BOTH, Fraction(0)))
    for name in ("b.mkv", "c.mov", "d.mp4"):
        path = rewritten(path, tmp_path / name)
        assert Track(path).style.sphere == mesh and is_marked_video(path)
        assert side_data(path)["Stereo 3D"]["type"] == "side by side" and error(frames_of(path)[0][1], BOTH) < 4
    tags = {key.rpartition(":")[2]: value for key, value in exiftool(path)[0].items()}
    assert (tags["PoseYawDegrees"], tags["PoseRollDegrees"]) == (1, -0.5)


def test_joined_transport_streams_start_at_zero_and_keep_their_sound_in_step(tmp_path):
    plain = make_video(tmp_path / "a.mp4", [BOTH] * 5, sound="aac")
    parts = [ffmpeg("-i", plain, "-c", "copy", "-output_ts_offset", at, tmp_path / f"{at}.ts") for at in (900, 0, 500)]
    (tmp_path / "a.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    target = rewritten(tmp_path / "a.ts", tmp_path / "b.mkv")
    with av.open(str(target)) as container:
        sounds = [frame.time for frame in container.decode(audio=0)]
    times = [time for time, _ in frames_of(target)]
    assert len(times) == 15 and times[0] < 0.05 and times[-1] == pytest.approx(0.6, abs=0.08)
    assert len(sounds) >= 28 and sounds[-1] == pytest.approx(times[-1], abs=0.06)


def test_subtitles_that_overlap_are_shown_together_in_mp4(tmp_path):
    (tmp_path / "a.srt").write_text("1\n00:00:00,040 --> 00:00:00,160\nOne\n\n2\n00:00:00,080 --> 00:00:00,120\nTwo\n")
    plain = make_video(tmp_path / "plain.mkv", [BOTH] * 5)
    source = ffmpeg("-i", plain, "-i", tmp_path / "a.srt", "-c:v", "copy", "-c:s", "ass", tmp_path / "a.mkv")
    cues = ffmpeg("-i", rewritten(source, tmp_path / "b.mp4"), tmp_path / "b.srt").read_text()
    assert re.findall(r",(\d+) --> [\d:]+,(\d+)\n([A-Za-z\n]+)\n\n", cues) == [
        ("040", "080", "One"),
        ("080", "120", "One\nTwo"),
        ("120", "160", "One"),
    ]
