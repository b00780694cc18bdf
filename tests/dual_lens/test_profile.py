import json
import runpy
from dataclasses import replace

import cv2
import numpy as np
import pytest
import skimage.data
from helpers import ROOT, python, refusal, save, shared, twinsr, without_torch

from twinsr.images import read_rgb
from twinsr.metrics import luma_scores, psnr
from twinsr.runtime import DualLensUpscaler, StereoUpscaler, TwinsrError
from twinsr.runtime.backends.tensorrt.engine_file import read_engine
from twinsr.runtime.dual_lens import fast
from twinsr.runtime.dual_lens.options import PaperOptions
from twinsr.runtime.dual_lens.profile import Profile


def gain(picture, case):
    bicubic = cv2.resize(case.wide, case.truth.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    return luma_scores(picture, case.truth)["psnr"] - luma_scores(bicubic, case.truth)["psnr"]


@pytest.fixture
def files(case, tmp_path):
    return [save(tmp_path / f"in/a/{name}.png", getattr(case, name)) for name in ("wide", "tele")]


def test_adapting_beats_bicubic_and_fusion_adds_to_it(profile, case):
    plain, fused = profile(case.wide), profile(case.wide, case.tele)
    assert 2 < gain(plain, case) < gain(fused, case) - 0.3
    assert profile.record["held_out_gain_db"] > 1 and not profile.record["real_pairs"]


def test_a_network_that_fails_the_check_falls_back_to_bicubic(case, monkeypatch):
    monkeypatch.setattr(fast, "_fit", lambda network, *_: network.head.weight.data.normal_(0, 0.05))
    spoilt = DualLensUpscaler.adapt(case.wide, case.tele)
    assert spoilt.record["strength"] < 0.2 and gain(spoilt(case.wide), case) > -0.02


def test_real_pairs_are_used_where_no_kernel_explains_the_camera():
    scene = skimage.data.astronaut()
    wide = cv2.resize(scene, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    wide[..., 0], wide[..., 2] = np.roll(wide[..., 0], 1, 1), np.roll(wide[..., 2], -1, 1)  # chromatic aberration
    assert DualLensUpscaler.adapt(wide, scene[64:448, 64:448], steps=100).record["real_pairs"]


def test_a_saved_profile_is_the_same_profile_and_can_be_refined(profile, case, tmp_path):
    profile.save(tmp_path / "rig.safetensors")
    loaded = DualLensUpscaler.load(tmp_path / "rig.safetensors", device="cpu")
    np.testing.assert_array_equal(loaded(case.wide, case.tele), profile(case.wide, case.tele))
    refined = loaded.refined([(case.wide, case.tele)], steps=60, seed=1)
    assert refined.record["pairs"] == 2 and gain(refined(case.wide), case) > gain(loaded(case.wide), case)
    with pytest.raises(TwinsrError, match="single-view"):
        StereoUpscaler(tmp_path / "rig.safetensors")
    with pytest.raises(TwinsrError, match="not a lens profile"):
        DualLensUpscaler.load("lens-x2")


@pytest.mark.parametrize("to_tele", [[[0] * 3] * 3, [[float("nan")] * 3] * 3, [1, 2], "text"])
def test_a_damaged_placement_is_refused(profile, to_tele):
    record = {**profile.record, "placement": {**profile.record["placement"], "to_tele": to_tele}}
    with pytest.raises(TwinsrError, match="not a lens profile"):
        Profile.of(replace(profile.description, provenance={"rig": record}))


def test_a_frame_past_the_limit_is_refused_at_once(case):
    profile = DualLensUpscaler.adapt(case.wide[::2, ::2], case.tele, scale=4, steps=1)
    with pytest.raises(TwinsrError, match="400,000,000"):
        profile(np.broadcast_to(np.uint8(0), (5100, 5100)))


@pytest.mark.parametrize("recipe", ["fast", "paper"])
def test_an_adapted_network_exports_runs_without_torch_and_builds(recipe, profile, case, files, vgg_file, tmp_path):
    if recipe == "paper":
        options = PaperOptions(alignment_steps=2, vgg=vgg_file)
        profile = DualLensUpscaler.adapt(case.wide, case.tele, recipe="paper", steps=3, paper=options)
    weights, graph, wide = tmp_path / "rig.safetensors", tmp_path / "rig.onnx", case.wide[:64, :64]
    profile.save(weights)
    twinsr("to-onnx", "--model", weights, *["--size", "64x64"] * (recipe == "paper"), "-o", graph)
    arguments = ["dual-lens", str(save(tmp_path / "w.png", wide)), "--rig", str(graph), "-o", str(tmp_path / "o.png")]
    without_torch(f"from twinsr.cli import main; main({arguments})")
    assert psnr(read_rgb(tmp_path / "o.png"), profile(wide)) > 50
    pytest.importorskip("tensorrt_rtx")
    twinsr("to-trt", "--fp16", "--model", graph, "-o", tmp_path / "rig.engine")
    assert read_engine(tmp_path / "rig.engine").description.precision == "fp16"
    if recipe == "fast":
        twinsr(
            "calibrate", "int8", "--model", graph, "--data", files[0].parent, "--budget", 0.2, "-o", tmp_path / "q.onnx"
        )
        assert gain(DualLensUpscaler.load(tmp_path / "q.onnx")(case.wide, case.tele), case) > 2


def test_the_command_adapts_once_and_then_runs_folders(files, case, tmp_path, capsys):
    saved, picture = tmp_path / "rig.safetensors", tmp_path / "alignment.png"
    twinsr(
        "dual-lens",
        *files[::-1],
        "-o",
        tmp_path / "a.png",
        "--steps",
        20,
        "--save-rig",
        saved,
        "--alignment",
        picture,
    )
    assert gain(read_rgb(tmp_path / "a.png"), case) > 1 and read_rgb(picture).shape[1] > 400
    save(tmp_path / "in/b.png", case.wide[:20])
    twinsr("dual-lens", tmp_path / "in", "--rig", saved, "-o", tmp_path / "out")
    assert psnr(read_rgb(tmp_path / "out/a/wide.png"), read_rgb(tmp_path / "a.png")) > 40
    assert read_rgb(tmp_path / "out/b.png").shape == (40, 384, 3)
    assert "would be overwritten" in refusal(capsys, "dual-lens", *files, "-o", files[1])
    assert "needs the tele" in refusal(capsys, "dual-lens", files[0])


def test_eval_makes_and_scores_cases(tmp_path, capsys):
    for side, view in zip("LR", skimage.data.stereo_motorcycle(), strict=False):
        save(tmp_path / f"stereo/m_{side}.png", view[100:400, 200:560])
    twinsr("eval", tmp_path / "stereo", "--dual-lens", "ig-jpeg", "--save-cases", tmp_path / "cases")
    capsys.readouterr()
    twinsr("eval", tmp_path / "cases", "--steps", 20, "--json")
    scores = json.loads(capsys.readouterr().out)["scenes"]["m_igjpeg_x2"]
    assert scores["bicubic"]["psnr"] < scores["no fusion"]["psnr"] < scores["model"]["psnr"]


def test_pretraining_and_folder_adaptation_run_on_two_ranks(case, files, pairs_folder, tmp_path):
    two = ("-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2", ROOT / "train/run.py")
    small = ("--data", pairs_folder, "--generated", 0, "--steps", 3, "--blocks", 1, "--device", "cpu")
    python(*two, "lens-x2", *small, "--out", tmp_path / "run")
    for name in ("wide", "tele"):
        save(tmp_path / f"in/b_{name}.png", getattr(case, name)[::-1])
    backbone = ("--backbone", tmp_path / "run/model.safetensors", "--steps", 3, "--device", "cpu")
    python(*two, "dual-lens", "--data", tmp_path / "in", *backbone, "--out", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "a.png",
        "a.safetensors",
        "b.png",
        "b.safetensors",
    ]


def test_the_zoom_camera_example(profile, case, files, tmp_path):
    profile.save(tmp_path / "rig.safetensors")
    main = runpy.run_path(str(ROOT / "examples/zoom_camera.py"))["main"]
    main(*map(str, (*files, tmp_path / "rig.safetensors", 2, tmp_path / "z.png")))
    assert psnr(read_rgb(tmp_path / "z.png"), case.truth[80:240, 96:288].copy()) > 25


def test_a_profile_of_the_first_release_gives_the_same_picture():
    released = shared("released/d3e0d70")
    for name in ("lens-rig.safetensors", "lens-rig.onnx"):
        with DualLensUpscaler.load(released / name) as profile:
            assert psnr(profile(read_rgb(released / "left.png")), read_rgb(released / "lens-rig.png")) > 45
