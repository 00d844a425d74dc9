"""A scene as pygfx's users write them. As a program, it saves a frame to the named file."""

import sys

import numpy as np
import pygfx as gfx
from rendercanvas.offscreen import RenderCanvas


def exhibits(rng):
    texels = rng.integers(64, 256, (16, 16, 4), np.uint8).repeat(16, 0).repeat(16, 1)
    texels[..., 3] = 255
    tiles = gfx.Texture(texels, dim=2)
    floor = gfx.Mesh(gfx.box_geometry(16, 0.2, 12), gfx.MeshPhongMaterial(map=tiles))
    floor.receive_shadow = True
    yield floor
    knot = gfx.torus_knot_geometry(0.8, 0.25, 128, 16)
    for index in range(12):
        material = gfx.MeshStandardMaterial(
            color=rng.uniform(0.3, 1, 3), roughness=0.3 + index / 20, metalness=0.3
        )
        mesh = gfx.Mesh(knot, material)
        mesh.local.position = (index % 4 * 3.5 - 5.25, 1.6, index // 4 * 3.5 - 3.5)
        mesh.cast_shadow = True
        yield mesh
    dust = rng.uniform((-8, 3, -6), (8, 5, 0), (5000, 3)).astype(np.float32)
    yield gfx.Points(gfx.Geometry(positions=dust), gfx.PointsMaterial(size=4))
    along = np.linspace(-8, 8, 1000, dtype=np.float32)
    curve = np.column_stack([along, 1 + np.sin(3 * along) / 2, 0 * along + 6])
    yield gfx.Line(gfx.Geometry(positions=curve), gfx.LineMaterial(thickness=4))


def prepare():
    """A function that draws a frame and returns its pixels."""
    sun = gfx.DirectionalLight(cast_shadow=True)
    sun.local.position = (6, 12, 8)
    sun.shadow.camera.width = sun.shadow.camera.height = 22
    scene = gfx.Scene().add(gfx.Background.from_color("#123", "#468"))
    scene.add(gfx.AmbientLight(), sun, *exhibits(np.random.default_rng(1)))
    camera = gfx.PerspectiveCamera(45, 16 / 9)
    camera.local.position = (2, 8, 14)
    camera.show_pos((0, 1, 0))
    canvas = RenderCanvas(size=(960, 540), pixel_ratio=1)
    renderer = gfx.WgpuRenderer(canvas)
    canvas.request_draw(lambda: renderer.render(scene, camera))
    return lambda: np.asarray(canvas.draw())


if __name__ == "__main__":
    np.save(sys.argv[1], prepare()())
