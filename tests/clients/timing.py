"""Times jobs on Scoria and its rivals. docs/programs.md explains the figures."""

import json
import re
import sys
from statistics import median
from typing import NamedTuple

from drivers import RIVALS
from families import FAMILIES

SECONDS_IN = {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3, "s": 1}


class Measurement(NamedTuple):
    # The seconds that a round takes once warm, for each part of the job.
    steady: dict[str, float]
    # How much longer the first rounds took, starting the program and the device included.
    start_up: float
    # The sum of Scoria's own timings of its compiler.
    compiling: float


def measure(driver, family, job):
    """None if the job failed."""
    status, output = driver.run(FAMILIES[family], "--job", job, SCORIA_DEBUG="timings")
    report = re.search(r"^rounds (.*)", output, re.MULTILINE)
    if status != 0 or not report:
        print(f"{output}FAILED {family} {job}: exit status {status}", file=sys.stderr)
        return None
    rounds = json.loads(report[1])
    steady = {part: median(seconds[1:]) for part, seconds in rounds.items()}
    start_up = sum(rounds[part][0] - steady[part] for part in rounds)
    compiles = re.findall(r"scoria: shader .* bytes in (\d+)(\w+),", output)
    compiling = sum(int(count) * SECONDS_IN[unit] for count, unit in compiles)
    return Measurement(steady, start_up, compiling)


def rows(title, ours, theirs):
    """Each row's title, Scoria's seconds, and the seconds of each rival that has any."""
    for part, seconds in ours.steady.items():
        others = {name: other.steady[part] for name, other in theirs.items()}
        yield f"{title} {part}".strip(), seconds, others
    peers = {name: other for name, other in theirs.items() if name != "native"}
    start_ups = {name: peer.start_up for name, peer in peers.items()}
    yield f"{title}: start-up", ours.start_up, start_ups
    # A peer does not time its compiler, but the rest of start-up is the program's own.
    own = max(ours.start_up - ours.compiling, 0)
    shares = {name: max(seconds - own, 0) for name, seconds in start_ups.items()}
    yield f"{title}: driver's share", ours.compiling, shares


def print_table(table, rivals):
    def cell(seconds, ours):
        if seconds is None:
            return ""
        ratio = f" ({seconds / ours:.2f}x)" if ours > 0 else ""
        return f"{seconds * 1000:,.1f}{ratio}"

    lines = [["Milliseconds (over Scoria's)", "Scoria", *rivals]]
    for title, ours, others in table:
        cells = [cell(others.get(name), ours) for name in rivals]
        lines.append([title, f"{ours * 1000:,.1f}", *cells])
    first, *widths = (max(map(len, column)) for column in zip(*lines))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    for title, *cells in lines:
        print(
            "|", " | ".join([title.ljust(first), *map(str.rjust, cells, widths)]), "|"
        )


def compare(jobs, driver, rivals):
    """Prints the table, and returns whether every job ran."""
    table, complete = [], True
    for family, job in jobs:
        able = {
            name: RIVALS[name] for name in rivals if name in FAMILIES[family].rivals
        }
        results = {}
        for name, runner in ({"scoria": driver} | able).items():
            print(f"timing {family} {job} on {name}", file=sys.stderr)
            if result := measure(runner, family, job):
                results[name] = result
            else:
                complete = False
        if ours := results.pop("scoria", None):
            table += rows(f"{family} {job}", ours, results)
    print_table(table, rivals)
    return complete
