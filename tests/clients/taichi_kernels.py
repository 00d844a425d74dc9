"""Runs ordinary Taichi kernels on Vulkan and checks them against numpy."""

import sys

import numpy as np
import taichi as ti

from harness import (
    assert_close,
    offered_devices,
    options,
    require_device,
    run,
    time_rounds,
    variant,
)
from taichi_simulations import SIMULATIONS

# A prime, so that the last group of every dispatch is partly filled.
COUNT = 100_003


def field_of(array):
    field = ti.field({"f": ti.f32, "i": ti.i32}[array.dtype.kind], array.shape)
    field.from_numpy(array)
    return field


def floats(rng, low, high, shape=COUNT):
    return rng.uniform(low, high, shape).astype(np.float32)


def scaled_sum_of_fields(rng):
    x, y = floats(rng, -1, 1), floats(rng, -1, 1)
    x_field, y_field = field_of(x), field_of(y)

    @ti.kernel
    def accumulate(scale: ti.f32):
        for i in x_field:
            y_field[i] += scale * x_field[i]

    accumulate(2.5)
    assert_close(y_field.to_numpy(), 2.5 * x + y, 1e-6)


def atomic_reductions(rng):
    # Whole numbers, whose floating-point sum is exact in any order.
    values = rng.integers(-50, 100, COUNT, dtype=np.int32)
    field = field_of(values)

    @ti.kernel
    def float_sum() -> ti.f32:
        total = 0.0
        for i in field:
            total += ti.cast(field[i], ti.f32)
        return total

    @ti.kernel
    def largest_product() -> ti.i32:
        largest = 0
        for i in field:
            ti.atomic_max(largest, field[i] * i)
        return largest

    np.testing.assert_equal(float_sum(), values.sum())
    np.testing.assert_equal(largest_product(), (values * np.arange(COUNT)).max())


def atomic_histogram(rng):
    values = rng.binomial(63, 0.4, COUNT).astype(np.int32)
    field, bins = field_of(values), ti.field(ti.i32, 64)

    @ti.kernel
    def count():
        for i in field:
            bins[field[i]] += 1

    count()
    np.testing.assert_array_equal(bins.to_numpy(), np.bincount(values, minlength=64))


def heat_stencil(rng):
    rows, columns = 131, 77
    heat = floats(rng, 0, 1, (rows, columns))
    current, following = field_of(heat), field_of(heat)

    @ti.kernel
    def diffuse(old: ti.template(), new: ti.template()):
        for i, j in ti.ndrange((1, rows - 1), (1, columns - 1)):
            around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
            new[i, j] = 0.5 * old[i, j] + 0.125 * around

    for _ in range(10):
        diffuse(current, following)
        current, following = following, current
        around = heat[:-2, 1:-1] + heat[2:, 1:-1] + heat[1:-1, :-2] + heat[1:-1, 2:]
        heat[1:-1, 1:-1] = 0.5 * heat[1:-1, 1:-1] + 0.125 * around
    assert_close(current.to_numpy(), heat, 1e-5)


def maths_functions(rng):
    @ti.func
    def power(x):
        return x**1.7

    @ti.func
    def angle(x):
        return ti.atan2(x, 0.7)

    # Each tolerance covers the error that Vulkan allows the function on this range.
    functions = (
        (ti.sin, np.sin, 2**-11),
        (ti.cos, np.cos, 2**-11),
        (ti.exp, np.exp, 2e-6),
        (ti.log, np.log, 1e-6),
        (ti.sqrt, np.sqrt, 1e-6),
        (ti.tanh, np.tanh, 1e-5),
        (ti.floor, np.floor, 0),
        (power, lambda x: x**1.7, 1e-5),
        (angle, lambda x: np.arctan2(x, 0.7), 2**-11),
    )
    x = floats(rng, 0.01, 3)
    results = np.zeros((len(functions), COUNT), np.float32)

    @ti.kernel
    def evaluate(inputs: ti.types.ndarray(), outputs: ti.types.ndarray()):
        for i in inputs:
            for row in ti.static(range(len(functions))):
                outputs[row, i] = functions[row][0](inputs[i])

    evaluate(x, results)
    for row, (_, reference, tolerance) in enumerate(functions):
        expected = reference(x.astype(np.float64))
        assert_close(results[row], expected, tolerance, f"function {row}")


def divergent_loop(_rng):
    count, limit = 5003, 150
    lengths = ti.field(ti.i32, count)

    @ti.kernel
    def collatz():
        for i in lengths:
            n, steps = i + 1, 0
            while n != 1:
                if steps == limit:
                    break
                if n % 2 == 0:
                    n //= 2
                else:
                    n = 3 * n + 1
                steps += 1
            lengths[i] = steps

    collatz()
    n, steps = np.arange(1, count + 1), np.zeros(count, np.int32)
    for _ in range(limit):
        steps += n != 1
        n = np.select([n == 1, n % 2 == 0], [n, n // 2], 3 * n + 1)
    np.testing.assert_array_equal(lengths.to_numpy(), steps)


def particle_forces(rng):
    count = 301
    points = floats(rng, -1, 1, (count, 3))
    positions = ti.Vector.field(3, ti.f32, count)
    forces = ti.Vector.field(3, ti.f32, count)
    positions.from_numpy(points)

    @ti.func
    def pull(offset):
        return offset / offset.norm(0.01) ** 3

    @ti.kernel
    def attract():
        for i in positions:
            force = ti.Vector([0.0, 0.0, 0.0])
            for j in range(count):
                force += pull(positions[j] - positions[i])
            forces[i] = force

    attract()
    offsets = points[np.newaxis].astype(np.float64) - points[:, np.newaxis]
    squares = (offsets**2).sum(axis=2, keepdims=True) + 0.01
    assert_close(forces.to_numpy(), (offsets / squares**1.5).sum(axis=1), 1e-5)


def start(arch):
    if arch == ti.vulkan:
        # Taichi does not say which device it took, so no other may be on offer.
        require_device(offered_devices())
    ti.init(arch=arch, enable_fallback=False, offline_cache=False)
    # TI_ARCH in the environment overrides the argument above.
    if ti.cfg.arch != arch:
        sys.exit(f"Taichi started on {ti.cfg.arch}, not on {arch}")


def simulation(_rng, name):
    results = []
    for arch in (ti.x64, ti.vulkan):
        start(arch)
        frame, state = SIMULATIONS[name](np.random.default_rng(1))
        frame()
        results.append(state.to_numpy())
    expected, actual = results
    assert_close(actual, expected, 1e-3)


def time_job(name):
    def prepare():
        start(ti.x64 if options().native else ti.vulkan)
        frame, _ = SIMULATIONS[name](np.random.default_rng(1))
        return lambda: (frame(), ti.sync())

    return time_rounds(prepare)


def main():
    if not options().job:
        start(ti.vulkan)
    checks = (
        scaled_sum_of_fields,
        atomic_reductions,
        atomic_histogram,
        heat_stencil,
        maths_functions,
        divergent_loop,
        particle_forces,
    )
    slow = [variant(simulation, name) for name in SIMULATIONS]
    return run("taichi", checks, slow_checks=slow, time_job=time_job)


if __name__ == "__main__":
    sys.exit(main())
