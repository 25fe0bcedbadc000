"""Shows that costs stay bounded: under a budget, at a larger scale, and over time.

  spill     jobs far larger than a budget of 256 MiB, beside the same jobs in memory
  scaling   time for each element at scale 10 over that at scale 1, and then `growth`
  growth    four shapes of pipeline whose cost must not grow with what they have seen
  jobs      what the server holds after 500 tiny jobs, and after 5,000
  soak      memory and CPU in each tenth of a long stream with state and a side input

`spill` takes a few minutes and 20 GB of disk. FRESNEL names the binary to measure.
"""

import argparse
import shutil
import subprocess
import sys
import time

import growth
import soak
from race import GO, command, measure

from harness.server import Server, binary

BUDGET = "--memory_budget=256MiB"
# Scale 1 is about 200 MB for each.
LARGE_SCALES = {"go/bulk": 40, "go/hotkey": 20, "go/shuffle": 20, "go/bags": 10}
LIMIT_SECONDS = 1800
TINY_JOBS = 5000


def per_scale(workload: str, scale: float, *flags: str) -> tuple[float, float]:
    """Seconds for each unit of scale, and the server's peak MiB."""
    cost = measure(binary(), workload, scale, LIMIT_SECONDS, flags)
    if not cost:
        sys.exit(f"Fresnel did not complete {workload}.")
    return cost.seconds / scale, cost.mib


def spill() -> None:
    print(f"{'workload':14}{'scale':>8}{'seconds':>10}{'peak MiB':>10}  time per byte")
    for workload, scale in LARGE_SCALES.items():
        in_memory, _ = per_scale(workload, 2)
        spilling, mib = per_scale(workload, scale, BUDGET)
        figures = f"{scale:8}{spilling * scale:10.1f}{mib:10.0f}"
        print(f"{workload:14}{figures}  {spilling / in_memory:.2f}x", flush=True)


def scaling() -> None:
    print(f"{'workload':14}{'seconds at 1':>14}  time per element at 10")
    for workload in (f"go/{name}" for name in GO.split() if name != "latency"):
        small, large = (per_scale(workload, scale)[0] for scale in (1, 10))
        print(f"{workload:14}{small:14.2f}  {large / small:.2f}x", flush=True)


def jobs() -> None:
    with Server(binary(), flags=soak.WITH_DASHBOARD) as server:
        for done, total in ((0, TINY_JOBS // 10), (TINY_JOBS // 10, TINY_JOBS)):
            words = command("go/tiny", (total - done) / 100, server.endpoint)
            subprocess.run(words, capture_output=True, check=True)
            time.sleep(2)  # The allocator gives memory back after a moment.
            print(f"after {total} jobs: {soak.holdings(server)}", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option = parser.add_argument
    parts = ["spill", "scaling", "growth", "jobs", "soak"]
    option("part", nargs="?", choices=parts, default="spill")
    shapes = list(growth.SHAPES)
    option("--shapes", nargs="+", choices=shapes, default=shapes, help="of growth")
    option("--scale", type=float, default=1, help="multiplies the sizes in growth")
    option("--minutes", type=float, default=60, help="of the soak (default: 60)")
    options = parser.parse_args()
    if options.scale <= 0 or options.minutes <= 0:
        parser.error("--scale and --minutes must be above 0")
    return options


def main() -> None:
    options = parse_options()
    if options.part != "growth" and not shutil.which("go"):
        print("Go is not installed: leaving out the memory benchmarks.")
        return
    match options.part:
        case "spill":
            spill()
        case "scaling":
            scaling()
            growth.run(options.shapes, options.scale)
        case "growth":
            growth.run(options.shapes, options.scale)
        case "jobs":
            jobs()
        case "soak":
            soak.run(options.minutes)


if __name__ == "__main__":
    main()
