from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from helpers import TINY, real_pair, shared, tiny_network
from hypothesis import given
from hypothesis import strategies as st

from twinsr.description import Size
from twinsr.export.rules import check_rules
from twinsr.export.tracing import trace
from twinsr.models.counting_sort import CountingSort, inverted
from twinsr.models.lsh_attention import LshAttention, draw_planes
from twinsr.models.scglanet import SIZES, Scglanet
from twinsr.models.weights import load_weights
from twinsr.runtime.backends.onnx_runtime import OnnxBackend


def vector(name):
    case = np.load(shared(f"vectors/{name}.npz"))
    network, description = load_weights(shared(f"vectors/{name}.pth"))
    assert network.config.temperature == case["temperature"]
    for index, attention in enumerate(network.global_attention):
        attention.planes.copy_(torch.from_numpy(case["planes"][index]))
    expected = case["output"].reshape(2, 3, *case["output"].shape[1:]).transpose(0, 2, 3, 1)
    return network, description, np.stack([case["left"], case["right"]]) / 255, expected


@pytest.mark.parametrize(
    ("name", "dtype", "tolerance"),
    [
        ("scglanet_small_x4", torch.float32, 1e-4),
        ("nafssr_x2", torch.float32, 1e-4),
        ("scglanet_large_x2", torch.float64, 1e-5),
    ],
)
def test_pytorch_matches_the_authors_outputs(name, dtype, tolerance):
    network, _, pair, expected = vector(name)
    with torch.no_grad():
        output = network.to(dtype)(torch.tensor(pair[None], dtype=dtype))[0]
    assert np.abs(output.numpy() - expected).max() < tolerance


@pytest.mark.parametrize("name", ["scglanet_small_x4", "nafssr_x2"])
def test_onnx_runtime_matches_the_authors_outputs(name):
    network, description, pair, expected = vector(name)
    graph = trace(network, description, Size(pair.shape[2], pair.shape[1]))
    check_rules(graph)
    assert np.abs(OnnxBackend(graph, "cpu").run(list(pair.astype(np.float32))) - expected).max() < 1e-4


@pytest.mark.parametrize(("chunk", "count"), [(144, 25_317_040), (128, 25_291_312)])
def test_the_papers_parameter_counts(chunk, count):
    assert Scglanet(replace(SIZES["scglanet-l"], chunk=chunk)).parameter_count() == count


@given(st.integers(1, 3), st.integers(1, 700), st.integers(1, 128), st.integers(1, 128), st.integers(0, 99))
def test_the_counting_sort_is_the_stable_sort(lists, length, key_count, used, seed):
    keys = key_count - 1 - torch.randint(min(used, key_count), (lists, length), generator=torch.manual_seed(seed))
    assert torch.equal(inverted(CountingSort()(keys, key_count)), keys.argsort(stable=True))


def test_the_sort_stays_exact_under_autocast():
    keys = torch.randint(3, (1, 9000), generator=torch.manual_seed(0))
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(inverted(CountingSort()(keys, 128)), keys.argsort(stable=True))


@given(st.integers(8, 60), st.integers(0, 99))
@torch.no_grad()
def test_attention_with_given_hashes_is_the_papers_formula(count, seed):
    torch.manual_seed(seed)
    chunk, rounds = 8, 3
    match, value, learned = (torch.randn(count, width, dtype=torch.float64) for width in (4, 16, chunk))
    places = torch.stack([torch.randperm(count) for _ in range(rounds)])
    outputs, masses = torch.zeros(rounds, count, 16).double(), torch.zeros(rounds, count, 1).double()
    for turn, order in enumerate(places.argsort()):
        chunks = torch.cat([order, order[count - -count % chunk :]]).view(-1, chunk)
        for place, token in enumerate(order):
            keys = chunks[[(place // chunk + step) % len(chunks) for step in (0, -1, 1)]].flatten()
            scores = F.normalize(match[keys], dim=1) @ match[token] + learned[keys, place % chunk]
            outputs[turn, token], masses[turn, token] = scores.softmax(0) @ value[keys], scores.logsumexp(0)
    found = LshAttention(16, chunk, rounds).attend(match[None], value[None], learned[None], places[:, None])[0]
    torch.testing.assert_close(found, (outputs * masses.softmax(0)).sum(0))


def test_hash_planes_are_orthonormal():
    planes = draw_planes(4, 12)
    torch.testing.assert_close(planes @ planes.mT, torch.eye(12).expand(4, 12, 12))


@torch.no_grad()
def test_planes_are_redrawn_in_training_only():
    network, pair = tiny_network(), torch.tensor(np.stack(real_pair(24, 16))[None]) / 255
    before = network(pair)
    assert not torch.equal(network.train()(pair), network(pair))
    assert torch.equal(network.eval()(pair), before)


@torch.no_grad()
def test_pairs_in_a_batch_do_not_see_each_other():
    network, pairs = tiny_network().double(), torch.rand(3, 2, 7, 13, 3).double()
    torch.testing.assert_close(network(pairs), torch.cat([network(pair[None]) for pair in pairs]))


@torch.no_grad()
def test_stochastic_depth_keeps_the_mean():
    network, pair = tiny_network(replace(TINY, stages=(1,))), torch.rand(1, 2, 4, 4, 3)
    plain, network.block_drop = network(pair), 0.25
    outputs = torch.cat([network.train()(pair) for _ in range(200)])
    (dropped, kept), counts = zip(*sorted(zip(*outputs.unique(dim=0, return_counts=True)), key=lambda o: o[1]))  # noqa: B905
    assert 30 < counts[0] < 70
    torch.testing.assert_close(0.25 * dropped + 0.75 * kept, plain[0])
