"""The stand-in is only worth having if it takes the calls that the real libraries take."""

import inspect
import os
import re
import tarfile
from types import SimpleNamespace

import pytest
from stand_in_gpu import StandIn

# Weak typing left in TensorRT 11, and TensorRT-RTX never had it.
ONLY_BEFORE_11 = {"ILayer.set_output_type", "BuilderFlag.FP16", "BuilderFlag.INT8"}
ONLY_BEFORE_11 |= {"BuilderFlag.OBEY_PRECISION_CONSTRAINTS"}


def surface(module):
    """(dotted name, parameter names or None) for everything public."""
    for name, member in vars(module).items():
        if name.startswith("_"):
            continue
        if inspect.isfunction(member):
            yield name, list(inspect.signature(member).parameters)
        elif isinstance(member, SimpleNamespace) or hasattr(member, "__members__"):
            yield from ((f"{name}.{value}", None) for value in getattr(member, "__members__", None) or vars(member))
        elif inspect.isclass(member):
            for method, function in inspect.getmembers(member, inspect.isfunction):
                if not method.startswith("_"):
                    yield f"{name}.{method}", [p for p in inspect.signature(function).parameters if p != "self"]


def check_against(real, stand_in, at_least):
    members = [member for member in surface(stand_in) if member[0] not in ONLY_BEFORE_11]
    assert len(members) >= at_least
    for name, parameters in members:
        found = real
        for part in name.split("."):
            found = getattr(found, part)
        if parameters:
            signature = " ".join(re.findall(rf"{part}\((.*)\)", found.__doc__))
            assert re.search(".*".join(rf"\b{parameter}\b" for parameter in parameters), signature), name


def test_tensorrt_calls_match_tensorrt_rtx():
    check_against(pytest.importorskip("tensorrt_rtx"), StandIn(None).trt, at_least=20)


def test_graph_calls_match_cuda_bindings():
    check_against(pytest.importorskip("cuda.bindings.driver"), StandIn(None).bindings, at_least=9)


def test_driver_calls_match_pycudas_documentation():
    if "TWINSR_PYCUDA_SOURCE" not in os.environ:
        pytest.skip("set TWINSR_PYCUDA_SOURCE to pycuda's source archive, as .ci/run does")
    with tarfile.open(os.environ["TWINSR_PYCUDA_SOURCE"]) as archive:
        (page,) = (name for name in archive.getnames() if name.endswith("doc/driver.rst"))
        manual = archive.extractfile(page).read().decode()
    members = list(surface(StandIn(None).driver))
    assert len(members) >= 18
    for name, parameters in members:
        entries = re.findall(rf":: {name.split('.')[-1]}\b(?:\((.*)\))?", manual)
        documented = [re.findall(r"(?:^|, )(\w+)", entry) for entry in entries]
        assert (parameters or []) in documented, name
