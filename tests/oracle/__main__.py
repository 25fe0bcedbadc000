"""Runs generated scenarios on a server and on Java's DirectRunner, and compares them.

Fails if any differ, or if none agree. Logs go to target/oracle/.
"""

import argparse
import contextlib
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import ROOT
from harness.server import Server, binary
from harness.toolchains import java_classpath
from oracle.batch import FAMILIES, batches
from oracle.client import Client, ClientError
from oracle.runners import on_direct_runner, on_server
from oracle.verdict import Verdict, comparison, verdict

# Only a guard against hangs: a job takes a few seconds.
JOB_SECONDS = 30
LAST_SEED = 2**31 - 1


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m oracle", description=__doc__)
    add = parser.add_argument
    add("first", type=int, metavar="FIRST_SEED", help="1 or more")
    add("count", type=int, metavar="COUNT", help="how many seeds to run")
    add(
        "families",
        nargs="?",
        type=lambda names: names.split(","),
        default=FAMILIES,
        metavar="FAMILY",
        help=f"one of {', '.join(FAMILIES)}, or several with commas; by default all",
    )
    add("--timeout", type=int, default=JOB_SECONDS, help="seconds for one job")
    add("--output", type=Path, default=ROOT / "target/oracle", help="a folder for logs")
    arguments = parser.parse_intermixed_args()
    if min(arguments.first, arguments.count, arguments.timeout) < 1:
        parser.error("FIRST_SEED, COUNT and --timeout must be at least 1")
    if arguments.first + arguments.count - 1 > LAST_SEED:
        parser.error(f"the last seed is {LAST_SEED}")
    if unknown := [name for name in arguments.families if name not in FAMILIES]:
        parser.error(f"no family {unknown[0]!r}; there are {', '.join(FAMILIES)}")
    return arguments


def compare(arguments: argparse.Namespace) -> Iterator[tuple[str, Verdict]]:
    """Gives each scenario's family and verdict, and prints those that differ."""
    program = binary()
    classpath = java_classpath(Path(__file__).parent / "java")
    logs: Path = arguments.output
    logs.mkdir(parents=True, exist_ok=True)
    (logs / "server.log").write_text("")
    seeds = range(arguments.first, arguments.first + arguments.count)

    def client(name: str) -> contextlib.closing[Client]:
        log = logs / f"{name}.log"
        return contextlib.closing(Client(classpath, log, arguments.timeout))

    # At an interrupt the clients go first, which ends the thread, and then the server.
    with (
        Server(program, logs / "server.log") as server,
        ThreadPoolExecutor(1) as thread,
        client("direct") as direct,
        client("portable") as portable,
    ):
        for batch in batches(seeds, arguments.families):
            running = thread.submit(on_server, portable, server, batch)
            twice = [on_direct_runner(direct, batch) for _ in range(2)]
            outcomes = zip(batch.seeds, *twice, running.result(), strict=True)
            for seed, expected, again, got in outcomes:
                found = verdict(expected, again, got)
                if found is Verdict.DIFFER:
                    heading = f"{batch.family} {seed}: {expected.description}"
                    print(heading, *comparison(expected, got), sep="\n  ", flush=True)
                yield batch.family, found


def main() -> int:
    arguments = parse_arguments()
    try:
        verdicts = Counter(compare(arguments))
    except (ClientError, OSError, RuntimeError) as error:
        print(error, file=sys.stderr)
        return 2
    for family in arguments.families:
        counts = [f"{verdicts[family, kind]} {kind}" for kind in Verdict]
        print(f"{family}: {', '.join(counts)}")
    total = Counter(found for _, found in verdicts.elements())
    agree, differ = total[Verdict.AGREE], total[Verdict.DIFFER]
    print(f"{agree} of {agree + differ} scenarios agree")
    return 0 if agree and not differ else 1


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
