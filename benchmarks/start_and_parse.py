"""The time that --help takes, and the time and memory that a 1 GB log takes."""

import gzip
import json
import statistics
import sys
import tempfile
from pathlib import Path

from whole_command import WARPSWEEP, measure

SAMPLE = Path(__file__).parents[1] / "tests/workers/logs/backprop-ok.log.gz"
SMALLEST_TYPER_PROGRAM = "import typer; typer.run(lambda: None)"


def help_time(folder: Path) -> None:
    ours, peer = (
        statistics.median(measure([*command, "--help"], folder).wall_s for _ in range(11))
        for command in (WARPSWEEP, [sys.executable, "-c", SMALLEST_TYPER_PROGRAM])
    )
    print(f"--help: {ours:.2f} s, {ours / peer:.2f} x an empty Typer program")


def large_log(folder: Path) -> None:
    """A real log, with its last kernel repeated."""
    text = gzip.decompress(SAMPLE.read_bytes())
    start, end = text.rindex(b"GPGPU-Sim PTX: pushing"), text.rindex(b"GPGPU-Sim: *** exit")
    repeats = 2**30 // (end - start) + 1
    with (folder / "log").open("wb") as log:
        log.writelines([text[:start], *[text[start:end]] * repeats, text[end:]])
    ours = measure([*WARPSWEEP, "parse", "log", "--json"], folder)
    if (kernels := json.loads((folder / "output").read_text())["kernels"]) != repeats + 1:
        sys.exit(f"{kernels} kernels were read, of {repeats + 1}")
    peer = measure([sys.executable, "-c", "for line in open('log'): pass"], folder)
    print(
        f"a 1 GB log of {kernels} kernels: {ours.peak_mb:.0f} MB and {ours.wall_s:.0f} s, "
        f"{ours.wall_s / peer.wall_s:.1f} x the time of a bare loop over its lines"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        help_time(Path(name))
        large_log(Path(name))
