"""Adapting to every wide + tele pair in a folder, with the pairs shared among torchrun's ranks."""

import logging
from datetime import timedelta
from pathlib import Path

from twinsr.console import printable
from twinsr.datasets import find_dual_lens_shots
from twinsr.errors import TwinsrError
from twinsr.files import refuse_overwriting
from twinsr.images import read_picture, write_pictures
from twinsr.pairing import Pair
from twinsr.runtime.dual_lens.adapted_pair import AdaptedPair
from twinsr.runtime.dual_lens.options import DEFAULT_ADAPTATION, Adaptation
from twinsr.runtime.dual_lens.shot import check_scale
from twinsr.train.ranks import joined

log = logging.getLogger(__name__)


def adapt_folder(
    data: Path,
    out: Path = Path("runs/dual-lens"),
    scale: int = 2,
    no_fusion: bool = False,
    device: str = "auto",
    adaptation: Adaptation = DEFAULT_ADAPTATION,
) -> None:
    """Adapt to each wide + tele pair in a folder, and write NAME.png and the lens profile NAME.safetensors.

    Args:
        data: A folder of pairs, such as NAME/wide.png and NAME/tele.png.
        out: The folder to write to. Pairs whose files are already there are left alone.
        scale: 2 or 4.
        no_fusion: Leave the tele's own detail out of the pictures.
        device: auto, cpu or cuda.
    """
    shots = find_dual_lens_shots(data)
    check_scale(scale)
    refuse_overwriting([path for pair in shots.values() for path in pair], [out / f"{name}.png" for name in shots])
    with joined(device, patience=timedelta(days=7)) as ranks:  # one rank may finish hours before another
        failures = 0
        for name in list(shots)[ranks.rank :: ranks.count]:
            try:
                _adapt_one(shots[name], out / name, scale, not no_fusion, adaptation, str(ranks.device))
            except TwinsrError as error:
                failures += 1
                log.error("%s", printable(f"{name}: {error}"))
        failures = sum(ranks.gathered(failures))
    if failures:
        raise TwinsrError(f"{failures} of {len(shots)} pairs failed, as named above: the rest are in {out}")


def _adapt_one(pair: Pair, stem: Path, scale: int, fusion: bool, adaptation: Adaptation, device: str) -> None:
    target = Path(f"{stem}.png")
    if target.exists():
        log.info("%s is already there", printable(str(target)))
        return
    pictures = list(map(read_picture, pair))
    with AdaptedPair(pictures[0].pixels, pictures[1].pixels, scale, adaptation, device) as adapted:
        adapted.profile.save(f"{stem}.safetensors")
        write_pictures({target: pictures[adapted.wide_index].enlarged(adapted.enlarged(fusion), scale)})
    log.info("wrote %s on %s", printable(str(target)), device)
