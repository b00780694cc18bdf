import pytest
from helpers import save, tiny_network
from hypothesis import settings
from stand_in_gpu import StandIn
from toy_video import ToyConfig, ToyVideo

from twinsr.description import Size
from twinsr.errors import TwinsrError
from twinsr.export.exporter import export_graph
from twinsr.host import keep_freed_memory
from twinsr.models import weights
from twinsr.models.vgg import download
from twinsr.models.weights import save_weights
from twinsr.runtime.graphs.graph import write_graph
from twinsr.runtime.sample import motorcycle

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
keep_freed_memory()


@pytest.fixture(autouse=True)
def own_cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("TWINSR_CACHE", str(folder))
    return folder


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("tiny") / "tiny.safetensors"
    network = tiny_network()
    save_weights(network, network.describe("tiny"), path)
    return path


@pytest.fixture(scope="session")
def tiny_onnx(tiny_weights):
    """48x32, x2."""
    path = tiny_weights.with_suffix(".onnx")
    write_graph(export_graph(tiny_weights, Size(48, 32)), path)
    return path


@pytest.fixture(scope="session")
def toy_video(tmp_path_factory):
    """The weights of a network with a state. Its graph, of any size, is beside them."""
    path = tmp_path_factory.mktemp("toy") / "toy.safetensors"
    network = ToyVideo(ToyConfig())
    save_weights(network, network.describe("toy"), path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(weights, "FAMILIES", (*weights.FAMILIES, ToyVideo))
        write_graph(export_graph(path), path.with_suffix(".onnx"))
        yield path


@pytest.fixture(scope="session")
def pairs_folder(tmp_path_factory):
    """Four real 192x96 pairs, for tests of the machinery."""
    folder = tmp_path_factory.mktemp("pairs")
    for index in range(4):
        for side, view in zip(("left", "right"), motorcycle(), strict=True):
            save(folder / side / f"scene{index}.png", view[60 + 100 * index :][:96, 250:442])
    return folder


@pytest.fixture
def gpu(monkeypatch):
    """A stand-in for the driver and TensorRT, which fails the test if it was misused or anything leaked."""
    with StandIn(monkeypatch) as stand_in:
        yield stand_in


@pytest.fixture(scope="session")
def vgg_file():
    try:
        return download()
    except TwinsrError as error:
        pytest.skip(str(error))
