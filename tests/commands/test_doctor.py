"""Where ONNX Runtime would abort, as on an Orin with cores switched off."""

import sys

import pytest
from helpers import refusal, twinsr

from twinsr.errors import TwinsrError

PROBLEM = "ONNX Runtime aborts while cores are switched off"


@pytest.fixture(autouse=True)
def cores_off(monkeypatch):
    """Not for the stand-in GPU, which runs its engines on ONNX Runtime."""
    for module in ("runtime.backends.tensorrt.builder", "commands.doctor"):
        monkeypatch.setattr(f"twinsr.{module}.onnx_runtime_problem", lambda: PROBLEM)


def test_a_broken_install_gets_one_line(monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "twinsr.commands.doctor")
    monkeypatch.setitem(sys.modules, "cv2", None)
    assert "run ./setup.sh" in refusal(capsys, "doctor")


def findings(capsys):
    lines = [line.split(maxsplit=2) for line in capsys.readouterr().out.splitlines()]
    return {check: (state, found) for state, check, found in lines}


def test_an_engine_is_built_and_run_unchecked(gpu, capsys):
    twinsr("doctor")
    found = findings(capsys)
    assert found["parity"] == ("skip", PROBLEM) and "tensorrt" in found["latency"][1]
    assert found["build"][0] == found["quality"][0] == "ok"


def test_with_no_engine_either_it_says_what_it_could_not_check(monkeypatch, capsys):
    def no_tensorrt(*_):
        raise TwinsrError("no TensorRT")

    monkeypatch.setattr("twinsr.runtime.backends.tensorrt.library.load", no_tensorrt)
    with pytest.raises(SystemExit):
        twinsr("doctor")
    state, found = findings(capsys)["quality"]
    assert state == "FAIL" and "not checked" in found and PROBLEM in found
