"""Each rule must be able to fail."""

import onnx
import onnx.parser
import pytest

from twinsr.description import Description, Size
from twinsr.export.rules import broken_rules
from twinsr.runtime.graphs.graph import describe

CONSTANTS = "<int64[1] k = {4000}, int64 zero = {0}, int64[1] at = {0}, float s = {1}, int8 three = {3}, uint8 u = {0}, int64[2] big = {600000, 5000}, float[1] half = {0.5}>"  # noqa: E501


def broken(body, opset=19, kind="float"):
    text = (
        f'<ir_version: 9, opset_import: ["": {opset}]> g (float[5000] x) => ({kind}[5000] out) {CONSTANTS} {{ {body} }}'
    )
    graph = describe(onnx.parser.parse_model(text), Description("g", "none", {}, 2, 1, Size(0, 0), size=Size(1, 1)))
    return " | ".join(broken_rules(graph))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y, i = TopK(x, k)", "more than 3840"),
        ("y = CumSum(x, zero)", "serial or wrong"),
        ("y = NonZero(x)", "data-dependent"),
        ('y = ScatterElements<reduction="add">(x, at, half)', "with a reduction"),
        ("y = Resize<antialias=1>(x, , half)", "antialiased"),
        ("y = Expand(x, big)", "2^31"),
        ("n = Cast<to=7>(x) m = ReduceMax(n) y = Slice(x, at, m)", "not known before"),
        ("b = Cast<to=2>(x) y = Transpose(b)", "only the first and last Cast"),
        ("m = ReduceMean(x) d = Sub(x, m) q = Mul(d, d) y = ReduceMean(q)", "hand-written norm"),
        ("y = QuantizeLinear(x, s, three)", "not symmetric"),
        ("y = QuantizeLinear(x, s, u)", "not symmetric"),
    ],
)
def test_a_broken_rule_is_found(body, message):
    assert message in broken(f"{body} out = Relu(x)")


def test_the_last_cast_needs_clip_and_round():
    assert "without Clip and Round" in broken("c = Clip(x) out = Cast<to=2>(c)", kind="uint8")
    assert not broken("c = Clip(x) r = Round(c) out = Cast<to=2>(r)", kind="uint8")


def test_the_opset_must_suit_tensorrt_10_3():
    assert "beyond TensorRT" in broken("out = Relu(x)", opset=21)
    assert not broken("out = Relu(x)")
