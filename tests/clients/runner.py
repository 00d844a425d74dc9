"""Runs other people's Vulkan programs on the driver, and checks or times them."""

import argparse
import os
import re
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import drivers
import modules
import packages
import timing
from families import FAMILIES


def parse_arguments():
    parser = argparse.ArgumentParser(prog="tests/clients/run", description=__doc__)
    add = parser.add_argument
    add("families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES))
    add(
        "--full",
        action="store_true",
        default="SCORIA_TEST_FULL" in os.environ,
        help="add the slow checks",
    )
    add("--time", action="store_true", help="time real jobs in place of the checks")
    add("--job", action="append", help="time only this job; may be repeated")
    add(
        "--against",
        default=",".join(drivers.RIVALS),
        help="what to time beside it: none, or some of %(default)s",
    )
    add("--manifest", type=Path, help="a driver in place of target/release/scoria")
    add("--device", default="Scoria", help="text in the name of that driver's device")
    options = parser.parse_args()

    options.against = [name for name in options.against.split(",") if name != "none"]
    jobs = [job for name in options.families or FAMILIES for job in jobs_of(name)]
    for kind, given, known in (
        ("family", options.families, FAMILIES),
        ("rival", options.against, drivers.RIVALS),
        ("job", options.job or (), jobs),
    ):
        for name in given:
            if name not in known:
                parser.error(f"no {kind} is named {name}; there are {', '.join(known)}")
    if not options.manifest and not drivers.SCORIA.exists():
        parser.error("scoria is not built: run 'cargo build --release --workspace'")
    return options


def jobs_of(name):
    return FAMILIES[name].jobs if name in FAMILIES else ()


def install(name):
    """Whether the family is now installed."""
    try:
        for package in (FAMILIES[name].python, *FAMILIES[name].installs):
            package.install()
    except packages.MissingInstallerError as error:
        print(f"skipped {name}: {error}")
        return False
    return True


def run_checks(name, driver, full, dump_folder):
    debug = "timings,validate" + f",dump={dump_folder}" * full
    status, output = driver.run(FAMILIES[name], *["--full"] * full, SCORIA_DEBUG=debug)
    output, compiled = re.subn(r"scoria: shader .* bytes in .*\n", "", output)
    passes = re.findall(r"^ok .*", output, re.MULTILINE)
    failures = len(re.findall(r"^FAILED ", output, re.MULTILINE))
    # Programs fall back silently, so the driver's own log must show that it was used.
    if status == 0 and passes and (compiled or not driver.is_scoria):
        print("\n".join(passes))
    else:
        print(output, end="")
        if not failures:
            progress = f"{len(passes)} checks and {compiled} shaders"
            print(f"FAILED {name}: exit status {status} after {progress}")
            failures = 1
    return Counter(passed=len(passes), failed=failures)


def check_family(name, driver, full):
    with tempfile.TemporaryDirectory() as folder:
        counts = run_checks(name, driver, full, folder)
        if full and driver.is_scoria:
            counts += modules.compile_all(name, Path(folder))
    return counts


def check(options, driver):
    device = os.environ.get("SCORIA_DEVICE", "cpu")
    names = options.families or [
        name
        for name, family in FAMILIES.items()
        if device in family.devices and (options.full or not family.slow)
    ]
    counts = Counter()
    for name in names:
        if install(name):
            counts += check_family(name, driver, options.full)
        else:
            counts["skipped"] += 1
    print(", ".join(f"{counts[key]} {key}" for key in ("passed", "failed", "skipped")))
    return counts["failed"] == 0


def time(options, driver):
    if set(options.against) - {"native"}:
        packages.PEERS.install()
    jobs = {}
    for name in options.families or FAMILIES:
        chosen = [job for job in jobs_of(name) if not options.job or job in options.job]
        if chosen and install(name):
            jobs[name] = chosen
    if not jobs:
        sys.exit("there is no job to time")
    return timing.compare(jobs, driver, options.against)


def main():
    sys.stdout.reconfigure(line_buffering=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options = parse_arguments()
    driver = drivers.BUILT
    if options.manifest:
        driver = drivers.from_manifest(options.manifest.resolve(), options.device)
    return 0 if (time if options.time else check)(options, driver) else 1


if __name__ == "__main__":
    sys.exit(main())
