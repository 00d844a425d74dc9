//! Records binding, compute and transfer commands.

use core::ops::Range;
use core::slice::Iter;

use ash::vk;
use scoria_core::abi::DESCRIPTOR_BYTES;
use scoria_core::command::drawing::Rendering;
use scoria_core::command::{
    BindDynamicBuffers, CopyBytes, Dispatch, DispatchIndirect, FillWords, PushConstants, WriteBytes,
};
use zerocopy::IntoBytes;

use super::{
    BindPoint, Buffer, CommandBuffer, DescriptorSet, Kernels, Pipeline, PipelineLayout, cmd_clear_attachments,
};
use crate::boundary::slice;
use crate::object::Handle;

pub fn cmd_bind_pipeline(commands: &mut CommandBuffer, _: vk::PipelineBindPoint, pipeline: &Pipeline) {
    match pipeline {
        Pipeline::Compute(shader) => {
            commands.bound.shader = Some(shader.into());
            match &shader.kernels {
                Kernels::Fixed(code) => commands.stream.bind_kernel(&code.kernel),
                Kernels::Specialised(_) => commands.bound.is_stale = true,
            }
        }
        Pipeline::Graphics(pipeline) => commands.graphics().bind(pipeline),
    }
}

pub unsafe fn cmd_bind_descriptor_sets(
    commands: &mut CommandBuffer,
    point: vk::PipelineBindPoint,
    layout: &PipelineLayout,
    first: u32,
    sets: &[vk::DescriptorSet],
    dynamic_offsets: &[u32],
) {
    let (point, mut dynamic_offsets) = (BindPoint::of(point), dynamic_offsets.iter());
    for (index, set) in (first as usize..).zip(sets) {
        // SAFETY: valid usage.
        let Some(set) = (unsafe { set.try_get() }) else { continue };
        commands.bind_set(point, index, core::ptr::slice_from_raw_parts(set.memory, set.size.table_bytes as usize));
        if set.size.dynamic_bytes > 0 {
            bind_dynamic_buffers(commands, point, layout.dynamic_offset(index), set, &mut dynamic_offsets);
        }
    }
}

#[inline(never)]
fn bind_dynamic_buffers(
    commands: &mut CommandBuffer,
    point: BindPoint,
    start: u32,
    set: &DescriptorSet,
    offsets: &mut Iter<u32>,
) {
    let (first, is_in_stream) = ((start / DESCRIPTOR_BYTES) as usize, commands.bound.is_in_stream(point));
    let kept = commands.bound.points[point as usize].dynamic_buffers(first, set.dynamic_buffers().len());
    kept.iter_mut()
        .zip(set.dynamic_buffers())
        .for_each(|(kept, buffer)| *kept = buffer.at(*offsets.next().unwrap_or(&0)));
    if is_in_stream {
        commands.stream.push_with_tail(BindDynamicBuffers { first: first as u64 }, kept.as_bytes());
    }
}

pub fn cmd_push_constants(
    commands: &mut CommandBuffer,
    layout: &PipelineLayout,
    stages: vk::ShaderStageFlags,
    offset: u32,
    bytes: &[u8],
) {
    let (start, declared) = (u64::from(offset), &layout.push_constants);
    if start < declared.start || start + bytes.len() as u64 > declared.end {
        return log_undeclared_push(offset, bytes.len(), layout);
    }
    for point in BindPoint::of_stages(stages) {
        if commands.bound.is_in_stream(point) {
            commands.stream.push_with_tail(PushConstants { offset }, bytes);
        }
        let constants = &mut commands.bound.points[point as usize].push_constants;
        if let Some(kept) = constants.get_mut(offset as usize..offset as usize + bytes.len()) {
            kept.copy_from_slice(bytes);
        }
    }
}

#[cold]
#[inline(never)]
fn log_undeclared_push(offset: u32, bytes: usize, layout: &PipelineLayout) {
    let declared = &layout.push_constants;
    log::error!("ignored {bytes} bytes of push constants at offset {offset}: the layout declares {declared:?}");
}

pub fn cmd_dispatch(commands: &mut CommandBuffer, x: u32, y: u32, z: u32) {
    cmd_dispatch_base(commands, 0, 0, 0, x, y, z);
}

#[inline(always)]
pub fn cmd_dispatch_base(commands: &mut CommandBuffer, base_x: u32, base_y: u32, base_z: u32, x: u32, y: u32, z: u32) {
    if commands.bound.is_stale {
        commands.refresh();
    }
    commands.stream.push(Dispatch { base: [base_x, base_y, base_z], count: [x, y, z] });
}

pub fn cmd_dispatch_indirect(commands: &mut CommandBuffer, buffer: &Buffer, offset: u64) {
    if let Some(address) = buffer.locate(offset, size_of::<vk::DispatchIndirectCommand>() as u64) {
        if commands.bound.is_stale {
            commands.refresh();
        }
        commands.stream.push(DispatchIndirect { address });
    }
}

/// The device group has one member.
pub fn cmd_set_device_mask(_: &mut CommandBuffer, _mask: u32) {}

pub fn cmd_copy_buffer(
    commands: &mut CommandBuffer,
    source: &Buffer,
    destination: &Buffer,
    regions: &[vk::BufferCopy],
) {
    for &vk::BufferCopy { src_offset, dst_offset, size: bytes } in regions {
        if let Some((source, destination)) = source.locate(src_offset, bytes).zip(destination.locate(dst_offset, bytes))
        {
            commands.stream.push(CopyBytes { source, destination, bytes });
        }
    }
}

pub unsafe fn cmd_copy_buffer2(commands: &mut CommandBuffer, info: &vk::CopyBufferInfo2) {
    // SAFETY: valid usage.
    let (source, destination, regions) =
        unsafe { (info.src_buffer.get(), info.dst_buffer.get(), slice(info.p_regions, info.region_count)) };
    for &vk::BufferCopy2 { src_offset, dst_offset, size, .. } in regions {
        cmd_copy_buffer(commands, source, destination, &[vk::BufferCopy { src_offset, dst_offset, size }]);
    }
}

pub fn cmd_fill_buffer(commands: &mut CommandBuffer, buffer: &Buffer, offset: u64, size: u64, value: u32) {
    let bytes = if size == vk::WHOLE_SIZE { buffer.clamp(offset, size).1 } else { size };
    if let Some(destination) = buffer.locate(offset, bytes) {
        commands.stream.push(FillWords { destination, words: bytes / 4, value: value.into() });
    }
}

pub fn cmd_update_buffer(commands: &mut CommandBuffer, buffer: &Buffer, offset: u64, bytes: &[u8]) {
    if let Some(destination) = buffer.locate(offset, bytes.len() as u64) {
        commands.stream.push_with_tail(WriteBytes { destination }, bytes);
    }
}

fn append(commands: &mut CommandBuffer, secondary: &CommandBuffer, words: Range<usize>) {
    let start = commands.stream.words().len();
    commands.stream.append(&secondary.stream, words.clone());
    // Those of one part all come before those of the next.
    let [first, end] =
        [words.start, words.end].map(|word| secondary.assumptions.partition_point(|one| one.position < word));
    for mut assumption in secondary.assumptions[first..end].iter().copied() {
        assumption.position = assumption.position - words.start + start;
        commands.outcome = commands.outcome.and(commands.assumptions.push(assumption));
    }
}

pub unsafe fn cmd_execute_commands(commands: &mut CommandBuffer, secondaries: &[vk::CommandBuffer]) {
    for secondary in secondaries {
        // SAFETY: valid usage.
        let secondary = unsafe { secondary.get() };
        if secondary.order.has_reached {
            commands.order.reach(&mut commands.stream);
        }
        let has_stand_ins = commands.rendering.as_ref().is_some_and(Rendering::has_stand_ins);
        let mut start = 0;
        for &end in secondary.inherited_barriers.iter().filter(|_| has_stand_ins) {
            append(commands, secondary, core::mem::replace(&mut start, end)..end);
            commands.order_draws([]);
        }
        append(commands, secondary, start..secondary.stream.words().len());
        secondary.inherited_clears.iter().for_each(|&(clear, area)| cmd_clear_attachments(commands, &[clear], &[area]));
    }
    commands.forget_stream();
}
