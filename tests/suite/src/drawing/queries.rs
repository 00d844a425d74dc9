//! Occlusion and statistics queries.

use scoria_harness::graphics::{Blend, Graphics, State};
use scoria_harness::rendering::{Pass, PassKind, Subpass, UNUSED, rectangle};
use scoria_harness::vk::{self, CompareOp, QueryPipelineStatisticFlags as Statistic};
use scoria_harness::{Gpu, shader, target_info};

use super::shaders::{COVERING, Output, Shading, compile};
use super::shapes::{SIZE, level_triangles, triangles};
use super::trial::{Draw, Trial};
use super::{DEPTH_STENCIL, RGBA8, add_cases, needs};
use crate::case::Cases;

pub fn add(cases: &mut Cases) {
    add_cases!(cases => occlusion, around_passes, statistics, statistics_of_views);
}

fn occlusion(gpu: &Gpu) {
    needs!(gpu, v10.occlusion_query_precise);
    let striped = Shading::new("if (int(gl_FragCoord.x) % 3 == 0) discard; result = colour;", |fragment| Output {
        mask: if fragment.pixel[0] % 3 == 0 { 0 } else { u32::MAX },
        ..fragment.colour().into()
    });
    let nearer = State::default().depth(CompareOp::LESS);
    let draws = [
        Draw::new(nearer.clone(), level_triangles(6)),
        Draw::new(nearer.clone(), level_triangles(6)).with(striped),
        Draw::new(State::default().depth(CompareOp::NEVER), triangles(2)),
        Draw::new(State::default().blend(Blend::default()), triangles(4)),
        Draw::new(State { sample_mask: 0b1001, ..nearer }, level_triangles(6)),
    ];
    let trial = Trial { counts_samples: true, ..Trial::with_depth(DEPTH_STENCIL) };
    [trial.clone(), Trial { is_secondary: true, ..trial.clone() }, trial.multisampled()]
        .iter()
        .for_each(|trial| trial.check(gpu, &draws));
}

fn covering(gpu: &Gpu) -> Graphics {
    let fragment =
        compile(gpu, "frag", "layout(location = 0) out vec4 result; void main() { result = gl_FragCoord / 99; }");
    Graphics::new(compile(gpu, "vert", COVERING), Some(fragment), &[], State::default())
}

/// One query spans two passes and does not count their clears, another sees nothing, and commands reset and copy both.
fn around_passes(gpu: &Gpu) {
    needs!(gpu, v10.occlusion_query_precise);
    let target = gpu.image(target_info(RGBA8, [140, 70]));
    let rendering = gpu.rendering(PassKind::RenderPass, Pass::over(vec![target.cleared([0.0; 4])]));
    let (pipeline, queries, copy) =
        (rendering.pipeline(0, &covering(gpu), &[]), gpu.queries(2, Statistic::empty()), gpu.zeroed(16));
    let commands = gpu.record(|commands| {
        commands.reset_queries(&queries).bind(&pipeline, &[]).begin_query(&queries, 0, vk::QueryControlFlags::PRECISE);
        commands.render(&rendering, |commands, _| _ = commands.draw(0..3, 0..2));
        commands
            .render(&rendering, |commands, _| _ = commands.scissors(&[rectangle([60, 3], [9, 5])]).draw(0..3, 0..1));
        commands.end_query(&queries, 0).render(&rendering, |commands, _| {
            commands
                .draw(0..3, 0..1)
                .begin_query(&queries, 1, Default::default())
                .end_query(&queries, 1)
                .draw(0..3, 0..1);
        });
        commands.copy_queries(&queries, &copy);
    });
    for _ in 0..2 {
        gpu.run_recorded(&commands);
        let (samples, copied) = (2 * 140 * 70 + 9 * 5, copy.read::<u32>());
        assert_eq!(queries.results(), [[samples], [0]]);
        assert!(
            matches!(copied[..], [count, (1..), 0, (1..)] if u64::from(count) == samples),
            "the copy is {copied:?}"
        );
    }
}

fn statistics(gpu: &Gpu) {
    needs!(gpu, v10.pipeline_statistics_query);
    let pixels = u64::from(SIZE[0] * SIZE[1]);
    // Vertices may be shaded again, clipping may split a triangle, and helper lanes may count.
    let expected = [
        (Statistic::INPUT_ASSEMBLY_VERTICES, 15..=15),
        (Statistic::INPUT_ASSEMBLY_PRIMITIVES, 5..=5),
        (Statistic::VERTEX_SHADER_INVOCATIONS, 15..=30),
        (Statistic::CLIPPING_INVOCATIONS, 5..=5),
        (Statistic::CLIPPING_PRIMITIVES, 5..=35),
        (Statistic::FRAGMENT_SHADER_INVOCATIONS, 5 * pixels..=10 * pixels),
        (Statistic::COMPUTE_SHADER_INVOCATIONS, 6 * 7..=6 * 7),
    ];
    let queries = gpu.queries(1, expected.iter().fold(Statistic::empty(), |all, (statistic, _)| all | *statistic));
    let target = gpu.image(target_info(RGBA8, SIZE));
    let rendering = gpu.rendering(PassKind::RenderPass, Pass::over(vec![target.overwritten()]));
    let (pipeline, indices) = (rendering.pipeline(0, &covering(gpu), &[]), gpu.upload(&[2u32, 0, 1]));
    let idle =
        gpu.pipeline(&shader::glsl_for("vulkan1.1", "#version 450\nlayout(local_size_x = 7) in; void main() {}"), &[]);
    gpu.run(|commands| {
        commands.bind(&idle, &[]).dispatch([1; 3]).bind(&pipeline, &[]).indices(&indices, 0, vk::IndexType::UINT32);
        commands.begin_query(&queries, 0, Default::default()).dispatch([2, 3, 1]);
        commands.render(&rendering, |commands, _| _ = commands.draw(0..3, 0..3).draw_indexed(0..3, 0, 0..2));
        commands.end_query(&queries, 0).render(&rendering, |commands, _| _ = commands.draw(0..3, 0..1));
    });
    for ((statistic, range), got) in expected.iter().zip(&queries.results()[0]) {
        assert!(range.contains(got), "{statistic:?} is {got}, not {range:?}");
    }
}

/// A query in a pass of three views takes three places, over which its counts may be spread in any way.
fn statistics_of_views(gpu: &Gpu) {
    needs!(gpu, v10.pipeline_statistics_query);
    let target = gpu.image(target_info(RGBA8, SIZE).array_layers(4));
    let subpasses = vec![Subpass { views: 0b1101, ..Subpass::new(&[0], UNUSED) }];
    let pass = Pass { subpasses, size: [SIZE[0], SIZE[1], 1], ..Pass::over(vec![target.overwritten()]) };
    let rendering = gpu.rendering(PassKind::Dynamic, pass);
    let queries = gpu.queries(6, Statistic::FRAGMENT_SHADER_INVOCATIONS | Statistic::COMPUTE_SHADER_INVOCATIONS);
    let (pipeline, copy) = (rendering.pipeline(0, &covering(gpu), &[]), gpu.zeroed(6 * 3 * 4));
    gpu.run(|commands| {
        commands.bind(&pipeline, &[]).render(&rendering, |commands, _| {
            commands.begin_query(&queries, 0, Default::default()).end_query(&queries, 0);
            commands.begin_query(&queries, 3, Default::default()).draw(0..3, 0..1).end_query(&queries, 3);
        });
        commands.copy_queries(&queries, &copy);
    });
    let (results, pixels) = (queries.results(), u64::from(3 * SIZE[0] * SIZE[1]));
    assert_eq!(results[..3], [[0; 2]; 3]);
    assert!((pixels..=2 * pixels).contains(&results.iter().flatten().sum()), "{results:?}");
    for (copied, result) in copy.read::<[u32; 3]>().into_iter().zip(results) {
        assert_eq!([copied[0], copied[1], copied[2].min(1)].map(u64::from), [result[0], 0, 1]);
    }
}
