"""Taichi simulations. Each gives a function that advances a frame, and a field of results."""

import numpy as np
import taichi as ti


def vectors(array):
    field = ti.Vector.field(array.shape[1], ti.f32, len(array))
    field.from_numpy(array.astype(np.float32))
    return field


def fluid(rng):
    """The material point method: particles scatter to a grid by atomics, and gather from it."""
    count, cells, tick, stiffness = 32768, 256, 5e-5, 400
    positions = vectors(rng.uniform(0.2, 0.6, (count, 2)))
    velocities = vectors(rng.normal(0, 1, (count, 2)))
    gradients, volumes = ti.Matrix.field(2, 2, ti.f32, count), ti.field(ti.f32, count)
    volumes.fill(1)
    # Momentum and mass; then velocity.
    grid = ti.Vector.field(3, ti.f32, (cells, cells))

    @ti.func
    def neighbour(position, i, j):
        """A node near the position, the way to it, and its quadratic spline's weight."""
        node = int(position * cells - 0.5) + ti.Vector([i, j])
        way = node - position * cells
        far = abs(way)
        spline = ti.select(far < 0.5, 0.75 - far**2, 0.5 * (1.5 - far) ** 2)
        return node, way / cells, spline.x * spline.y

    @ti.kernel
    def step():
        for node in ti.grouped(grid):
            grid[node] = 0
        for p in positions:
            pressure = 4 * tick * stiffness * cells**2 * (1 - volumes[p])
            affine = gradients[p] + pressure * ti.Matrix.identity(ti.f32, 2)
            for i, j in ti.static(ti.ndrange(3, 3)):
                node, way, weight = neighbour(positions[p], i, j)
                momentum = velocities[p] + affine @ way
                grid[node] += weight * ti.Vector([momentum.x, momentum.y, 1])
        for node in ti.grouped(grid):
            velocity = grid[node].xy / max(grid[node].z, 1e-9) - ti.Vector(
                [0, 9.8 * tick]
            )
            velocity = ti.select(node < 3, max(velocity, 0), velocity)
            grid[node].xy = ti.select(node > cells - 4, min(velocity, 0), velocity)
        for p in positions:
            velocity, gradient = ti.Vector.zero(ti.f32, 2), ti.Matrix.zero(ti.f32, 2, 2)
            for i, j in ti.static(ti.ndrange(3, 3)):
                node, way, weight = neighbour(positions[p], i, j)
                velocity += weight * grid[node].xy
                gradient += 4 * cells**2 * weight * grid[node].xy.outer_product(way)
            velocities[p], gradients[p] = velocity, gradient
            positions[p] += tick * velocity
            volumes[p] *= 1 + tick * gradient.trace()

    return lambda: [step() for _ in range(10)], velocities


def gravity(rng):
    count, tick = 8192, 1e-3
    positions = vectors(rng.normal(0, 1, (count, 3)))
    velocities = vectors(np.zeros((count, 3)))

    @ti.kernel
    def step():
        for i in positions:
            pull = ti.Vector.zero(ti.f32, 3)
            for j in range(count):
                offset = positions[j] - positions[i]
                pull += offset / offset.norm(0.01) ** 3
            velocities[i] += tick * pull / count
        for i in positions:
            positions[i] += tick * velocities[i]

    return step, velocities


def heat(rng):
    size = 1024
    even, odd = ti.field(ti.f32, (size, size)), ti.field(ti.f32, (size, size))
    even.from_numpy(rng.uniform(0, 1, (size, size)).astype(np.float32))

    @ti.kernel
    def step(old: ti.template(), new: ti.template()):
        for i, j in old:
            above, below = old[max(i - 1, 0), j], old[min(i + 1, size - 1), j]
            left, right = old[i, max(j - 1, 0)], old[i, min(j + 1, size - 1)]
            new[i, j] = 0.2 * (old[i, j] + above + below + left + right)

    return lambda: [(step(even, odd), step(odd, even)) for _ in range(5)], even


SIMULATIONS = {"fluid": fluid, "gravity": gravity, "heat": heat}
