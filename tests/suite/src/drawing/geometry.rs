//! Topologies, coverage, clipping and viewports.

use scoria_harness::Gpu;
use scoria_harness::graphics::{State, blend};
use scoria_harness::rendering::rectangle;
use scoria_harness::vk::{self, BlendFactor, CompareOp, PrimitiveTopology as Topology};

use super::primitive::RESTART;
use super::shaders::Shading;
use super::shapes::{SIZE, Vertex, any_vertices, specks, triangles};
use super::trial::{Draw, Trial, index_types};
use super::{FLOATS, add_case, add_cases, add_dynamic_cases, between, needs};
use crate::case::Cases;

const FACING: Shading = Shading {
    interpolation: "flat",
    ..Shading::new("result = vec4(colour.rg, gl_FrontFacing, 0.5);", |fragment| {
        let [red, green, ..] = fragment.flat_colour();
        [red, green, fragment.primitive.is_front.into(), 0.5].into()
    })
};

pub fn add(cases: &mut Cases) {
    for (name, topology, count) in [
        ("point_list", Topology::POINT_LIST, 70),
        ("line_list", Topology::LINE_LIST, 19),
        ("line_strip", Topology::LINE_STRIP, 11),
        ("triangle_list", Topology::TRIANGLE_LIST, 59),
        ("triangle_strip", Topology::TRIANGLE_STRIP, 21),
        ("triangle_fan", Topology::TRIANGLE_FAN, 21),
    ] {
        add_case(cases, name, move |gpu| topologies(gpu, topology, count));
    }
    add_cases!(cases => one_triangle, long_strips, culling, polygon_modes, wide_lines, large_points, rasteriser_discard);
    add_cases!(cases => clipping, from_behind_the_eye, clipped_lines, clip_distances, cull_distances, depth_clamp);
    add_cases!(cases => viewport_transforms, several_viewports, layers, views);
    add_dynamic_cases!(cases => polygon_modes, depth_clamp, rasteriser_discard);
}

/// Shows the order of primitives, and any that is drawn twice.
pub fn translucent() -> State {
    State::default().blend(blend(BlendFactor::SRC_ALPHA, BlendFactor::ONE_MINUS_SRC_ALPHA))
}

fn one_triangle(gpu: &Gpu) {
    let corners = [[3.0, 2.0], [26.0, 8.5], [9.5, 21.0]].map(|place| Vertex::at(SIZE, place, 0.5, 1.0));
    Trial::default().check(gpu, &[Draw::shaded(Shading::FLAT, corners.into())]);
}

/// The flat colour shows the provoking vertex. Lists end with a part of a primitive.
fn topologies(gpu: &Gpu, topology: Topology, count: usize) {
    let mut draw = Draw::new(translucent().topology(topology), any_vertices(SIZE, count)).with(FACING);
    Trial::default().check(gpu, std::slice::from_ref(&draw));
    let restarts = matches!(topology, Topology::LINE_STRIP | Topology::TRIANGLE_STRIP | Topology::TRIANGLE_FAN);
    draw.state.assembly.primitive_restart_enable = restarts.into();
    for kind in index_types(gpu) {
        let mut indices = Vec::from_iter(0..count as u32);
        fastrand::shuffle(&mut indices);
        if restarts {
            [0, 4, 4, 7, count, fastrand::usize(..count)].into_iter().for_each(|at| indices.insert(at, RESTART));
        }
        Trial::default().check(gpu, &[Draw { indices: Some((indices, kind)), ..draw.clone() }]);
    }
}

/// Strips and fans that outlast any batch of vertices, in runs of all lengths.
fn long_strips(gpu: &Gpu) {
    const SIDE: u32 = 64;
    let size = [SIDE; 2];
    // It winds back and forth, so that neighbours are near each other and no triangle hides another.
    let strip = (0..SIDE * SIDE / 2).map(|index| {
        let (row, column) = (index / (2 * SIDE), index / 2 % SIDE);
        let x = if row % 2 == 0 { column } else { SIDE - 1 - column };
        Vertex::at(size, [x as f32 + 0.25, (4 * row + 3 * (index % 2)) as f32 + 0.25], 0.5, 1.0)
    });
    let rim = (0..700)
        .map(|step| (step as f32 / 700.0 * 6.2).sin_cos())
        .map(|(y, x)| [x, y].map(|unit| (unit * 496.0).round() / 16.0 + 32.0));
    let fan = [[32.0; 2]].into_iter().chain(rim).map(|place| Vertex::at(size, place, 0.5, 1.0));
    let [strip, fan] = [(Topology::TRIANGLE_STRIP, strip.collect()), (Topology::TRIANGLE_FAN, fan.collect())]
        .map(|(topology, vertices)| Draw::new(translucent().topology(topology), vertices).with(FACING));
    let indices =
        (0..strip.vertices.len() as u32).map(|index| if fastrand::u32(..index + 9) < 3 { RESTART } else { index });
    let mut restarted = Draw { indices: Some((indices.collect(), vk::IndexType::UINT16)), ..strip.clone() };
    restarted.state.assembly.primitive_restart_enable = vk::TRUE;
    [strip, fan, restarted].into_iter().for_each(|draw| Trial { size, ..Trial::default() }.check(gpu, &[draw]));
}

fn culling(gpu: &Gpu) {
    let draw = |choice: u32| {
        let mut state = translucent().cull(vk::CullModeFlags::from_raw(choice % 4));
        state.raster.front_face = vk::FrontFace::from_raw(choice as i32 / 4);
        Draw::new(state, triangles(4)).with(FACING)
    };
    let mut draws = Vec::from_iter((0..8).map(draw));
    let lines = State::default().cull(vk::CullModeFlags::FRONT_AND_BACK).topology(Topology::LINE_LIST);
    draws.push(Draw::new(lines, any_vertices(SIZE, 4)).with(FACING));
    Trial::default().check(gpu, &draws);
}

fn polygon_modes(gpu: &Gpu) {
    needs!(gpu, v10.fill_mode_non_solid);
    for (mode, count) in [(vk::PolygonMode::LINE, 6), (vk::PolygonMode::POINT, 20)] {
        let mut state = State::default().cull(vk::CullModeFlags::BACK);
        state.raster.polygon_mode = mode;
        let vertices = triangles(count);
        let all = Draw::new(state.clone().cull(vk::CullModeFlags::NONE), vertices.clone()).with(FACING);
        Trial::default().check(gpu, &[all]);
        // A polygon's edges come in any order, which taking the greatest colour hides.
        let state = state.blend(
            blend(BlendFactor::ONE, BlendFactor::ONE).color_blend_op(vk::BlendOp::MAX).alpha_blend_op(vk::BlendOp::MAX),
        );
        let mirrored = vertices.iter().rev().chain(&vertices[..count]).copied();
        Trial::default().check(gpu, &[Draw::new(state, mirrored.collect())]);
    }
}

fn wide_lines(gpu: &Gpu) {
    needs!(gpu, v10.wide_lines);
    let size = [61, 47];
    let draw = |width: f32| {
        let mut state = State::default().topology(Topology::LINE_LIST);
        state.raster.line_width = width.min(gpu.properties.limits.line_width_range[1]);
        Draw::new(state, any_vertices(size, 6))
    };
    Trial { size, depth_stencil: vk::Format::D32_SFLOAT, ..Trial::default() }
        .check(gpu, &[7.0, 4.0, 3.0, 2.0].map(draw));
}

fn large_points(gpu: &Gpu) {
    needs!(gpu, v10.large_points);
    let shading = Shading::new("result = vec4(gl_PointCoord, colour.b, gl_FragCoord.z);", |fragment| {
        let [s, t] = fragment.primitive.point_coordinate(fragment.at);
        [s, t, fragment.colour()[2], fragment.primitive.depth(fragment.at)].into()
    });
    let mut points = any_vertices(SIZE, 14);
    (1..=14).rev().zip(&mut points).for_each(|(size, point)| point.point_size = size as f32);
    Trial::default().check(gpu, &[Draw::new(State::default().topology(Topology::POINT_LIST), points).with(shading)]);
}

fn rasteriser_discard(gpu: &Gpu) {
    let mut discarding = State::default();
    discarding.raster.rasterizer_discard_enable = vk::TRUE;
    let states = [State::default(), discarding.clone(), State::default(), discarding];
    Trial::default().check(gpu, &states.map(|state| Draw::new(state, triangles(3))));
}

/// Anywhere in clip space, and sometimes behind the eye.
fn any_wide_vertices(count: usize, reach: f32) -> Vec<Vertex> {
    let any = |_| {
        let w = between(-0.7, 2.0);
        Vertex::new([between(-reach, reach), between(-reach, reach), w * 0.7 + between(-0.7, 0.6), w])
    };
    (0..count).map(any).collect()
}

fn clipping(gpu: &Gpu) {
    let trial = Trial { depth_stencil: vk::Format::D32_SFLOAT, ..Trial::of(&[FLOATS]) };
    for (reach, shading) in [(2.0, Shading::SMOOTH), (2.0, FACING), (40.0, Shading::SMOOTH)] {
        let count = if reach > 2.0 { 150 } else { 45 };
        trial.check(
            gpu,
            &[Draw::new(State::default().depth(CompareOp::ALWAYS), any_wide_vertices(count, reach)).with(shading)],
        );
    }
}

/// Clipping makes slivers of it, each with one corner that is far outside the view and has almost no w.
fn from_behind_the_eye(gpu: &Gpu) {
    let corners = [
        [0.3504734, 0.13645196, -0.44887382, -0.69660425],
        [-0.04288864, -1.7890122, 0.8763758, 1.8072248],
        [1.8800359, -0.9754864, 1.4436758, 1.9005682],
    ];
    for first in 0..3 {
        let vertices = (first..first + 3).map(|corner| Vertex::new(corners[corner % 3]));
        Trial::of(&[FLOATS]).check(gpu, &[Draw::new(State::default(), vertices.collect())]);
    }
}

fn clipped_lines(gpu: &Gpu) {
    let size = [61, 47];
    let end = |_| Vertex::at(size, [between(-30.0, 90.0), between(-20.0, 70.0)], between(-0.4, 1.4), between(0.5, 2.0));
    let lines = Draw::new(State::default().topology(Topology::LINE_LIST), (0..30).map(end).collect());
    let mut points = any_vertices(size, 60);
    points.iter_mut().for_each(|point| point.position[2] *= between(-0.5, 3.0));
    Trial { size, ..Trial::default() }
        .check(gpu, &[lines, Draw::new(State::default().topology(Topology::POINT_LIST), points)]);
}

fn with_distances(gpu: &Gpu, which: std::ops::Range<usize>, least: f32) {
    for (topology, count) in [(Topology::TRIANGLE_LIST, 45), (Topology::LINE_LIST, 30), (Topology::POINT_LIST, 120)] {
        let mut vertices = any_vertices(SIZE, count);
        vertices.iter_mut().for_each(|vertex| vertex.distances[which.clone()].fill_with(|| between(least, 1.0)));
        Trial::default().check(gpu, &[Draw::new(State::default().topology(topology), vertices)]);
    }
}

fn clip_distances(gpu: &Gpu) {
    needs!(gpu, v10.shader_clip_distance);
    with_distances(gpu, 0..2, -0.6);
}

fn cull_distances(gpu: &Gpu) {
    needs!(gpu, v10.shader_clip_distance, v10.shader_cull_distance);
    with_distances(gpu, 2..3, -2.0);
    with_distances(gpu, 0..3, -0.6);
}

fn viewport([x, y, width, height]: [f32; 4], [min_depth, max_depth]: [f32; 2]) -> vk::Viewport {
    vk::Viewport { x, y, width, height, min_depth, max_depth }
}

fn depth_clamp(gpu: &Gpu) {
    needs!(gpu, v10.depth_clamp);
    for range in [[0.0, 1.0], [0.3, 0.6], [0.9, 0.2]] {
        let mut state = State::default().depth(CompareOp::ALWAYS);
        state.raster.depth_clamp_enable = vk::TRUE;
        state.viewports = vec![(viewport([0.0, 0.0, SIZE[0] as f32, SIZE[1] as f32], range), rectangle([0, 0], SIZE))];
        let mut vertices = triangles(8);
        vertices.iter_mut().for_each(|vertex| vertex.position[2] = vertex.position[3] * between(-1.5, 2.5));
        Trial::with_depth(vk::Format::D32_SFLOAT).check(gpu, &[Draw::new(state, vertices)]);
    }
}

/// Smaller than the target, upside down, and larger; with scissors.
fn odd_viewports() -> Vec<(vk::Viewport, vk::Rect2D)> {
    vec![
        (viewport([3.0, 2.0, 17.0, 13.0], [0.25, 0.5]), rectangle([0, 0], SIZE)),
        (viewport([0.0, 23.0, 29.0, -23.0], [1.0, 0.0]), rectangle([11, 5], [13, 17])),
        (viewport([-20.0, -9.0, 70.0, 50.0], [0.0, 1.0]), rectangle([1, 9], [18, 7])),
        (viewport([0.0, 0.0, 29.0, 23.0], [0.0, 1.0]), rectangle([7, 7], [0, 0])),
    ]
}

fn spilling_triangles(count: usize) -> Vec<Vertex> {
    (0..3 * count).map(|_| Vertex::new([between(-1.6, 1.6), between(-1.6, 1.6), fastrand::f32(), 1.0])).collect()
}

fn viewport_transforms(gpu: &Gpu) {
    let draw = |viewport| {
        Draw::new(
            State { viewports: vec![viewport], ..State::default().depth(CompareOp::ALWAYS) },
            spilling_triangles(4),
        )
        .with(FACING)
    };
    Trial::with_depth(vk::Format::D32_SFLOAT).check(gpu, &Vec::from_iter(odd_viewports().into_iter().map(draw)));
}

fn several_viewports(gpu: &Gpu) {
    needs!(gpu, v10.multi_viewport, v12.shader_output_viewport_index);
    let mut vertices = spilling_triangles(16);
    (0..).zip(&mut vertices).for_each(|(index, vertex)| vertex.viewport = index / 3 % 4);
    let state = State { viewports: odd_viewports(), ..State::default().depth(CompareOp::ALWAYS) };
    Trial::with_depth(vk::Format::D32_SFLOAT).check(gpu, &[Draw::new(state, vertices)]);
}

fn layers(gpu: &Gpu) {
    needs!(gpu, v12.shader_output_layer);
    let mut vertices = [triangles(9), specks(SIZE, 40)].concat();
    (0..).zip(&mut vertices).for_each(|(index, vertex)| vertex.layer = index / 3 % 3);
    let draws = [vertices, triangles(1)].map(|vertices| Draw::new(State::default().depth(CompareOp::LESS), vertices));
    for clears in [false, true] {
        Trial { layers: 4, clears, ..Trial::with_depth(vk::Format::D16_UNORM) }.check(gpu, &draws);
    }
}

fn views(gpu: &Gpu) {
    let shading = Shading::new("result = vec4(colour.rg, gl_FrontFacing, gl_ViewIndex / 4.0);", |fragment| {
        let [red, green, ..] = fragment.colour();
        [red, green, fragment.primitive.is_front.into(), f64::from(fragment.layer) / 4.0].into()
    });
    let draws = [Draw::new(State::default().depth(CompareOp::LESS), triangles(8)).with(shading)];
    for (views, clears) in [(0b1011, false), (0b0110, true)] {
        Trial { layers: 4, views, clears, ..Trial::with_depth(vk::Format::D32_SFLOAT) }.check(gpu, &draws);
    }
}
