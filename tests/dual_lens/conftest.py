import numpy as np
import pytest

from twinsr.optics import quantised
from twinsr.runtime import DualLensUpscaler
from twinsr.runtime.sample import motorcycle
from twinsr.train.evaluation.dual_lens_cases import make_case


@pytest.fixture(scope="session")
def case():
    pair = np.stack(motorcycle())[:, 100:420, 200:584]
    return make_case("motorcycle", pair, "ag", 2, np.random.default_rng(0))


@pytest.fixture(scope="session")
def profile(case):
    return DualLensUpscaler.adapt(case.wide, case.tele, steps=60, device="cpu")


@pytest.fixture(scope="session")
def saved_profile(profile, tmp_path_factory):
    path = tmp_path_factory.mktemp("profile") / "lens.safetensors"
    profile.save(path)
    return path


@pytest.fixture(scope="session")
def noisy():
    def add_noise(picture, sigma, gain=1.0, seed=0):
        return quantised(picture * gain + np.random.default_rng(seed).normal(0, sigma, picture.shape))

    return add_noise
