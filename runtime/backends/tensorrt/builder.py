"""The one engine builder: TensorRT 10.3 to 11, and TensorRT-RTX. The precision is in the graph it is given."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from onnx import ModelProto
from tqdm import tqdm

from twinsr.errors import TwinsrError
from twinsr.files import atomic_write
from twinsr.progress import progress_hidden
from twinsr.runtime.agreement import agreement_of
from twinsr.runtime.backends.onnx_library import onnx_runtime_problem
from twinsr.runtime.backends.onnx_runtime import OnnxSession
from twinsr.runtime.backends.tensorrt import library
from twinsr.runtime.backends.tensorrt.build_log import BuildLog
from twinsr.runtime.backends.tensorrt.cuda import Gpu
from twinsr.runtime.backends.tensorrt.engine_file import Engine
from twinsr.runtime.backends.tensorrt.session import EngineSession
from twinsr.runtime.graphs.fusing import in_fusable_form
from twinsr.runtime.graphs.graph import FULL_PRECISION, description_of, without_defaults
from twinsr.runtime.graphs.half import in_half

log = logging.getLogger(__name__)

NO_GPU_TARGET = "any SM86 card"
_one_build_at_a_time = threading.Lock()  # they share the logger


@dataclass(frozen=True)
class BuildOptions:
    half: bool = True
    workspace_megabytes: int | None = None
    timing_cache: Path | None = None
    checked: bool = True
    """Whether to compare it with ONNX Runtime."""


def build_engine(graph: ModelProto, gpu: Gpu | None, options: BuildOptions) -> tuple[Engine, BuildLog]:
    """Build a graph of one size. With a GPU, an engine that disagrees with ONNX Runtime is an error."""
    trt = library.load(gpu_present=bool(gpu))
    if not gpu and not library.is_rtx(trt):
        raise TwinsrError(
            "TensorRT builds on the GPU that will run the engine, and pycuda finds none: on the board, "
            "pip install '.[device]'; to check a build without a GPU, pip install '.[rtx]'"
        )
    graph = without_defaults(graph)
    source = in_half(in_fusable_form(graph)) if options.half else graph
    description, version = description_of(source), library.version(trt)
    assert description.size
    log.info("building %s at %s in %s with %s", description.name, description.size, description.precision, version)
    with _one_build_at_a_time, gpu.current() if gpu else nullcontext(), _transcript(trt) as transcript:
        try:
            plan = _build(trt, source, gpu, options, strongly_typed=True)
        except TwinsrError as error:
            if not hasattr(trt.BuilderFlag, "FP16"):
                raise
            log.info("%s; trying precision flags, since strong typing is incomplete before TensorRT 10.12", error)
            transcript.clear()
            plan = _build(trt, source, gpu, options, strongly_typed=False)
    build_log = BuildLog(transcript)
    facts: dict[str, Any] = {
        "tensorrt": version,
        "gpu": gpu.name if gpu else NO_GPU_TARGET,
        "kernels": len(build_log.kernels) or None,
        "activation_bytes": build_log.activation_bytes,
        "agreement_db": None,
    }
    if gpu and options.checked:
        if problem := onnx_runtime_problem():
            facts["unchecked"] = problem
            log.warning("the engine's pictures could not be checked, since %s", problem)
        else:
            facts["agreement_db"] = _agreement(Engine(plan, description, facts), graph, gpu)
    return Engine(plan, description, facts), build_log


@cache
def warn_not_cached(folder: Path) -> None:
    """Once for each folder."""
    log.warning("cannot write to %s, so the next run builds again: set TWINSR_CACHE to a writable folder", folder)


def _build(trt: ModuleType, graph: ModelProto, gpu: Gpu | None, options: BuildOptions, strongly_typed: bool) -> bytes:
    logger = library.logger(trt)
    builder = trt.Builder(logger)
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED) if strongly_typed else 0
    network = builder.create_network(flags)
    parser = trt.OnnxParser(network, logger)
    logger.take_error()
    if not parser.parse(graph.SerializeToString()):
        reason = parser.get_error(0).desc() if parser.num_errors else logger.take_error()
        raise TwinsrError(f"TensorRT cannot read the graph ({reason}): export it again with this twinsr")

    config = builder.create_builder_config()
    config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    if options.workspace_megabytes:
        config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, options.workspace_megabytes * 1_000_000)
    if library.is_rtx(trt):
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.CURRENT if gpu else trt.ComputeCapability.SM86, 0)
    if not strongly_typed:
        _ask_for_precision(trt, network, config, description_of(graph).precision, options.half)
    # TensorRT-RTX times no kernels, so it has nothing to cache.
    with (
        _timing_cache(config, None if library.is_rtx(trt) else options.timing_cache),
        _progress(trt) as monitor,
    ):
        config.progress_monitor = monitor
        plan = builder.build_serialized_network(network, config)
        if plan is None:
            raise TwinsrError(f"TensorRT cannot build the engine ({logger.take_error()}): try a smaller --size")
    return bytes(plan)


def _ask_for_precision(trt: ModuleType, network: Any, config: Any, precision: str, half: bool) -> None:
    """Weak typing: allow the low precisions, and pin what must stay wide. Integer layers keep their own types."""
    for flag, wanted in (("FP16", half), ("INT8", precision == "int8"), ("OBEY_PRECISION_CONSTRAINTS", True)):
        if wanted:
            config.set_flag(getattr(trt.BuilderFlag, flag))
    for layer in map(network.get_layer, range(network.num_layers)):
        wide = FULL_PRECISION in layer.name and layer.type != trt.LayerType.CAST
        if wide and layer.get_output(0).dtype == trt.float32:
            layer.precision = trt.float32
            layer.set_output_type(0, trt.float32)


def _agreement(engine: Engine, graph: ModelProto, gpu: Gpu) -> float:
    session = EngineSession(engine, gpu)
    try:
        return agreement_of(session, OnnxSession(graph), engine.description, "the engine and ONNX Runtime")
    finally:
        session.close()


@contextmanager
def _transcript(trt: ModuleType) -> Iterator[list[str]]:
    logger = library.logger(trt)
    logger.transcript = []
    try:
        yield logger.transcript
    finally:
        logger.transcript = None


@contextmanager
def _timing_cache(config: Any, path: Path | None) -> Iterator[None]:
    if path is None:
        yield
        return
    contents = b""
    with suppress(OSError):
        contents = path.read_bytes()
    timings = config.create_timing_cache(contents)
    if timings is None or not config.set_timing_cache(timings, ignore_mismatch=False):  # damaged, or another GPU's
        timings = config.create_timing_cache(b"")
        config.set_timing_cache(timings, ignore_mismatch=False)
    yield
    try:
        with atomic_write(path) as aside:
            aside.write_bytes(bytes(config.get_timing_cache().serialize()))
    except (TwinsrError, OSError):
        warn_not_cached(path.parent)


@contextmanager
def _interruption() -> Iterator[threading.Event]:
    """Ctrl-C sets the event, and is raised afterwards. TensorRT would swallow an exception in one of its callbacks."""
    interrupted = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield interrupted
        return
    signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if interrupted.is_set():
            raise KeyboardInterrupt from None


@contextmanager
def _progress(trt: ModuleType) -> Iterator[Any]:
    """A build can take minutes on a board, and must not look like a hang."""
    bar = tqdm(desc="building", bar_format="{desc} [{elapsed}]", leave=False, disable=progress_hidden())
    steps: dict[str, int] = {}

    class Monitor(trt.IProgressMonitor):  # type: ignore[name-defined]
        def phase_start(self, phase_name: str, parent_phase: str, num_steps: int) -> None:
            steps[phase_name] = num_steps
            if not parent_phase and bar.disable:
                log.info("%s", phase_name)

        def step_complete(self, phase_name: str, step: int) -> bool:
            bar.set_description_str(f"{phase_name}: {step + 1} of {steps.get(phase_name)}", refresh=False)
            bar.update()
            return not interrupted.is_set()

        def phase_finish(self, phase_name: str) -> None:
            steps.pop(phase_name, None)

    with bar, _interruption() as interrupted:
        yield Monitor()
