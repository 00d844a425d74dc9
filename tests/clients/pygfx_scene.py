"""Draws scenes with pygfx and checks the pictures against what NumPy works out."""

import sys
import tempfile

import numpy as np
import pygfx as gfx
from rendercanvas.offscreen import RenderCanvas

import pygfx_gallery
from harness import (
    REFERENCE_DRIVER,
    options,
    require_device,
    run,
    run_program,
    time_rounds,
)
from pictures import assert_alike

WIDTH, HEIGHT = 96, 64
# The centre of each pixel, in the world: one unit to a pixel, with y upwards.
X, Y = np.meshgrid(
    np.arange(WIDTH) + 0.5 - WIDTH / 2, HEIGHT / 2 - 0.5 - np.arange(HEIGHT)
)


def draw(*things):
    """The things over black, as linear colours."""
    scene = gfx.Scene().add(gfx.Background.from_color("#000"), *things)
    camera = gfx.OrthographicCamera(WIDTH, HEIGHT, depth_range=(1, 200))
    camera.local.z = 100
    canvas = RenderCanvas(size=(WIDTH, HEIGHT), pixel_ratio=1)
    renderer = gfx.WgpuRenderer(
        canvas, pixel_ratio=1, pixel_filter="nearest", ppaa="none"
    )
    canvas.request_draw(lambda: renderer.render(scene, camera))
    return to_linear(np.asarray(canvas.draw())[..., :3] / 255), renderer


def to_linear(srgb):
    return np.where(srgb <= 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def assert_colours(picture, where, expected, tolerance=0.012):
    assert where.sum() >= 20, "too few pixels are checked"
    expected = np.broadcast_to(expected, picture.shape)
    np.testing.assert_allclose(picture[where], expected[where], atol=tolerance)


def lit_sphere_through_a_textured_wall(rng):
    radius, wall_depth = 28, 14
    texels = rng.integers(256, size=(8, 10, 4), dtype=np.uint8)
    texels[..., 3] = 255
    pattern = gfx.TextureMap(gfx.Texture(texels, dim=2), filter="nearest")
    wall = gfx.Mesh(gfx.plane_geometry(80, 48), gfx.MeshBasicMaterial(map=pattern))
    wall.local.z = wall_depth
    matt = gfx.MeshPhongMaterial(color="#f0f", specular="#000", pick_write=True)
    sphere = gfx.Mesh(gfx.sphere_geometry(radius, 64, 32), matt)
    towards_light = np.array([0.48, 0.6, 0.64])
    light = gfx.DirectionalLight(intensity=np.pi)
    light.local.position = towards_light
    picture, renderer = draw(sphere, wall, light)

    depth = np.sqrt(np.maximum(radius**2 - X**2 - Y**2, 0))
    lambert = np.maximum(np.dstack([X, Y, depth]) @ towards_light / radius, 0)
    assert_colours(
        picture, depth > wall_depth + 1, lambert[..., None] * [1, 0, 1], 0.03
    )
    is_wall = (abs(X) < 40) & (abs(Y) < 24)
    rows, columns = ((24 - Y) // 6).astype(int) % 8, ((X + 40) // 8).astype(int) % 10
    expected = to_linear(texels[rows, columns, :3] / 255)
    assert_colours(picture, is_wall & (depth < wall_depth - 1), expected)
    assert_colours(picture, ~is_wall & (depth == 0), 0)
    assert renderer.get_pick_info((WIDTH / 2, HEIGHT / 2))["world_object"] is sphere


def lines_and_points(_rng):
    path = gfx.Geometry(positions=[(-40, -20, 0), (0, -20, 0), (30, 10, 0)])
    line = gfx.Line(path, gfx.LineMaterial(thickness=6, color="#0f0", aa=True))
    centres = [(-30, 15, 0), (0, 18, 0)]
    dots = gfx.PointsMaterial(size=16, color="#f00", aa=True)
    picture, _ = draw(line, gfx.Points(gfx.Geometry(positions=centres), dots))

    along = np.clip((X + Y + 20) / 2, 0, 30)
    from_line = np.minimum(
        np.hypot(X - np.clip(X, -40, 0), Y + 20), np.hypot(X - along, Y + 20 - along)
    )
    from_dots = np.min([np.hypot(X - x, Y - y) for x, y, _ in centres], axis=0)
    assert_colours(picture, from_line < 2, [0, 1, 0])
    assert_colours(picture, from_dots < 7, [1, 0, 0])
    assert_colours(picture, (from_line > 4.5) & (from_dots > 9.5), 0)


def translucent_panes(_rng):
    def pane(colour, x, z):
        glass = gfx.MeshBasicMaterial(color=colour, opacity=0.5, alpha_mode="blend")
        mesh = gfx.Mesh(gfx.plane_geometry(40, 40), glass)
        mesh.local.position = (x, 0, z)
        return mesh

    picture, _ = draw(pane("#00f", 10, 5), pane("#f00", -10, 0))
    is_red, is_blue = ((abs(X - x) < 20) & (abs(Y) < 20) for x in (-10, 10))
    expected = np.dstack([is_red * (0.5 - 0.25 * is_blue), 0 * X, is_blue * 0.5])
    assert_colours(picture, np.full(X.shape, True), expected)


def require_adapter():
    require_device([gfx.renderers.wgpu.get_shared().adapter.info["device"]])


def gallery(_rng):
    with tempfile.NamedTemporaryFile(suffix=".npy") as file:
        run_program(
            sys.executable, pygfx_gallery.__file__, file.name, **REFERENCE_DRIVER
        )
        assert_alike(pygfx_gallery.prepare()(), np.load(file.name))


def time_job(_name):
    def prepare():
        require_adapter()
        return pygfx_gallery.prepare()

    return time_rounds(prepare)


def main():
    if not options().job:
        require_adapter()
    checks = (lit_sphere_through_a_textured_wall, lines_and_points, translucent_panes)
    return run("pygfx", checks, slow_checks=[gallery], time_job=time_job)


if __name__ == "__main__":
    sys.exit(main())
