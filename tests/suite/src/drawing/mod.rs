//! Drawing. Most cases describe a [`trial::Trial`], which a renderer in double precision also draws.

mod binding;
mod crowds;
mod frames;
mod geometry;
mod output;
mod primitive;
mod properties;
mod queries;
mod reference;
mod shaders;
mod shading;
mod shapes;
mod strokes;
mod targets;
mod trial;
mod vertices;

use scoria_harness::{Gpu, vk};

use crate::case::{Case, Cases, require};

const RGBA8: vk::Format = vk::Format::R8G8B8A8_UNORM;
const FLOATS: vk::Format = vk::Format::R32G32B32A32_SFLOAT;
const DEPTH_STENCIL: vk::Format = vk::Format::D32_SFLOAT_S8_UINT;

pub fn add(cases: &mut Cases) {
    vertices::add(cases.subject("draw_vertices"));
    geometry::add(cases.subject("draw_geometry"));
    strokes::add(cases.subject("draw_strokes"));
    shading::add(cases.subject("draw_shading"));
    output::add(cases.subject("draw_output"));
    crowds::add(cases.subject("draw_crowds"));
    frames::add(cases.subject("draw_frames"));
    binding::add(cases.subject("draw_binding"));
    queries::add(cases.subject("draw_queries"));
    properties::add(cases.subject("draw_properties"));
}

/// Adds a case that a device which does not draw skips.
fn add_case<'c>(cases: &'c mut Cases, name: &str, body: impl Fn(&Gpu) + 'static) -> &'c mut Case {
    cases.add(name, move |gpu| {
        require(gpu.draws(), "a device that draws");
        body(gpu);
    })
}

/// Adds functions as such cases, under their own names.
macro_rules! add_cases {
    ($cases:expr => $($function:ident),+ $(,)?) => {
        $(super::add_case($cases, stringify!($function), $function);)+
    };
}
use add_cases;

/// Adds them once more, with the state that extensions let commands set.
macro_rules! add_dynamic_cases {
    ($cases:expr => $($function:ident),+ $(,)?) => {
        $(super::add_case($cases, concat!(stringify!($function), "::dynamic"), $function).with_extended_state();)+
    };
}
use add_dynamic_cases;

/// Skips the case unless the device has these features.
macro_rules! needs {
    ($gpu:expr, $($group:ident . $feature:ident),+) => {
        $(crate::case::require($gpu.features.$group.$feature != 0, stringify!($feature));)+
    };
}
use needs;

fn between(low: f32, high: f32) -> f32 {
    low + (high - low) * fastrand::f32()
}

/// The numbers of the first `count` values of an enum, in a seeded order.
fn shuffled(count: i32) -> Vec<i32> {
    let mut all = Vec::from_iter(0..count);
    fastrand::shuffle(&mut all);
    all
}
