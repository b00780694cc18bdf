"""Two cameras' raw images in; rectified, upscaled images and their CameraInfo out."""

import time
from concurrent.futures import Future
from functools import partial

from rclpy.context import Context
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image

from twinsr.description import Size
from twinsr.errors import TwinsrError, first_line
from twinsr.ros.messages import blank_image, calibration_in, camera_info, encoding_of, nanoseconds, pixels_of
from twinsr.ros.parameters import Parameters
from twinsr.ros.stopping import interruptible
from twinsr.ros.subscription import MatchedSubscription
from twinsr.ros.synchroniser import Synchroniser
from twinsr.runtime import StereoUpscaler, Stream
from twinsr.runtime.rigs.calibration_files import Calibration

SIDES = ("left", "right")
_RESULTS_KEPT = 5
Pair = tuple[Image, Image]


class Enlarger:
    """Upscales the messages of one calibration, size and encoding, into messages that it uses again each time."""

    def __init__(self, parameters: Parameters, calibration: Calibration, like: Image) -> None:
        size, colour = Size(like.width, like.height), encoding_of(like).colour
        self._upscaler = StereoUpscaler(
            parameters.model,
            rig=calibration,
            region=parameters.region if any(parameters.region) else None,
            colour=colour,
            bits=parameters.bits or None,
            backend=parameters.backend,
            device=parameters.device,
        )
        try:
            rig = self._upscaler.output_rig(size, mono=colour == "grey").from_left()
        except TwinsrError:
            self.close()
            raise
        assert rig.size
        self._upscale = self._upscaler.sequence()
        self._images = [blank_image(rig.size, like.encoding) for _ in SIDES]
        self._infos = [camera_info(view, rig.size) for view in (rig.left, rig.right)]
        self.summary = f"{size} {like.encoding} to {rig.size}, baseline {rig.baseline:.4g}"

    def __call__(self, pair: Pair) -> list[tuple[Image, CameraInfo]]:
        self._upscale(*map(pixels_of, pair), out=list(map(pixels_of, self._images)))
        for given, image, info in zip(pair, self._images, self._infos, strict=True):
            image.header = info.header = given.header
        return list(zip(self._images, self._infos, strict=True))

    def close(self) -> None:
        self._upscaler.close()


class StereoNode(Node):
    def __init__(self, context: Context) -> None:
        super().__init__("twinsr", context=context)
        self._given = given = Parameters.declared_on(self)
        self._rig = Calibration(given.rig) if given.rig else None
        tolerance = round(given.approximate_sync_tolerance_seconds * 1e9) if given.approximate_sync else 0
        self._synchroniser: Synchroniser[Image] = Synchroniser(tolerance)
        self._infos: dict[str, CameraInfo] = {}
        self._opened_for: tuple | None = None
        self._enlarger: Enlarger | None = None
        self._problem = ""
        self._stream = Stream(self._publish, given.queue_size, when_full="drop")
        self._latest: Future | None = None
        self._counts = dict.fromkeys((*SIDES, "paired", "published", "failed"), 0)
        self._reported = time.monotonic(), dict(self._counts)

        self._outputs = []
        for index, side in enumerate(SIDES):
            MatchedSubscription(self, Image, f"{side}/image_raw", partial(self._on_image, index))
            if not self._rig:
                MatchedSubscription(self, CameraInfo, f"{side}/camera_info", partial(self._on_info, side))
            # Reliable, since that serves best-effort subscribers too.
            images = self.create_publisher(Image, f"upscaled/{side}/image_rect", _RESULTS_KEPT)
            infos = self.create_publisher(CameraInfo, f"upscaled/{side}/camera_info", _RESULTS_KEPT)
            self._outputs.append((images, infos))
        self.create_timer(given.report_seconds, self.report)

    def _on_info(self, side: str, info: CameraInfo) -> None:
        self._infos[side] = info

    def _on_image(self, side: int, image: Image) -> None:
        self._counts[SIDES[side]] += 1
        pair = self._synchroniser.add(side, nanoseconds(image), image)
        if not pair:
            return
        self._counts["paired"] += 1
        if not self._rig and len(self._infos) < len(SIDES):
            return
        shapes = [(image.width, image.height, image.encoding) for image in pair]
        wanted = (*shapes, *(calibration_in(self._infos[side]) for side in sorted(self._infos)))
        if wanted != self._opened_for:
            self._opened_for = wanted
            with interruptible():
                self._open(pair)
        elif self._enlarger:
            self._latest = self._stream.submit(pair)
        else:
            self._counts["failed"] += 1

    def _open(self, pair: Pair) -> None:
        """On the main thread, and with the first pair, so that a signal can stop an engine's build."""
        self._close_enlarger()
        left, right = (f"{image.width}x{image.height} {image.encoding}" for image in pair)
        try:
            if left != right:
                raise TwinsrError(f"the left image is {left} and the right {right}: set both cameras alike")
            self._enlarger = Enlarger(self._given, self._rig or Calibration(self._infos), pair[0])
        except TwinsrError as error:
            self._fail(error)
            return
        self._problem = ""
        self.get_logger().info(self._enlarger.summary)
        self._publish(pair)

    def _publish(self, pair: Pair) -> None:
        assert self._enlarger
        try:
            for publishers, messages in zip(self._outputs, self._enlarger(pair), strict=True):
                for publisher, message in zip(publishers, messages, strict=True):
                    publisher.publish(message)
        except Exception as error:  # nobody reads the stream's futures, so it would be lost there
            self._fail(error)
        else:
            self._problem = ""
            self._counts["published"] += 1

    def _fail(self, error: Exception) -> None:
        self._counts["failed"] += 1
        if self._problem != first_line(error):
            self._problem = first_line(error)
            self.get_logger().error(self._problem)

    def report(self) -> None:
        (since, before), now = self._reported, time.monotonic()
        self._reported = now, dict(self._counts)
        rates = {name: (count - before[name]) / (now - since) for name, count in self._counts.items()}
        counters = self._stream.counters
        latency = f"p50 {counters.p50_ms:.1f} ms, p95 {counters.p95_ms:.1f} ms" if counters.completed else "none yet"
        self.get_logger().info(
            f"pairs a second: {rates['paired']:.1f} in, {rates['published']:.1f} out; "
            f"latency: {latency}; "
            f"so far: {self._counts['published']} published, {counters.dropped} dropped, "
            f"{self._counts['failed']} failed, {self._synchroniser.unpaired} images unpaired"
        )
        if not rates["published"] and (reason := self._why_idle(rates)):
            self.get_logger().warning(reason)

    def _why_idle(self, rates: dict[str, float]) -> str:
        silent = [f"{side}/image_raw" for side in SIDES if not rates[side]]
        silent += [f"{side}/camera_info" for side in SIDES if not self._rig and side not in self._infos]
        if silent:
            return (
                f"nothing on {', '.join(map(self.resolve_topic_name, silent))}: start the camera, or remap the topics"
            )
        if not rates["paired"]:
            return "no left and right stamps match: set approximate_sync, or raise approximate_sync_tolerance_seconds"
        return self._problem

    def _close_enlarger(self) -> None:
        if self._latest and not self._latest.cancelled():
            self._latest.result()  # the stream keeps their order, so every earlier pair is done too
        if self._enlarger:
            self._enlarger.close()
        self._enlarger = self._latest = None

    def close(self) -> None:
        self._stream.close()
        self._close_enlarger()
        self.destroy_node()
