"""Times jobs on Scoria and its rivals. docs/programs.md explains the figures."""

import json
import re
import sys
from collections import Counter
from statistics import median
from typing import NamedTuple

from drivers import RIVALS
from families import FAMILIES

OURS = "scoria"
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


def rows(family, results):
    """Each row's title, and its seconds on whatever ran it."""
    start_ups, compiling = Counter(), 0
    for job, measured in results.items():
        for part in measured[OURS].steady:
            steady = {name: one.steady[part] for name, one in measured.items()}
            yield f"{family} {job} {part}".strip(), steady
        start_ups.update({name: one.start_up for name, one in measured.items()})
        compiling += measured[OURS].compiling
    if not FAMILIES[family].cold_runs:
        return
    del start_ups["native"]
    means = {name: seconds / len(results) for name, seconds in start_ups.items()}
    yield f"{family}: start-up", means
    # A peer does not time its compiler, but the rest of start-up is the program's own.
    compiling /= len(results) * FAMILIES[family].cold_runs
    own = max(means[OURS] - compiling, 0)
    shares = {name: max(seconds - own, 0) for name, seconds in means.items()}
    yield f"{family}: driver's share", shares | {OURS: compiling}


def print_table(table, rivals):
    def cell(seconds, ours):
        if seconds is None:
            return ""
        ratio = f" ({seconds / ours:.2f}x)" if ours > 0 else ""
        return f"{seconds * 1000:,.1f}{ratio}"

    lines = [["Milliseconds (over Scoria's)", "Scoria", *rivals]]
    for title, seconds in table:
        ours = seconds[OURS]
        cells = [cell(seconds.get(name), ours) for name in rivals]
        lines.append([title, f"{ours * 1000:,.1f}", *cells])
    first, *widths = (max(map(len, column)) for column in zip(*lines))
    lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
    for title, *cells in lines:
        print(
            "|", " | ".join([title.ljust(first), *map(str.rjust, cells, widths)]), "|"
        )


def compare(jobs, driver, rivals):
    """Times each family's jobs, prints the table, and returns whether every job ran."""
    table, complete = [], True
    for family, names in jobs.items():
        able = [name for name in rivals if name in FAMILIES[family].rivals]
        runners = {OURS: driver} | {name: RIVALS[name] for name in able}
        results = {}
        for job in names:
            print(f"timing {family} {job}", file=sys.stderr)
            # An untimed run brings the program's files into memory.
            measure(driver, family, job)
            measured = {name: measure(runners[name], family, job) for name in runners}
            if all(measured.values()):
                results[job] = measured
            else:
                complete = False
        if results:
            table += rows(family, results)
    print_table(table, rivals)
    return complete
