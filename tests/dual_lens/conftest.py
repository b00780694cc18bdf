import numpy as np
import pytest

from twinsr.runtime import DualLensUpscaler
from twinsr.runtime.sample import motorcycle
from twinsr.train.evaluation.dual_lens_cases import make_case


@pytest.fixture(scope="session")
def case():
    pair = np.stack(motorcycle())[:, 100:420, 200:584]
    return make_case("motorcycle", pair, "ag", 2, np.random.default_rng(0))


@pytest.fixture(scope="session")
def rig(case):
    return DualLensUpscaler.adapt(case.wide, case.tele, steps=60, device="cpu")
