"""A run's losses, read one report late, so that reading them never holds up the device."""

from typing import Any

import torch
from torch import Tensor
from tqdm import tqdm

from twinsr.errors import TwinsrError
from twinsr.train.ranks import Ranks


class LossLog:
    def __init__(self, ranks: Ranks, curves: Any, bar: tqdm, most_skipped: int) -> None:
        """`curves` is a TensorBoard writer, or None. `most_skipped` steps in a row end the run."""
        self._ranks, self._curves, self._bar, self._most_skipped = ranks, curves, bar, most_skipped
        self._copied = torch.cuda.Event() if ranks.device.type == "cuda" else None
        self._report: tuple[int, list[str], Tensor] | None = None
        self.skipped = 0
        """Steps in a row, at the last report that was read."""

    def post(self, step: int, losses: dict[str, Tensor], skipped: Tensor) -> None:
        """Read the report before, and start this one on its way to the host. Every rank must call it."""
        self.catch_up()
        values = self._ranks.summed(torch.stack([*losses.values(), skipped / self._ranks.count]))
        self._report = step, list(losses), values.to("cpu", non_blocking=True)
        if self._copied:
            self._copied.record()

    def catch_up(self) -> None:
        if self._report is None:
            return
        if self._copied:
            self._copied.synchronize()
        (step, names, report), self._report = self._report, None
        *values, skipped = report.tolist()
        self.skipped = round(skipped)
        if self.skipped >= self._most_skipped:
            raise TwinsrError(
                f"the loss has not been finite since step {step - self.skipped + 1}, and nothing was saved after it: "
                "lower --learning-rate or use --precision fp32"
            )
        self._bar.set_postfix(loss=values[0], refresh=False)
        if self._curves:
            for name, value in zip(names, values, strict=True):
                self._curves.add_scalar(f"train/{name}", value, step)
