import json
import re
import shlex
import shutil
import sysconfig
from pathlib import Path

import pytest
from helpers import ROOT, python, twinsr


@pytest.mark.parametrize(("suffix", "backend"), [(".onnx", "onnxruntime on cpu"), (".safetensors", "torch on cpu")])
def test_percentiles_rate_and_memory(tiny_onnx, suffix, backend, capsys):
    twinsr(
        "bench", "--model", tiny_onnx.with_suffix(suffix), "--device", "cpu", "--size", "60x40", "--runs", 5, "--json"
    )
    found = json.loads(capsys.readouterr().out)
    assert (found["backend"], found["size"], found["runs"]) == (backend, "60x40", 5)
    assert 0 < found["p50_ms"] <= found["p95_ms"] <= found["p99_ms"]
    assert found["pairs_per_second"] > 0 and found["peak_host_mb"] > 10


def test_the_profile_has_layers_and_the_estimate_is_labelled(tiny_onnx, capsys):
    pytest.importorskip("tensorrt_rtx")
    twinsr("bench", "--model", tiny_onnx, "--device", "cpu", "--runs", 2, "--profile", "--estimate")
    said = capsys.readouterr().out
    assert "OnnxrtRunner" in said and "global_attention.0" in said
    assert "Estimates, not measurements" in said and "Orin Nano Super" in said


def test_doctor_passes_here(capsys):
    twinsr("doctor")
    assert re.search(r"ok +quality +\+\d", capsys.readouterr().out)


def test_the_manuals_polygraphy_commands_run(tiny_onnx, tmp_path):
    shutil.copy(tiny_onnx, tmp_path / "model.onnx")
    commands = re.findall(r"^polygraphy (.*model\.onnx.*)$", (ROOT / "docs/deployment.md").read_text(), re.MULTILINE)
    commands = [shlex.split(command, comments=True) for command in commands if "--trt" not in command]
    assert len(commands) >= 2
    for arguments in commands:
        said = python(Path(sysconfig.get_path("scripts"), "polygraphy"), *arguments, cwd=tmp_path)
        assert "PASSED" in said or "left_sr" in said
