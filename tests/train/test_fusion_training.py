import numpy as np
from helpers import real_pair, save, twinsr

from twinsr.runtime import DualLensUpscaler
from twinsr.runtime.dual_lens.graphs import fusion
from twinsr.train.fusion import fitting, shots


def test_a_trained_fusion_network_is_the_one_that_a_profile_then_runs(tmp_path, monkeypatch):
    for index in range(2):
        for side, view in zip(("left", "right"), real_pair(740, 500), strict=True):
            save(tmp_path / "pairs" / side / f"{index}.png", view[100 * index :][:240, 200:520])
    monkeypatch.setattr(fitting, "_SHOTS", 2)
    monkeypatch.setattr(shots, "_ADAPTATION_STEPS", 2)
    twinsr("train", "fusion", "--data", tmp_path / "pairs", "--cameras", 1, "--steps", 3, "--out", tmp_path / "run")

    truth = real_pair(320, 240)[0]
    wide, tele = np.ascontiguousarray(truth[::2, ::2]), truth[40:200, 40:280]
    with DualLensUpscaler.adapt(wide, tele, steps=2) as profile:
        profile.save(tmp_path / "lens.safetensors")
        plain, shipped = profile(wide), profile(wide, tele)
    monkeypatch.setattr(fusion, "fusion_path", lambda scale: tmp_path / f"run/fusion-x{scale}.onnx")
    with DualLensUpscaler.load(tmp_path / "lens.safetensors") as profile:
        changes = [np.abs(fused - plain.astype(float)).mean() for fused in (profile(wide, tele), shipped)]
    assert 0 < changes[0] < changes[1]
