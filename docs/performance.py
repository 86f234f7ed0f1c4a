"""Draws performance.svg. Usage: cubatch-bench --json | python3 docs/performance.py CAPTION"""

import json
import sys
from pathlib import Path

from matplotlib import rcParams
from matplotlib.figure import Figure

ROWS = {
    "small_vs_processes": "4 KiB jobs: a context for each process",
    "small_vs_threads": "4 KiB jobs: threads in one context",
    "small_vs_mps": "4 KiB jobs: MPS",
    "small_vs_mps_batched": "4 KiB jobs: MPS, batched by each process",
    "stacked_vs_mps_batched": "4 KiB items in stacks: MPS, batched by each process",
    "sync_vs_mps": "4 KiB jobs, one in flight each: MPS",
    "video_vs_opencv": "1080p video: OpenCV on all cores",
    "video_vs_torch_mps": "1080p video: PyTorch under MPS",
    "resident_vs_npp": "Resident frames: NPP",
    "ragged_vs_cub_one_call": "Ragged min and max: CUB, one call",
    "ragged_vs_cub": "Ragged min and max: CUB, in pieces",
}
FASTER, SLOWER = "#2a6fb0", "#c8582b"


def main(caption: str) -> None:
    measured = json.load(sys.stdin)["ratios"]
    ratios = [measured[key] for key in ROWS]
    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "cubatch"})
    figure = Figure((8.5, 4), layout="constrained")
    axes = figure.subplots()
    colours = [FASTER if ratio >= 1 else SLOWER for ratio in ratios]
    bars = axes.barh(list(ROWS.values()), [r - 1 for r in ratios], 0.6, left=1, color=colours)
    axes.bar_label(bars, [f"{ratio:.{1 if ratio >= 2 else 2}f}" for ratio in ratios], padding=4)
    axes.set_xscale("log")
    axes.set_xlim(min(0.5, 0.6 * min(ratios)), 1.6 * max(ratios))
    axes.set_xticks([1, 2, 5, 10, 20], ["1", "2", "5", "10", "20"])
    axes.minorticks_off()
    axes.invert_yaxis()
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel(f"cubatch's rate over the peer's ({caption})")
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(Path(__file__).with_suffix(".svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main(sys.argv[1])
