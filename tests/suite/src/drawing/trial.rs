//! Draws into seeded attachments on the device, and compares every sample with the reference's.

use std::collections::HashMap;

use scoria_harness::graphics::{Graphics, State};
use scoria_harness::rendering::{Pass, PassKind, Rendering, Subpass, UNUSED, rectangle};
use scoria_harness::vk::{self, DynamicState as Piece, PrimitiveTopology as Topology};
use scoria_harness::{Binding, Buffer, Commands, DescriptorSet, Gpu, Pipeline, extended_state, image_info};
use zerocopy::IntoBytes;

use super::RGBA8;
use super::reference::Reference;
use super::shaders::{Shading, compile, vertex_source, vertex_stream};
use super::shapes::{SIZE, Vertex};
use super::targets::Targets;
use crate::case::assert_same;
use crate::images::format::Format;

/// The side of the texture whose texels are their level.
pub const LEVELS_SIDE: u32 = 32;

const ALL_PIECES: [Piece; 21] = [
    Piece::VIEWPORT_WITH_COUNT,
    Piece::SCISSOR_WITH_COUNT,
    Piece::PRIMITIVE_TOPOLOGY,
    Piece::PRIMITIVE_RESTART_ENABLE,
    Piece::RASTERIZER_DISCARD_ENABLE,
    Piece::CULL_MODE,
    Piece::FRONT_FACE,
    Piece::LINE_WIDTH,
    Piece::DEPTH_BIAS_ENABLE,
    Piece::DEPTH_BIAS,
    Piece::DEPTH_TEST_ENABLE,
    Piece::DEPTH_WRITE_ENABLE,
    Piece::DEPTH_COMPARE_OP,
    Piece::DEPTH_BOUNDS_TEST_ENABLE,
    Piece::DEPTH_BOUNDS,
    Piece::STENCIL_TEST_ENABLE,
    Piece::STENCIL_OP,
    Piece::STENCIL_COMPARE_MASK,
    Piece::STENCIL_WRITE_MASK,
    Piece::STENCIL_REFERENCE,
    Piece::BLEND_CONSTANTS,
];

#[derive(Clone)]
pub struct Draw {
    pub state: State,
    pub vertices: Vec<Vertex>,
    pub indices: Option<(Vec<u32>, vk::IndexType)>,
    pub shading: Shading,
}

impl Draw {
    pub fn new(state: State, vertices: Vec<Vertex>) -> Self {
        Self { state, vertices, indices: None, shading: Shading::SMOOTH }
    }

    pub fn shaded(shading: Shading, vertices: Vec<Vertex>) -> Self {
        Self::new(State::default(), vertices).with(shading)
    }

    pub fn with(self, shading: Shading) -> Self {
        Self { shading, ..self }
    }
}

#[derive(Clone)]
pub struct Trial {
    pub size: [u32; 2],
    pub layers: u32,
    pub views: u32,
    /// With more than one, there is one target, of [`RGBA8`], and it is also resolved.
    pub samples: usize,
    pub colours: Vec<Format>,
    pub depth_stencil: vk::Format,
    pub tiling: vk::ImageTiling,
    /// By default, everything.
    pub area: Option<vk::Rect2D>,
    /// Whether the pass begins with a clear. Otherwise it loads seeded contents.
    pub clears: bool,
    pub is_secondary: bool,
    /// Whether each draw is within a precise occlusion query.
    pub counts_samples: bool,
}

impl Default for Trial {
    fn default() -> Self {
        Self {
            size: SIZE,
            layers: 1,
            views: 0,
            samples: 1,
            colours: vec![Format::of(RGBA8)],
            depth_stencil: vk::Format::UNDEFINED,
            tiling: vk::ImageTiling::OPTIMAL,
            area: None,
            clears: false,
            is_secondary: false,
            counts_samples: false,
        }
    }
}

/// What the device drew.
pub struct Drawn {
    /// The bytes of each colour target, by sample; and of each aspect of depth and stencil, if there is one sample.
    pub planes: Vec<Vec<u8>>,
    pub resolved: Option<Vec<u8>>,
    tallies: Vec<u32>,
    passed: Vec<Vec<u64>>,
}

impl Trial {
    pub fn of(colours: &[vk::Format]) -> Self {
        Self { colours: colours.iter().copied().map(Format::of).collect(), ..Self::default() }
    }

    pub fn with_depth(depth_stencil: vk::Format) -> Self {
        Self { depth_stencil, ..Self::default() }
    }

    pub fn multisampled(self) -> Self {
        Self { samples: 4, clears: true, ..self }
    }

    pub fn area(&self) -> vk::Rect2D {
        self.area.unwrap_or(rectangle([0, 0], self.size))
    }

    /// The aspects of the depth and stencil attachment.
    pub fn depth_planes(&self) -> Vec<Format> {
        if self.depth_stencil == vk::Format::UNDEFINED { Vec::new() } else { Format::aspects(self.depth_stencil) }
    }

    /// A state's own, or else the whole target with the render area for a scissor.
    pub fn viewports(&self, state: &State) -> Vec<(vk::Viewport, vk::Rect2D)> {
        let whole = vk::Viewport::default().width(self.size[0] as f32).height(self.size[1] as f32).max_depth(1.0);
        if state.viewports.is_empty() { vec![(whole, self.area())] } else { state.viewports.clone() }
    }

    /// Draws twice: in a render pass with all state in the pipelines, then dynamically with all state set by commands.
    #[track_caller]
    pub fn check(&self, gpu: &Gpu, draws: &[Draw]) {
        let targets = Targets::new(gpu, self);
        let reference = Reference::draw(self, targets.first_samples(), draws);
        targets.assert_telling(&reference.samples);
        for kind in [PassKind::RenderPass, PassKind::Dynamic] {
            let drawn = self.draw(gpu, &targets, kind, draws);
            targets.compare(&drawn, &reference.samples, format!("{kind:?}"));
            assert_same(&drawn.tallies, &reference.tallies, format!("{kind:?}, tallies"));
            for (index, (got, [least, most])) in drawn.passed.iter().zip(&reference.passed).enumerate() {
                assert!(
                    (least..=most).contains(&&got[0]),
                    "{kind:?}: draw {index} passed {got:?}, not {least} to {most}"
                );
            }
        }
    }

    /// For a case that judges the picture itself. The targets begin as zeros.
    pub fn draw_on_black(&self, gpu: &Gpu, draws: &[Draw]) -> Drawn {
        let trial = Self { clears: true, ..self.clone() };
        trial.draw(gpu, &Targets { clear_colour: [0.0; 4], ..Targets::new(gpu, &trial) }, PassKind::Dynamic, draws)
    }

    fn draw(&self, gpu: &Gpu, targets: &Targets<'_>, kind: PassKind, draws: &[Draw]) -> Drawn {
        let (attachments, count) = (targets.attachments(), self.colours.len() as u32);
        let mut subpass =
            Subpass::new(&Vec::from_iter(0..count), if self.depth_planes().is_empty() { UNUSED } else { count });
        if self.samples > 1 {
            subpass.colours[0][1] = attachments.len() as u32 - 1;
        }
        let subpasses = vec![Subpass { views: self.views, is_secondary: self.is_secondary, ..subpass }];
        let size = [self.size[0], self.size[1], self.layers];
        let rendering = gpu.rendering(kind, Pass { attachments, subpasses, size, area: self.area() });

        let tallies = gpu.zeroed(4 * (self.size[0] * self.size[1]) as usize);
        let queries = self.counts_samples.then(|| gpu.queries(draws.len() as u32, Default::default()));
        with_levels(gpu, draws.iter().any(|draw| draw.shading.body.contains("levels")), |levels| {
            let set = gpu.descriptor_set(&Vec::from_iter([tallies.storage()].into_iter().chain(levels)));
            let mut recorder = Recorder {
                gpu,
                trial: self,
                rendering: &rendering,
                set,
                pipelines: HashMap::new(),
                buffers: Vec::new(),
            };
            gpu.run(|commands| {
                commands.render(&rendering, |commands, _| {
                    for (index, draw) in (0..).zip(draws) {
                        queries.iter().for_each(|queries| {
                            _ = commands.begin_query(queries, index, vk::QueryControlFlags::PRECISE)
                        });
                        recorder.record(commands, draw, kind == PassKind::Dynamic);
                        queries.iter().for_each(|queries| _ = commands.end_query(queries, index));
                    }
                });
            });
        });
        let (planes, resolved) = targets.read();
        Drawn {
            planes,
            resolved,
            tallies: tallies.read(),
            passed: queries.map_or(Vec::new(), |queries| queries.results()),
        }
    }
}

/// Lends a trilinear texture, each of whose texels holds an eighth of its level, if it is needed.
fn with_levels(gpu: &Gpu, is_needed: bool, run: impl FnOnce(Option<Binding>)) {
    if !is_needed {
        return run(None);
    }
    let count = LEVELS_SIDE.ilog2() + 1;
    let image = gpu.image(image_info(vk::Format::R16G16B16A16_SFLOAT, [LEVELS_SIDE, LEVELS_SIDE, 1]).mip_levels(count));
    gpu.run(|commands| {
        for level in 0..count {
            commands.clear(
                &image,
                image.range().base_mip_level(level).level_count(1),
                [(level as f32 / 8.0).to_bits(); 4],
            );
        }
    });
    let sampler =
        vk::SamplerCreateInfo::default().mipmap_mode(vk::SamplerMipmapMode::LINEAR).max_lod(vk::LOD_CLAMP_NONE);
    let (view, sampler) = (image.view(vk::ImageViewType::TYPE_2D), gpu.sampler(sampler));
    run(Some(view.combined(&sampler)));
}

struct Recorder<'g> {
    gpu: &'g Gpu,
    trial: &'g Trial,
    rendering: &'g Rendering<'g>,
    set: DescriptorSet<'g>,
    /// By all that went into them, so that draws which differ only in dynamic state share one.
    pipelines: HashMap<String, Pipeline<'g>>,
    buffers: Vec<Buffer<'g>>,
}

impl Recorder<'_> {
    fn record(&mut self, commands: &mut Commands<'_>, draw: &Draw, is_dynamic: bool) {
        let (gpu, trial) = (self.gpu, self.trial);
        let state = State { viewports: trial.viewports(&draw.state), ..draw.state.clone() };
        let blend = state.blends[0];
        let factors = [
            blend.src_color_blend_factor,
            blend.dst_color_blend_factor,
            blend.src_alpha_blend_factor,
            blend.dst_alpha_blend_factor,
        ];
        let has_second_source = factors.iter().any(|&factor| factor >= vk::BlendFactor::SRC1_COLOR);
        let vertex = vertex_source(&draw.vertices, trial.views != 0);
        let fragment = draw.shading.source(&trial.colours, has_second_source, trial.size[0]);
        let is_extended = is_dynamic && gpu.extensions.contains(&vk::EXT_EXTENDED_DYNAMIC_STATE3_NAME);
        let (baked, dynamic) = if is_dynamic {
            (without_dynamic_state(&state, is_extended), &ALL_PIECES[..])
        } else {
            (state.clone(), &[][..])
        };
        let extended = if is_extended { &extended_state::PIECES[..] } else { &[] };
        let pipeline = self.pipelines.entry(format!("{vertex}{fragment}{baked:?}")).or_insert_with(|| {
            let fragment = (!draw.shading.body.is_empty()).then(|| compile(gpu, "frag", &fragment));
            let graphics = Graphics::new(compile(gpu, "vert", &vertex), fragment, &[vertex_stream()], baked);
            self.rendering.pipeline(0, &Graphics { dynamic: [dynamic, extended].concat(), ..graphics }, &[&self.set])
        });
        // Dynamic attributes lie at other offsets from one draw to the next.
        let gap = if is_extended { self.buffers.len() % 3 * 16 } else { 0 };
        let vertices = gpu.upload(&[&vec![0; gap], draw.vertices.as_bytes()].concat());
        commands.bind(pipeline, &[&self.set]).vertices(0, self.buffers.push_mut(vertices), 0);
        if is_extended {
            let mut stream = vertex_stream();
            stream.attributes.iter_mut().for_each(|(_, offset)| *offset += gap as u32);
            commands.set_extended(&state, &[stream], trial.colours.len(), trial.samples as u32);
        }
        dynamic.iter().for_each(|&piece| _ = commands.set(piece, &state));
        match &draw.indices {
            None => commands.draw(0..draw.vertices.len() as u32, 0..1),
            Some((indices, kind)) => {
                let buffer = self.buffers.push_mut(gpu.upload(&index_bytes(indices, *kind)));
                commands.indices(buffer, 0, *kind).draw_indexed(0..indices.len() as u32, 0, 0..1)
            }
        };
    }
}

pub fn index_types(gpu: &Gpu) -> Vec<vk::IndexType> {
    let bytes = (gpu.features.byte_indices.index_type_uint8 != 0).then_some(vk::IndexType::UINT8_EXT);
    [vk::IndexType::UINT16, vk::IndexType::UINT32].into_iter().chain(bytes).collect()
}

pub fn index_bytes(indices: &[u32], kind: vk::IndexType) -> Vec<u8> {
    let width = match kind {
        vk::IndexType::UINT16 => 2,
        vk::IndexType::UINT32 => 4,
        _ => 1,
    };
    indices.iter().flat_map(|index| index.to_le_bytes().into_iter().take(width)).collect()
}

/// Keeps only what commands cannot set.
fn without_dynamic_state(state: &State, is_extended: bool) -> State {
    let plain = State::default().topology(match state.assembly.topology {
        Topology::POINT_LIST => Topology::POINT_LIST,
        Topology::LINE_LIST | Topology::LINE_STRIP => Topology::LINE_LIST,
        _ => Topology::TRIANGLE_LIST,
    });
    if is_extended {
        let multisample = state.multisample.alpha_to_coverage_enable(false).alpha_to_one_enable(false);
        return State { multisample, ..plain };
    }
    let raster =
        plain.raster.polygon_mode(state.raster.polygon_mode).depth_clamp_enable(state.raster.depth_clamp_enable != 0);
    let State { lines, multisample, sample_mask, logic_op, .. } = *state;
    State { raster, lines, multisample, sample_mask, logic_op, blends: state.blends.clone(), ..plain }
}
