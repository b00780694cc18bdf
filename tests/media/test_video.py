import av
import numpy as np
import pytest
from helpers import real_pair, refusal, twinsr, write_video
from media_files import frames_of

from twinsr.metrics import psnr
from twinsr.runtime import StereoUpscaler

PAIR = real_pair(192, 128)
MODEL = ("--model", "edge-x2")


def audio_of(path):
    with av.open(str(path)) as container:
        return [
            (float(packet.pts * packet.time_base), bytes(packet)) for packet in container.demux(audio=0) if packet.size
        ]


def test_side_by_side_video_keeps_its_uneven_timing_its_audio_and_its_colours(tmp_path):
    source = write_video(tmp_path / "a.mp4", [np.hstack(PAIR)] * 5, times=[0, 40, 100, 120, 400], audio=True)
    twinsr("stereo", source, "-o", tmp_path / "out", *MODEL)
    before, after = frames_of(source), frames_of(tmp_path / "out/a.mp4")
    assert [time for time, _ in after] == [time for time, _ in before] == [0, 0.04, 0.1, 0.12, 0.4]
    assert audio_of(tmp_path / "out/a.mp4") == audio_of(source)
    expected = np.hstack(StereoUpscaler("edge-x2").packed(before[0][1]))
    assert psnr(after[0][1], expected) > 32
    assert np.abs(after[0][1].mean((0, 1)) - before[0][1].mean((0, 1))).max() < 1


@pytest.mark.parametrize(
    ("codec", "given", "kept"),
    [
        ("ffv1", "gray", "gray"),
        ("ffv1", "yuv420p10le", "yuv420p10le"),
        ("ffv1", "bgr0", "yuv420p"),
        ("mjpeg", "yuvj422p", "yuvj422p"),
    ],
)
def test_depth_channels_and_levels_are_kept(codec, given, kept, tmp_path):
    source = write_video(tmp_path / "a.mkv", [np.vstack(PAIR)] * 2, codec=codec, pixel_format=given)
    twinsr("stereo", source, "-o", tmp_path / "out", *MODEL)
    with av.open(str(tmp_path / "out/a.mkv")) as container:
        assert container.streams.video[0].codec_context.format.name in (kept, kept.replace("gray", "yuvj420p"))
    (_, before), (_, after) = frames_of(source)[0], frames_of(tmp_path / "out/a.mkv")[0]
    assert after.shape == (512, 384, 3)
    assert np.abs(after.mean((0, 1)) - before.mean((0, 1))).max() < 2 and after.std() == pytest.approx(
        before.std(), rel=0.05
    )


def test_a_frame_that_one_video_lacks_is_named_and_shifts_nothing(tmp_path, capsys):
    (tmp_path / "l").mkdir(), (tmp_path / "r").mkdir()
    gains = [1.0, 0.8, 0.6, 0.4]
    left = write_video(tmp_path / "l/a.mp4", [(PAIR[0] * gain).astype(np.uint8) for gain in gains])
    right = write_video(tmp_path / "r/a.mp4", [(PAIR[1] * gains[n]).astype(np.uint8) for n in (0, 2, 3)], [0, 80, 120])
    assert "1 of 4 were skipped" in refusal(capsys, "stereo", left, right, "-o", tmp_path / "out", *MODEL)
    lefts, rights = (frames_of(tmp_path / f"out/{side}/a.mp4") for side in ("left", "right"))
    assert [time for time, _ in lefts] == [time for time, _ in rights] == [0, 0.08, 0.12]
    assert all(abs(a.mean() - b.mean()) < 5 for (_, a), (_, b) in zip(lefts, rights, strict=True))


def test_videos_that_cannot_work_leave_nothing(tmp_path, capsys):
    (tmp_path / "text.mp4").write_text("no video")
    single = write_video(tmp_path / "single.mp4", [PAIR[0]] * 2)
    assert "not a video" in refusal(capsys, "stereo", tmp_path / "text.mp4", "-o", tmp_path / "out")
    assert "second view is needed" in refusal(capsys, "stereo", single, "-o", tmp_path / "out")
    assert "would be overwritten" in refusal(capsys, "stereo", single, "-o", tmp_path)
    assert not list(tmp_path.glob("out/*"))


def test_an_opencv_source_is_recorded_and_never_over_an_earlier_recording(tmp_path, capsys):
    source = write_video(tmp_path / "a.mp4", [np.hstack(PAIR)] * 5)
    command = ("stereo", "--camera", source, "--frames", 3, "-o", tmp_path / "out", *MODEL)
    twinsr(*command)
    recorded = frames_of(tmp_path / "out/camera.mp4")
    assert [frame.shape for _, frame in recorded] == [(256, 768, 3)] * 3
    assert np.abs(recorded[0][1].mean((0, 1)) - np.hstack(PAIR).mean((0, 1))).max() < 3
    assert "earlier recording" in refusal(capsys, *command)
    assert "is an input" in refusal(capsys, "stereo", "--camera", source, "-o", source, "--overwrite")


def test_the_end_of_the_longer_video_is_named_once(tmp_path, capsys):
    eyes = [write_video(tmp_path / f"{count}.mp4", [PAIR[0][:32, :32]] * count) for count in (9, 2)]
    with pytest.raises(SystemExit, match="1"):
        twinsr("stereo", *eyes, "-o", tmp_path / "a.mp4")
    said = capsys.readouterr().err
    assert said.count("9.mp4") == 1 and "from 0.08 s" in said and len(frames_of(tmp_path / "a.mp4")) == 2
