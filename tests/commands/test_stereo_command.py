import sys

import numpy as np
import pytest
from helpers import real_pair, refusal, save, twinsr, write_video

from twinsr.cli import COMMANDS
from twinsr.images import read_rgb
from twinsr.runtime import StereoUpscaler
from twinsr.runtime.catalogue import shipped_names

PAIR = real_pair(40, 24)


@pytest.fixture
def views(tmp_path):
    return [save(tmp_path / f"frame_{side}.png", view) for side, view in zip("LR", PAIR, strict=True)]


def test_outputs_are_named_after_their_inputs(views, tiny_onnx, tmp_path):
    twinsr("stereo", *views, "-o", tmp_path / "out", "--model", tiny_onnx)
    written = [read_rgb(tmp_path / "out" / view.name) for view in views]
    np.testing.assert_array_equal(written, StereoUpscaler(tiny_onnx)(*PAIR))


def test_clashing_names_get_folders(tiny_onnx, tmp_path):
    views = [save(tmp_path / side / "a.png", view) for side, view in zip(("left", "right"), PAIR, strict=True)]
    twinsr("stereo", *views, "-o", tmp_path / "out", "--model", tiny_onnx)
    assert sorted(path.parent.name for path in (tmp_path / "out").rglob("a.png")) == ["left", "right"]


def test_an_output_never_replaces_an_input(views, tmp_path, capsys):
    assert "would be overwritten" in refusal(capsys, "stereo", *views, "-o", tmp_path)


def test_bad_pictures_get_one_line_and_no_output(views, tmp_path, capsys):
    (tmp_path / "text.png").write_text("no picture")
    cases = {
        "gone\n.png": "does not exist",
        "text.png": "not a picture",
        save(tmp_path / "s.png", PAIR[0][1:]): "40x23",
    }
    for right, message in cases.items():
        assert message in refusal(capsys, "stereo", views[0], tmp_path / right, "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("suffix", [".onnx", ".safetensors", ".pth", ".engine", ".txt"])
def test_bad_models_get_one_line_and_no_output(views, tiny_onnx, tmp_path, suffix, capsys):
    model, whole = (
        tmp_path / f"m{suffix}",
        tiny_onnx.with_suffix(".safetensors" if suffix == ".safetensors" else ".onnx"),
    )
    command = ("stereo", *views, "-o", tmp_path / "out", "--model", model)
    assert "no model" in refusal(capsys, *command)
    for contents in (b"", b"some text", whole.read_bytes()[:5000]):
        model.write_bytes(contents)
        assert model.name in refusal(capsys, *command)
    assert not (tmp_path / "out").exists()


def test_the_demo_beats_bicubic_and_writes_its_pictures(tmp_path, capsys):
    twinsr("demo", "-o", tmp_path)
    bicubic, model = (float(line.split()[-2]) for line in capsys.readouterr().out.splitlines()[:2])
    assert model > bicubic + 1.5
    assert read_rgb(tmp_path / "demo_left.png").shape == read_rgb(tmp_path / "demo_right.png").shape == (500, 740, 3)
    assert read_rgb(tmp_path / "comparison.png").std() > 20


def test_models_lists_what_ships(capsys):
    twinsr("models")
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()[1:]] == shipped_names()


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command, capsys):
    with pytest.raises(SystemExit) as stopped:
        sys.exit(twinsr(command, "--help") or 0)
    assert stopped.value.code == 0 and "usage" in capsys.readouterr().out


@pytest.mark.parametrize(("arguments", "model"), [([], "camera-x2"), (["--scale", 4], "camera-x4")])
def test_the_scale_chooses_the_model(arguments, model, views, tmp_path, capsys):
    if model not in shipped_names():
        assert f"no model '{model}'" in refusal(capsys, "stereo", *views, "-o", tmp_path / "out", *arguments)
        pytest.skip(f"{model} is not shipped")
    twinsr("stereo", *views, "-o", tmp_path / "out", *arguments)
    np.testing.assert_array_equal(read_rgb(tmp_path / "out" / views[0].name), StereoUpscaler(model)(*PAIR)[0])


def test_video_and_cameras_have_a_default_model_of_their_own(views, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("twinsr.commands.stereo_models.VIDEO_MODEL", "edge-x2")
    video = write_video(tmp_path / "a.mp4", [np.hstack(PAIR)])
    whole = ("--layout", "side-by-side")
    for inputs, model in [((video, *whole), "edge-x2"), (("--camera", video, *whole), "edge-x2"), (views, "camera-x2")]:
        twinsr("stereo", *inputs, "-o", tmp_path / "out")
        assert capsys.readouterr().err.startswith(model)


def test_a_region_is_upscaled_alone(views, tmp_path):
    twinsr("stereo", *views, "-o", tmp_path / "out", "--region", 12, 4, 16, 10, "--disparity", 2)
    written = [read_rgb(tmp_path / "out" / view.name) for view in views]
    assert written[0].shape == (20, 32, 3)
    np.testing.assert_array_equal(written, StereoUpscaler(region=(12, 4, 16, 10), disparity=2)(*PAIR))
