"""The TensorRT backend against the stand-in driver, which also checks lifetimes and call order as each test ends."""

import gc
import json
import logging
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import in_colour, real_pair, refusal, rolled_rig, saved_rig, shared, twinsr

from twinsr.description import Size
from twinsr.metrics import psnr
from twinsr.runtime import StereoUpscaler, TwinsrError
from twinsr.runtime.backends import onnx_library
from twinsr.runtime.backends.tensorrt import backend, builder, launcher
from twinsr.runtime.backends.tensorrt.cuda import Gpu
from twinsr.runtime.backends.tensorrt.engine_file import Engine, read_engine, sidecar, write_engine
from twinsr.runtime.catalogue import DEFAULT_MODEL
from twinsr.runtime.graphs.graph import at_size, read_graph
from twinsr.runtime.layouts import joined_views

PAIR = real_pair(48, 32)


_built = {}


@pytest.fixture
def engine(gpu, model, tmp_path):
    if model not in _built:
        twinsr("to-trt", "--model", model, "--size", "48x32", "-o", tmp_path / "built.engine")
        _built[model] = read_engine(tmp_path / "built.engine")
    write_engine(_built[model], tmp_path / "a.engine")
    return tmp_path / "a.engine"


@pytest.fixture(scope="module")
def model(request):
    """The default model, where a test does not ask for SCGLANet too."""
    return request.getfixturevalue("tiny_onnx") if getattr(request, "param", "") == "scglanet" else DEFAULT_MODEL


both_models = pytest.mark.parametrize("model", [DEFAULT_MODEL, "scglanet"], indirect=True)


@pytest.fixture(scope="module")
def on_cpu(model):
    with StereoUpscaler(model, backend="onnxruntime", device="cpu", tile="48x32") as upscale:
        yield upscale


@pytest.fixture
def toy(toy_video):
    """Options for the quickest build."""
    return "--model", toy_video.with_suffix(".onnx"), "--size", "48x32"


def assert_alike(found, expected):
    """ONNX Runtime may fuse a graph with an `offset` input and one without differently."""
    assert np.abs(np.asarray(found, int) - expected).max() <= 1


@both_models
@pytest.mark.parametrize("integrated", [True, False])
def test_buffers_are_made_once_and_a_graph_is_replayed(gpu, engine, on_cpu, integrated):
    gpu.integrated = integrated
    with StereoUpscaler(engine) as upscale:
        assert upscale.backend == "tensorrt on cuda:0"
        made, gpu.replays, gpu.enqueues, gpu.copies = gpu.allocations, 0, 0, 0
        frames = [[np.roll(view, shift, 0) for view in PAIR] for shift in range(5)]
        results = [upscale(*frame) for frame in frames]
        assert (gpu.allocations, gpu.enqueues, gpu.replays, gpu.copies) == (made, 2, 3, 0 if integrated else 25)
    assert_alike(results, [on_cpu(*frame) for frame in frames])


@both_models
@pytest.mark.parametrize("size", [(1, 1), (30, 50), (130, 40)])
def test_other_sizes_are_padded_or_tiled(engine, on_cpu, size):
    with StereoUpscaler(engine) as upscale:
        assert_alike(upscale(*real_pair(*size)), on_cpu(*real_pair(*size)))


def test_made_in_one_thread_and_called_from_four(engine, on_cpu):
    frames = [[np.roll(view, shift, 0) for view in PAIR] for shift in range(16)]
    upscale = StereoUpscaler(engine)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda frame: upscale(*frame), frames))
        pool.submit(upscale.close).result()
    assert_alike(results, [on_cpu(*frame) for frame in frames])


def test_a_hundred_cycles_hold_nothing(gpu, engine):
    gpu.computes = False
    for _ in range(100):
        with StereoUpscaler(engine) as upscale:
            upscale(*PAIR), upscale(*PAIR)
        assert not (gpu.memory or gpu.graphs or gpu.streams)
    with pytest.raises(TwinsrError, match="closed"):
        upscale(*PAIR)


def test_an_upscaler_that_is_never_closed_is_released(gpu, engine):
    StereoUpscaler(engine)(*PAIR)
    gc.collect()
    assert not gpu.memory


def test_a_failed_launch_raises_and_the_next_works(gpu, engine, on_cpu):
    gpu.integrated = False
    with StereoUpscaler(engine) as upscale:
        gpu.fail_launch = True
        with pytest.raises(TwinsrError, match="failed to launch"):
            upscale(*PAIR)
        gpu.fail_launch = False
        assert_alike(upscale(*PAIR), on_cpu(*PAIR))


def test_an_engine_that_cannot_be_captured_still_runs(gpu, engine, on_cpu, caplog):
    gpu.fail_capture = True
    with StereoUpscaler(engine) as upscale:
        assert_alike([upscale(*PAIR) for _ in range(3)][-1], on_cpu(*PAIR))
    assert caplog.text.count("without a CUDA graph") == 1


def test_gpu_arrays_go_in_and_out_with_no_copy(gpu, engine, on_cpu):
    gpu.integrated = False
    left, right = map(gpu.array, PAIR)
    out = [gpu.array(np.zeros((64, 96, 3), np.uint8)) for _ in PAIR]
    with StereoUpscaler(engine) as upscale:
        fresh = upscale(left, right)
        gpu.copies = 0
        for _ in range(3):
            assert upscale(left, right, out=out)[0] is out[0]
        assert gpu.copies == 0
        assert_alike(upscale(*PAIR), on_cpu(*PAIR))
    for result in (fresh, out):
        assert_alike([gpu.read(view) for view in result], on_cpu(*PAIR))


def test_each_frame_of_a_ring_is_one_replay(gpu, engine, on_cpu):
    frames = [[np.roll(view, shift, 0) for view in PAIR] for shift in range(3)]
    ring = [
        (list(map(gpu.array, frame)), [gpu.array(np.zeros((64, 96, 3), np.uint8)) for _ in PAIR]) for frame in frames
    ]
    with StereoUpscaler(engine, rectified=True) as upscale:
        for turn in range(4):
            gpu.computes, gpu.replays, gpu.enqueues, made = turn == 3, 0, 0, gpu.allocations
            for views, out in ring:
                upscale(*views, out=out)
            assert turn < 2 or (gpu.replays, gpu.enqueues, gpu.allocations) == (3, 0, made)
    assert_alike([list(map(gpu.read, out)) for _, out in ring], [on_cpu(*frame) for frame in frames])


def test_graphs_are_bounded_and_stale_ones_give_way(gpu, engine):
    gpu.computes, out = False, [gpu.array(np.zeros((64, 96, 3), np.uint8)) for _ in PAIR]
    arrays = [gpu.array(PAIR[0]) for _ in range(launcher.MOST_GRAPHS + 1)]
    with StereoUpscaler(engine) as upscale:
        for array in arrays * 3:
            upscale(array, array, out=out)
        assert len(gpu.graphs) == launcher.MOST_GRAPHS
        for _ in range(5 * launcher.MOST_GRAPHS):
            gpu.replays = 0
            upscale(arrays[-1], arrays[-1], out=out)
        assert (gpu.replays, len(gpu.graphs)) == (1, launcher.MOST_GRAPHS)


@pytest.mark.parametrize("exports", ["its stream", "no stream", "version 2"])
def test_work_is_ordered_after_the_producers_whatever_it_exports(gpu, engine, on_cpu, exports):
    producer = gpu.stream()
    interface = {"its stream": {"stream": producer.handle}, "no stream": {"stream": None}, "version 2": {"version": 2}}
    views = [gpu.array(np.zeros_like(view), **interface[exports]) for view in PAIR]
    for array, view in zip(views, PAIR, strict=True):
        gpu.queue_write(producer, array, view)
    with StereoUpscaler(engine) as upscale:
        assert_alike(list(map(gpu.read, upscale(*views))), on_cpu(*PAIR))
        assert gpu.synchronised == [producer.handle if exports == "its stream" else "all"]


def test_on_a_callers_stream_nothing_waits_until_the_stream_changes(gpu, engine, on_cpu):
    first, second, views = gpu.stream(), gpu.stream(), [gpu.array(np.zeros_like(view)) for view in PAIR]
    for array, view in zip(views, PAIR, strict=True):
        gpu.queue_write(first, array, view)
    with StereoUpscaler(engine) as upscale:
        results = [upscale(*views, stream=first) for _ in range(2)]
        assert not gpu.synchronised and len(first.queue) == 4
        assert results[0][0].__cuda_array_interface__["stream"] == first.handle
        results.append(upscale(*views, stream=second.handle))  # the stand-in refuses two launches at once
        assert_alike(upscale(*PAIR), on_cpu(*PAIR))
        with pytest.raises(TwinsrError, match="for GPU arrays"):
            upscale(*PAIR, stream=first)
    assert_alike([list(map(gpu.read, result)) for result in results], [on_cpu(*PAIR)] * 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shape": (32, 46, 3)}, "these are 46x32 rgb uint8 where the engine takes 48x32"),
        ({"typestr": "<f4"}, "rgb float32 where"),
        ({"strides": (192, 3, 1)}, "pitch 192 where"),
        ({"strides": (3, 96, 1)}, "only its rows may be padded"),
    ],
)
def test_gpu_arrays_that_do_not_fit_are_refused(gpu, engine, change, message):
    with StereoUpscaler(engine) as upscale, pytest.raises(TwinsrError, match=message):
        upscale(*(gpu.array(view, **change) for view in PAIR))


def test_outputs_that_do_not_fit_are_refused(gpu, engine):
    views, fitting = list(map(gpu.array, PAIR)), np.zeros((64, 96, 3), np.uint8)
    with StereoUpscaler(engine) as upscale:
        for wrong in (
            fitting,
            gpu.array(fitting[1:]),
            gpu.array(fitting, pitch=512),
            gpu.array(fitting, data=(1, True)),
        ):
            with pytest.raises(TwinsrError, match=r"shape \(64, 96, 3\)"):
                upscale(*views, out=[gpu.array(fitting), wrong])
        with pytest.raises(TwinsrError, match="both the same way"):
            upscale(views[0], PAIR[1])


@pytest.mark.parametrize(
    ("colour", "depth", "layout", "pitch", "more"),
    [
        ("nv12", np.uint8, None, 64, {"rig": rolled_rig(48, 32)}),
        ("nv12", np.uint8, "top-bottom", None, {"region": (8, 4, 20, 12), "disparity": 4}),
        ("uyvy", np.uint8, "side-by-side", 256, {"rig": rolled_rig(48, 32), "region": (8, 4, 20, 12)}),
        ("bgr", np.uint8, "cross-eyed", None, {}),
        ("grey", np.uint16, None, 128, {}),
    ],
)
def test_gpu_arrays_take_the_whole_path(gpu, colour, depth, layout, pitch, more):
    views = [joined_views(PAIR, layout)] if layout else PAIR
    frames = [in_colour(view, colour).astype(depth) * depth(257 if depth == np.uint16 else 1) for view in views]
    options = {"colour": colour, "rectified": True, **more}

    def run(upscale, frames):
        with upscale:
            return upscale.packed(*frames, layout) if layout else upscale(*frames)

    found = run(StereoUpscaler(half=False, **options), [gpu.array(frame, pitch) for frame in frames])
    assert_alike(list(map(gpu.read, found)), run(StereoUpscaler(device="cpu", **options), frames))


def test_an_engine_knows_its_frames_and_refuses_others(gpu, tmp_path):
    rig, path = saved_rig(rolled_rig(48, 32), tmp_path), tmp_path / "a.engine"
    twinsr("to-trt", "--fp16", "--colour", "nv12", "--rig", rig, "--pitch", 64, "-o", path)
    frames = [in_colour(view, "nv12") for view in PAIR]
    reference = StereoUpscaler(device="cpu", colour="nv12", rig=rig)
    with StereoUpscaler(path) as upscale:
        on_device = list(map(gpu.read, upscale(*(gpu.array(frame, 64) for frame in frames))))
        np.testing.assert_array_equal(upscale(*frames), on_device)
        assert psnr(on_device[1], reference(*frames)[1]) > 48
        assert upscale.output_rig((48, 32)).baseline == pytest.approx(0.1)
    with StereoUpscaler(path, colour="rgb") as upscale, pytest.raises(TwinsrError, match="made for 48x32 nv12"):
        upscale(*PAIR)
    with pytest.raises(TwinsrError, match="built in fp16"):
        StereoUpscaler(path, half=False)


def test_an_rgb_engine_still_serves_other_formats_and_a_rig(gpu, engine):
    frames, options = [in_colour(view, "yuyv") for view in PAIR], {"colour": "yuyv", "rig": rolled_rig(48, 32, (1, 1))}
    with StereoUpscaler(engine, **options) as upscale:
        assert psnr(upscale(*frames)[0], StereoUpscaler(device="cpu", **options)(*frames)[0]) > 42
    with StereoUpscaler(engine) as upscale, pytest.raises(TwinsrError, match="--pixels float32"):
        upscale(*(view.astype(np.uint16) for view in PAIR))


def test_the_first_releases_engines_run(gpu, tmp_path):
    graph = at_size(read_graph(shared("released/d3e0d70/edge-x2.onnx")), Size(48, 32))
    built, _ = builder.build_engine(graph, Gpu(), builder.BuildOptions(half=False))
    write_engine(Engine(built.plan, built.description, built.build), path := tmp_path / "old.engine")
    record = json.loads(sidecar(path).read_text())
    for added in ("dynamic_size", "row_attention", "state", "frames"):
        del record["description"][added]
    record["description"]["format_version"] = 1
    sidecar(path).write_text(json.dumps(record))
    expected = StereoUpscaler(shared("released/d3e0d70/edge-x2.onnx"), device="cpu")(*PAIR)[0]
    with StereoUpscaler(path) as upscale:
        assert psnr(upscale(*PAIR)[0], expected) > 50
        assert psnr(gpu.read(upscale(*map(gpu.array, PAIR))[0]), expected) > 45  # the network alone, as ever


def test_an_offset_adds_no_launch(gpu):
    pair = real_pair(160, 112)
    with StereoUpscaler(size=(160, 108), half=False) as upscale:
        builds, gpu.enqueues, gpu.replays = len(gpu.builds), 0, 0
        found = upscale(pair[0][:108], pair[1][2:110])
        assert (len(gpu.builds), gpu.enqueues + gpu.replays) == (builds, 1)
    assert_alike(found, StereoUpscaler(device="cpu")(pair[0][:108], pair[1][2:110]))
    assert not np.array_equal(found, StereoUpscaler(device="cpu", rectified=True)(pair[0][:108], pair[1][2:110]))


def test_changing_sizes_builds_few_engines_and_never_leaves_small_tiles(gpu, toy_video, monkeypatch, caplog):
    monkeypatch.setattr(builder, "_agreement", lambda *_: 100.0)
    gpu.computes = False

    def launches(width, height):
        gpu.enqueues = gpu.replays = 0
        upscale(*[np.zeros((height, width, 3), np.uint8)] * 2)
        return gpu.enqueues + gpu.replays

    with StereoUpscaler(toy_video.with_suffix(".onnx"), rectified=True) as upscale, caplog.at_level(logging.INFO):
        assert [launches(16, 16), launches(1280, 720), launches(24, 16)] == [1, 1, 1]
        assert max(launches(8 * number, 40) for number in range(4, 10)) < 10
        assert launches(1280, 720) == launches(900, 500) == 1
        assert len(gpu.builds) <= backend.EXACT_SIZES + 1 and "use the one for" in caplog.text
        with pytest.raises(TwinsrError, match="make a new upscaler"):
            for width in range(200, 300, 8):
                upscale(*[gpu.array(np.zeros((8, width, 3), np.uint8))] * 2)
        assert len(gpu.builds) == backend.MOST_SIZES


def test_a_small_engine_says_why_a_frame_takes_many_tiles(gpu, engine, caplog):
    gpu.computes = False
    with StereoUpscaler(engine) as upscale:
        upscale(*real_pair(160, 90)), upscale(*real_pair(160, 90))
    assert caplog.text.count("export it with a larger --size") == 1


def test_a_cache_that_cannot_be_written_costs_one_warning(gpu, toy_video, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TWINSR_CACHE", str(tmp_path / "file" / "cache"))
    with StereoUpscaler(toy_video.with_suffix(".onnx")) as upscale:
        assert upscale(*PAIR)[0].shape == (64, 96, 3)
        upscale(*real_pair(16, 16))
    assert caplog.text.count("cannot write") == 1


def test_ctrl_c_stops_a_build(gpu, toy, tmp_path):
    gpu.while_building = lambda: signal.raise_signal(signal.SIGINT)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        with pytest.raises(SystemExit, match="130"):
            twinsr("to-trt", *toy, "-o", tmp_path / "a.engine")
    finally:
        assert signal.signal(signal.SIGINT, handler) is signal.default_int_handler
    assert not gpu.builds and not list(tmp_path.iterdir())


def test_where_onnx_runtime_would_abort_an_engine_is_built_and_run(gpu, toy, tmp_path, monkeypatch, capsys):
    for name, cores in (("online", "0-3"), ("present", "0-5")):
        (tmp_path / name).write_text(cores)
    gpu.computes = False
    with monkeypatch.context() as patch:
        patch.setattr(onnx_library, "_CORES", tmp_path)
        patch.setattr(onnx_library, "_TRIAL", "import os; os._exit(134)")
        patch.delitem(sys.modules, "onnxruntime")
        onnx_library.onnx_runtime_problem.cache_clear()
        try:
            twinsr("to-trt", *toy, "-o", tmp_path / "a.engine")
            assert "could not be checked" in capsys.readouterr().err
            assert "cores are switched off" in read_engine(tmp_path / "a.engine").build["unchecked"]
            with StereoUpscaler(tmp_path / "a.engine", colour="bgr") as upscale:
                upscale(*PAIR)
            with pytest.raises(TwinsrError, match="nvpmodel"):
                StereoUpscaler(device="cpu")
            assert "onnxruntime" not in sys.modules
        finally:
            onnx_library.onnx_runtime_problem.cache_clear()


def test_onnx_is_built_once_and_again_only_when_it_must_be(gpu, toy_video, own_cache, caplog):
    expected = StereoUpscaler(toy_video)(*PAIR)[0]

    def builds(**options):
        before = len(gpu.builds)
        with StereoUpscaler(toy_video.with_suffix(".onnx"), **options) as upscale:
            assert upscale.backend == "tensorrt on cuda:0"
            assert psnr(upscale(*PAIR)[0], expected) > 42
        return len(gpu.builds) - before

    with caplog.at_level(logging.WARNING):
        assert [builds(), builds()] == [1, 0]
    assert caplog.text.count("can take minutes") == 1
    (plan,) = own_cache.glob("engines/*.engine")
    plan.write_bytes(plan.read_bytes()[:-9])
    assert [builds(), builds()] == [1, 0]
    gpu.trt.__version__ = "10.16.0"
    assert [builds(), builds(), builds(half=False)] == [1, 0, 1]
    gpu.name = "Another board"
    assert [builds(), builds()] == [1, 0]


@both_models
def test_an_engine_that_gives_wrong_pictures_is_not_kept(gpu, model, tmp_path, own_cache, capsys):
    gpu.wrong_output = True
    assert "agree to only" in refusal(
        capsys, "to-trt", "--fp16", "--model", model, "--size", "48x32", "-o", tmp_path / "a.engine"
    )
    with pytest.raises(TwinsrError, match="agree to only"):
        StereoUpscaler(model, size="48x32")
    assert not [*tmp_path.iterdir(), *own_cache.rglob("*.engine")]


def test_stale_cut_and_undescribed_engines_name_the_fix(gpu, engine):
    gpu.trt.__version__ = "11.0.0"
    with pytest.raises(TwinsrError, match=r"built by TensorRT 10\.3\.0.*build it again"):
        StereoUpscaler(engine)
    engine.write_bytes(engine.read_bytes()[:100])
    with pytest.raises(TwinsrError, match="cut short"):
        StereoUpscaler(engine)
    engine.with_suffix(".engine.json").unlink()
    with pytest.raises(TwinsrError, match="copy both"):
        StereoUpscaler(engine)


def test_precision_flags_stand_in_where_strong_typing_is_refused(gpu, tiny_onnx, tmp_path):
    gpu.refuses_strong_typing = True
    twinsr("to-trt", "--fp16", "--workspace", 64, "--model", tiny_onnx, "-o", tmp_path / "a.engine")
    ((network, config),) = gpu.builds
    assert config._flags == {"FP16", "OBEY_PRECISION_CONSTRAINTS"}
    assert config._limits == {"WORKSPACE": 64_000_000}
    pinned = [layer.name for layer in network._layers if layer._pinned]
    assert any("ReduceMean" in name for name in pinned) and not any(
        "Conv" in name for name in pinned if "pixels/" not in name
    )
    assert json.loads((tmp_path / "a.engine.json").read_text())["build"]["agreement_db"] > 42


def test_the_timing_cache_grows_and_another_gpus_is_replaced(gpu, toy, tmp_path):
    def build():
        twinsr("to-trt", *toy, "--timing-cache", tmp_path / "t", "-o", tmp_path / "a.engine")
        return (tmp_path / "t").read_bytes()[64:]

    assert [build(), build()] == [b".", b".."]
    gpu.name = "Another board"
    assert build() == b"."


def test_asking_for_a_missing_gpu_is_an_error_and_auto_reports_the_cpu(gpu, tiny_onnx):
    with pytest.raises(TwinsrError, match="no GPU 1"):
        StereoUpscaler(tiny_onnx, device="cuda:1")
    gpu.count = 0
    with pytest.raises(TwinsrError, match="no GPU 0"):
        StereoUpscaler(tiny_onnx, backend="tensorrt")
    assert StereoUpscaler(tiny_onnx).backend.startswith("onnxruntime")


def test_doctor_and_bench_use_the_engine(gpu, engine, toy_video, capsys):
    capsys.readouterr()
    twinsr("bench", "--model", engine, "--runs", 3, "--json")
    assert json.loads(capsys.readouterr().out)["backend"] == "tensorrt on cuda:0"
    with pytest.raises(SystemExit):  # random weights are worse than bicubic, and it must say so
        twinsr("doctor", "--model", toy_video.with_suffix(".onnx"))
    states = {line.split()[1]: line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert [states[check] for check in ("build", "parity", "quality", "latency")] == ["ok", "ok", "FAIL", "ok"]
