"""Compiles the SPIR-V modules that a program gave the driver, for every target."""

import os
import struct
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from drivers import SCORIA

TARGETS = ("avx512", "avx2", "imci", "gen9")
# From the SPIR-V specification.
HEADER_BYTES, OP_ENTRY_POINT, GL_COMPUTE = 20, 15, 5
# OpCapability AtomicFloat64AddEXT
DECLARES_DOUBLE_ATOMICS = struct.pack("<HHI", 17, 2, 6034)
# OpCapability CooperativeMatrixKHR
DECLARES_MATRICES = struct.pack("<HHI", 17, 2, 6022)


def entry_points(module):
    """The execution model and the name of each."""
    at = HEADER_BYTES
    while at < len(module):
        opcode, words = struct.unpack_from("<HH", module, at)
        if opcode == OP_ENTRY_POINT:
            (model,) = struct.unpack_from("<I", module, at + 4)
            yield model, module[at + 12 : module.index(0, at + 12)].decode()
        at += 4 * words


def complaint(path, entry, target):
    """Empty if it compiles. `scoria compile` validates the IR after each pass."""
    options = ("--target", target, "--entry", entry, "--emit", "stats")
    finished = subprocess.run(
        [SCORIA, "compile", *options, path], capture_output=True, text=True, check=False
    )
    status = finished.returncode
    return f"{target}: status {status}: {finished.stderr.strip()}" if status else ""


def compile_all(family, folder):
    """Prints a verdict, and counts it. It passes if there are modules and all compile."""
    dumped = sorted(folder.glob("*.spv"))
    # A matrix has its size from specialisation constants, which a module's file lacks.
    paths = [path for path in dumped if DECLARES_MATRICES not in path.read_bytes()]
    if left_out := len(dumped) - len(paths):
        print(f"skipped {family}: {left_out} modules with cooperative matrices")
    for path in paths:
        # Taichi declares, used or not, all that the device which it ran on has. Gen9 lacks this.
        path.write_bytes(path.read_bytes().replace(DECLARES_DOUBLE_ATOMICS, b"", 1))
    cases = [
        (path, entry, target)
        for path in paths
        for model, entry in entry_points(path.read_bytes())
        for target in TARGETS
        if target != "gen9" or model == GL_COMPUTE
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        complaints = list(filter(None, pool.map(lambda case: complaint(*case), cases)))
    passed = bool(cases) and not complaints
    verdict = f"{'ok' if passed else 'FAILED'} {family} {len(paths)} modules compile"
    print(*complaints, verdict, sep="\n")
    return Counter(
        passed=int(passed), failed=int(not passed), skipped=int(left_out > 0)
    )
