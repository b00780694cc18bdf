"""Quality against latency at x4, beside the peers."""

from pathlib import Path

from matplotlib.figure import Figure

# KITTI 2015 PSNR, and seconds for a 320x180 pair in eager PyTorch on a machine where the yardstick took 2.9 s.
_PEERS = {
    "SPAN (one view)": (26.08, 0.24),
    "NAFSSR-T": (26.58, 2.8),
    "NAFRSSR-M": (26.57, 3.4),
    "CVHSSR-T": (26.78, 5.0),
}
_PEERS_YARDSTICK_SECONDS = 2.9


def plot(ours: dict[str, tuple[float, float]], path: Path) -> None:
    """`ours` holds each model's PSNR, and its time as a share of the yardstick's in the same run."""
    peers = {name: (psnr, seconds / _PEERS_YARDSTICK_SECONDS) for name, (psnr, seconds) in _PEERS.items()}
    figure = Figure((6.4, 3.8), layout="constrained")
    axes = figure.subplots()
    for label, points, colour in (("twinsr", ours, "#0b62c4"), ("peers, timed on another machine", peers, "#777777")):
        axes.scatter(
            [time for _, time in points.values()], [psnr for psnr, _ in points.values()], c=colour, label=label
        )
        for name, (psnr, time) in points.items():
            offset = (0, -13 if name.startswith(("NAFRSSR", "SPAN")) else 6)
            axes.annotate(name, (time, psnr), xytext=offset, textcoords="offset points", ha="center", color=colour)
    axes.set(
        xscale="log",
        xlabel="time for a 320x180 pair (the yardstick's NAFSSR-T = 1)",
        ylabel="PSNR on KITTI 2015, x4 (dB)",
    )
    axes.margins(0.12)
    axes.grid(alpha=0.25)
    axes.legend(loc="upper left")
    figure.savefig(path, dpi=110)
