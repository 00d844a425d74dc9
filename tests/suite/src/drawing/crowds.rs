//! Draws of many small primitives, which share vectors and fill the room for clipping.

use scoria_harness::Gpu;
use scoria_harness::graphics::{State, blend};
use scoria_harness::vk::{self, BlendFactor, CompareOp, Format as Name};

use super::geometry::translucent;
use super::output::stencil_states;
use super::shaders::Shading;
use super::shapes::{SIZE, specks, triangles};
use super::trial::{Draw, Trial};
use super::{DEPTH_STENCIL, FLOATS, add_cases};
use crate::case::{Cases, assert_same};

const EACH_SIZE: [Name; 5] =
    [Name::R8_UNORM, Name::R5G6B5_UNORM_PACK16, Name::B8G8R8A8_UNORM, Name::R16G16B16A16_SFLOAT, FLOATS];

pub fn add(cases: &mut Cases) {
    add_cases!(cases => texels_of_each_size, long_shaders, tests_and_counts, clipped);
}

/// Small triangles that overlap each other, and a large one in their midst.
fn crowd(state: State) -> Draw {
    Draw::new(state, [specks(SIZE, 150), triangles(1), specks(SIZE, 150)].concat())
}

fn texels_of_each_size(gpu: &Gpu) {
    Trial::of(&EACH_SIZE).check(gpu, &[crowd(State::default()), crowd(translucent())]);
}

/// These may take two blocks of pixels at once, wherever a row of a triangle starts and ends.
fn long_shaders(gpu: &Gpu) {
    let body =
        "result = colour; for (int i = 0; i < int(gl_FragCoord.x + gl_FragCoord.y) % 3; i++) result = result.yzwx;";
    let shading = Shading::new(body, |fragment| {
        let mut colour = fragment.colour();
        colour.rotate_left((fragment.pixel[0] + fragment.pixel[1] + 1) as usize % 3);
        colour.into()
    });
    let draws = [State::default(), translucent()].map(|state| crowd(state).with(shading));
    Trial { counts_samples: true, ..Trial::of(&EACH_SIZE) }.check(gpu, &draws);
}

fn tests_and_counts(gpu: &Gpu) {
    let states = [translucent().depth(CompareOp::LESS)].into_iter().chain(stencil_states().into_iter().take(2));
    let draws = Vec::from_iter(states.map(crowd));
    let trial = |format| Trial { counts_samples: true, ..Trial::with_depth(format) };
    for trial in [trial(Name::D16_UNORM), trial(DEPTH_STENCIL), trial(DEPTH_STENCIL).multisampled()] {
        trial.check(gpu, &draws);
    }
}

/// One draw gives what its parts do, each by itself: the last colour at each pixel, and in alpha how many fell there.
fn clipped(gpu: &Gpu) {
    const PART: usize = 7000;
    let trial = Trial { size: [200, 150], ..Trial::default() };
    let mut vertices = specks(trial.size, 5 * PART);
    vertices.iter_mut().step_by(3).for_each(|vertex| vertex.position[2] = -0.2);
    let counting = vk::PipelineColorBlendAttachmentState {
        dst_alpha_blend_factor: BlendFactor::ONE,
        ..blend(BlendFactor::ONE, BlendFactor::ZERO)
    };
    let shading = Shading { body: "result = vec4(gl_FragCoord.zzz, 1.0 / 255);", ..Shading::FLAT };
    let picture = |vertices: &[_]| {
        let draw = Draw::new(State::default().blend(counting), vertices.to_vec()).with(shading);
        trial.draw_on_black(gpu, &[draw]).planes.swap_remove(0)
    };
    let mut expected = vec![0; 4 * 200 * 150];
    for part in vertices.chunks(3 * PART).map(picture) {
        for (under, over) in expected.chunks_mut(4).zip(part.chunks(4)).filter(|(_, over)| over[3] > 0) {
            under.copy_from_slice(&[over[0], over[1], over[2], under[3] + over[3]]);
        }
    }
    assert!(expected.chunks(4).any(|pixel| pixel[3] > 3), "nothing overlaps");
    assert_same(&picture(&vertices), &expected, "one draw");
}
