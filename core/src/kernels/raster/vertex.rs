//! Fetches a vertex, shades it, and stores what later stages need.

use core::mem::offset_of;

use super::record::{Record, encoding, item};
use super::shader::Shader;
use super::{Attribute, Linkage, VertexStage};
use crate::abi::draw::{CLIP_LOCATION, CULL_LOCATION, MAX_DISTANCES, MAX_VERTEX_ATTRIBUTES};
use crate::abi::raster::{
    Call, DrawArguments, EXTRAS_PLANE, Elements, FIRST_CLIP_BIT, PLANE_BYTES, POSITION_PLANE, VARYING_PLANE,
    VERTEX_BYTES, VertexIds,
};
use crate::abi::{BufferDescriptor, KernelArguments};
use crate::ir::stage::{Input, Output};
use crate::ir::{Access, Builder, Flags, Inst, Op, Space, Type, Value};
use crate::kernels::floats::Floats;
use crate::kernels::image::Channels;
use crate::kernels::transfer::dynamic_buffer;

/// The number of the first vertex buffer among the dynamic buffers.
const FIRST_BUFFER: usize = (offset_of!(DrawArguments, vertex_buffers) - offset_of!(KernelArguments, dynamic_buffers))
    / size_of::<BufferDescriptor>();

pub fn build(b: &Builder, stage: &VertexStage, shader: &mut Shader) -> Linkage {
    let (call, item) = (Record::call(b), item(b));
    let ids = call.input().nth::<u32>(item);
    let [vertex, instance] =
        [offset_of!(VertexIds, vertices), offset_of!(VertexIds, instances)].map(|field| ids.word(field));
    let done = b.begin_block();
    // The engine fills the last group with copies of a vertex, which only a shader that writes memory could tell.
    if shader.has_effects() {
        b.jump_if(b.ule(call.word(offset_of!(Call, count)), item), done);
    }
    let mut fetched = [[b.u32(0); 4]; MAX_VERTEX_ATTRIBUTES];
    for (location, attribute) in stage.attributes.iter().enumerate() {
        let is_read = shader.inputs().any(|(port, word)| port == Input::Attribute && word / 4 == location);
        if let Some(attribute) = attribute.filter(|_| is_read) {
            fetched[location] = fetch(call, &attribute, vertex, instance);
        }
    }
    shader.run(|port, index, _| match port {
        Input::Attribute => fetched[index / 4][index % 4],
        Input::VertexIndex => vertex,
        Input::InstanceIndex => instance,
        Input::BaseVertex => call.word(offset_of!(Call, base_vertex)),
        Input::BaseInstance => call.word(offset_of!(Call, base_instance)),
        Input::DrawIndex => call.word(offset_of!(Call, draw_index)),
        Input::ViewIndex => call.word(offset_of!(Call, view)),
        _ => b.u32(0),
    });
    let linkage = store(call.output().moved(b.mul(item, VERTEX_BYTES)), stage, shader);
    b.jump(done);
    b.end();
    linkage
}

fn fetch(call: Record, attribute: &Attribute, vertex: Value, instance: Value) -> Channels {
    let (b, first_instance) = (call.b, call.word(offset_of!(Call, base_instance)));
    let element = match attribute.divisor {
        None => vertex,
        Some(0) => first_instance,
        Some(1) => instance,
        Some(divisor) => b.add(first_instance, b.udiv(b.sub(instance, first_instance), divisor)),
    };
    let elements = call.behind(offset_of!(Call, elements)).at(attribute.binding as usize * size_of::<Elements>());
    let offset =
        b.add(b.mul(element, elements.word(offset_of!(Elements, stride))), elements.word(offset_of!(Elements, start)));
    let buffer = dynamic_buffer(b, FIRST_BUFFER as u32 + attribute.binding);
    let from = Access { flags: Flags::READ_ONLY, ..Access::new(Space::Buffer, buffer, offset) };
    let encoding = encoding(b, &attribute.format);
    let mut words = encoding.load(from.displaced(attribute.offset as i32));
    // Each load is checked by itself, but an attribute that is partly out of range must be zero throughout.
    if !matches!(attribute.format.bytes, 1 | 2 | 4) {
        let (size, last) = (
            b.emit(Inst::new(Op::BufferSize, Type::B32, [buffer])),
            attribute.offset + u32::from(attribute.format.bytes) - 1,
        );
        let is_whole = b.ult(offset, b.sub(b.umax(size, last), last));
        words = words.map(|word| b.select(is_whole, word, 0));
    }
    encoding.finish(encoding.decode(words, [b.u32(0); 2]))
}

fn store(to: Record, stage: &VertexStage, shader: &Shader) -> Linkage {
    let (b, mut varyings) = (to.b, stage.varyings);
    to.set_words(POSITION_PLANE * PLANE_BYTES, &shader.outputs::<4>(Output::Position, 0));
    let (mut outside, mut has_distances) = (b.u32(0), false);
    for number in 0..2 * MAX_DISTANCES {
        let word = 4 * CLIP_LOCATION + number;
        let Some(distance) = shader.output(Output::Varying, word) else { continue };
        has_distances = true;
        outside = b.or(outside, b.select(b.flt(distance, 0.0), b.u32(1 << (FIRST_CLIP_BIT as usize + number)), 0));
        if word / 4 < CULL_LOCATION {
            varyings.0[word / 4] |= 1 << (word % 4);
        }
    }
    for (location, &passed) in varyings.0.iter().enumerate().filter(|(_, passed)| **passed != 0) {
        let given: Channels = shader.outputs(Output::Varying, 4 * location);
        let words: Channels = core::array::from_fn(|word| if passed >> word & 1 == 1 { given[word] } else { b.u32(0) });
        to.set_words((VARYING_PLANE + location) * PLANE_BYTES, &words);
    }
    let [size, layer, viewport] =
        [Output::PointSize, Output::Layer, Output::ViewportIndex].map(|port| shader.output(port, 0));
    let has_extras = has_distances || size.or(layer).or(viewport).is_some();
    if has_extras {
        let [layer, viewport] = [layer, viewport].map(|given| given.unwrap_or(b.u32(0)));
        to.set_words(EXTRAS_PLANE * PLANE_BYTES, &[size.unwrap_or(b.f32(1.0)), layer, viewport, outside]);
    }
    Linkage { varyings, has_extras, reaches_far: shader.has_effects() || shader.uses_images() }
}
