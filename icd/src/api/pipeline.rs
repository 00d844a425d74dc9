//! Shader modules, pipelines and pipeline caches. Compiling is quick, so a cache holds only its header.

use core::ffi::{CStr, c_void};
use core::mem::MaybeUninit;
use std::time::Instant;

use ash::vk;
use scoria_os_linux::host::floats;
use zerocopy::IntoBytes;

use super::descriptor_set::nulled;
use super::{Device, GraphicsPipeline, PipelineLayout, Shader, Stage, Stateless};
use crate::Result;
use crate::allocator::{Allocator, Array, Callbacks};
use crate::boundary::{Out, chained, refuse, slice, slice_mut};
use crate::object::Handle;

pub struct ShaderModule {
    words: Array<u32>,
}

pub unsafe fn create_shader_module(
    device: &Device,
    info: &vk::ShaderModuleCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::ShaderModule>,
) -> Result {
    if !info.code_size.is_multiple_of(size_of::<u32>()) {
        return refuse(
            vk::Result::ERROR_UNKNOWN,
            format_args!("shader refused: {} bytes are not whole words", info.code_size),
        );
    }
    // SAFETY: valid usage.
    let words = unsafe { slice(info.p_code, info.code_size / size_of::<u32>()) };
    device.create(callbacks, out, ShaderModule { words: Array::copy_of(device.allocator(callbacks), words)? })
}

destructors!(destroy_shader_module: ShaderModule, destroy_pipeline: Pipeline, destroy_pipeline_cache: PipelineCache);

#[expect(clippy::large_enum_variant, reason = "a box would not use the application's allocator")]
pub enum Pipeline {
    Compute(Shader),
    Graphics(GraphicsPipeline),
}

impl Pipeline {
    pub fn shaders(&self) -> heapless::Vec<&Shader, 2> {
        match self {
            Self::Compute(shader) => [shader].into(),
            Self::Graphics(pipeline) => {
                // There is a second form only of a fragment shader that the program gave.
                let fragment = pipeline.fragment.as_ref().filter(|_| pipeline.quads.is_some());
                [&pipeline.vertex].into_iter().chain(fragment).collect()
            }
        }
    }

    /// Tells reports what to call it.
    pub fn label(&self, handle: vk::Pipeline, name: Option<&CStr>) {
        for subject in self.shaders().iter().filter_map(|shader| shader.subject.as_ref()) {
            subject.label(handle, name.filter(|name| !name.is_empty()).map(|name| name.to_string_lossy().into()));
        }
    }
}

impl<'a> Stage<'a> {
    /// # Safety
    /// The pointers and handles in `info` must be valid.
    pub unsafe fn of(device: &Device, info: &'a vk::PipelineShaderStageCreateInfo, layout: &'a PipelineLayout) -> Self {
        // SAFETY: as the caller promises.
        unsafe {
            let constants = info.p_specialization_info.as_ref().map(|given| {
                (slice(given.p_map_entries, given.map_entry_count), slice(given.p_data.cast::<u8>(), given.data_size))
            });
            let (constants, constant_data) = constants.unwrap_or_default();
            let words = match (info.module.try_get(), chained::<vk::ShaderModuleCreateInfo>(info.p_next).as_ref()) {
                (Some(module), _) => &module.words[..],
                (None, inline) => inline.map_or(&[][..], |code| slice(code.p_code, code.code_size / size_of::<u32>())),
            };
            let (entry_point, isa) = (
                CStr::from_ptr(info.p_name).to_bytes(),
                device.adapter().isa.with_subgroup_size(subgroup_size(device, info)),
            );
            Self { words, entry_point, constants, constant_data, ..Self::absent(layout, isa) }
        }
    }
}

/// The size that a stage is promised. `None` if it lets the driver choose.
///
/// # Safety
/// The stage's chain must be valid.
unsafe fn subgroup_size(device: &Device, stage: &vk::PipelineShaderStageCreateInfo) -> Option<u32> {
    let adapter = device.adapter();
    // SAFETY: as the caller promises.
    let required = unsafe { chained::<vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo>(stage.p_next).as_ref() };
    let required = required.map(|required| required.required_subgroup_size);
    // SPIR-V 1.6 allows it too, but such programs go on trusting `subgroupSize`.
    let may_vary = stage.flags.contains(vk::PipelineShaderStageCreateFlags::ALLOW_VARYING_SUBGROUP_SIZE);
    let required = required.filter(|size| size.is_power_of_two() && adapter.subgroup_sizes.contains(size));
    required.or((!may_vary).then(|| adapter.isa.subgroup_size()))
}

/// Makes a pipeline of each description, which comes as its flags, its chain, and a way to compile it.
///
/// # Safety
/// The chains must be valid.
unsafe fn create_pipelines(
    allocator: Allocator,
    out: &mut [MaybeUninit<vk::Pipeline>],
    each: impl Iterator<
        Item = (vk::PipelineCreateFlags, *const c_void, impl FnOnce(vk::PipelineCreateFlags) -> Result<Pipeline>),
    >,
) -> Result {
    let mut result = Ok(());
    for ((flags, chain, compile), out) in each.zip(nulled(out)) {
        // SAFETY: as the caller promises.
        let newer = unsafe { chained::<vk::PipelineCreateFlags2CreateInfoKHR>(chain).as_ref() };
        let flags = newer.map_or(flags, |newer| vk::PipelineCreateFlags::from_raw(newer.flags.as_raw() as u32));
        let start = Instant::now();
        let pipeline = if flags.contains(vk::PipelineCreateFlags::FAIL_ON_PIPELINE_COMPILE_REQUIRED) {
            Err(vk::Result::PIPELINE_COMPILE_REQUIRED)
        } else {
            floats::with_default_state(|| compile(flags)).and_then(|pipeline| Handle::create(allocator, pipeline))
        };
        // SAFETY: as the caller promises.
        unsafe { give_feedback(chain, pipeline.is_ok(), start) };
        match pipeline {
            Ok(pipeline) => {
                *out = pipeline;
                // SAFETY: it has just been made.
                unsafe { out.get() }.label(pipeline, None);
            }
            Err(code) => {
                // Errors are negative, and outrank `PIPELINE_COMPILE_REQUIRED`.
                result = Err(result.err().map_or(code, |earlier| code.min(earlier)));
                if flags.contains(vk::PipelineCreateFlags::EARLY_RETURN_ON_FAILURE) {
                    break;
                }
            }
        }
    }
    result
}

unsafe fn give_feedback(chain: *const c_void, is_made: bool, start: Instant) {
    // SAFETY: the caller's chain is valid.
    unsafe {
        if let Some(out) = chained::<vk::PipelineCreationFeedbackCreateInfo>(chain).as_ref() {
            let flags = if is_made { vk::PipelineCreationFeedbackFlags::VALID } else { Default::default() };
            let feedback =
                MaybeUninit::new(vk::PipelineCreationFeedback { flags, duration: start.elapsed().as_nanos() as u64 });
            slice_mut(out.p_pipeline_creation_feedback, 1).fill(feedback);
            slice_mut(out.p_pipeline_stage_creation_feedbacks, out.pipeline_stage_creation_feedback_count)
                .fill(feedback);
        }
    }
}

pub unsafe fn create_compute_pipelines(
    device: &Device,
    _: vk::PipelineCache,
    infos: &[vk::ComputePipelineCreateInfo],
    callbacks: Callbacks,
    out: &mut [MaybeUninit<vk::Pipeline>],
) -> Result {
    let allocator = device.allocator(callbacks);
    // SAFETY: valid usage.
    unsafe {
        let each = infos.iter().map(|info| {
            let stage = move |flags| Stage { flags, ..Stage::of(device, &info.stage, info.layout.get()) };
            (info.flags, info.p_next, move |flags| Shader::new(device, allocator, stage(flags)).map(Pipeline::Compute))
        });
        create_pipelines(allocator, out, each)
    }
}

pub unsafe fn create_graphics_pipelines(
    device: &Device,
    _: vk::PipelineCache,
    infos: &[vk::GraphicsPipelineCreateInfo],
    callbacks: Callbacks,
    out: &mut [MaybeUninit<vk::Pipeline>],
) -> Result {
    let allocator = device.allocator(callbacks);
    // SAFETY: valid usage.
    unsafe {
        let each = infos.iter().map(|info| {
            let compile = move |flags| GraphicsPipeline::new(device, allocator, info, flags).map(Pipeline::Graphics);
            (info.flags, info.p_next, compile)
        });
        create_pipelines(allocator, out, each)
    }
}

pub fn create_pipeline_cache(
    device: &Device,
    _: &vk::PipelineCacheCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::PipelineCache>,
) -> Result {
    device.create(callbacks, out, Stateless)
}

pub unsafe fn get_pipeline_cache_data(
    device: &Device,
    _: vk::PipelineCache,
    (data, size): (*mut u8, *mut usize),
) -> Result {
    const HEADER_BYTES: usize = size_of::<vk::PipelineCacheHeaderVersionOne>();
    let properties = device.physical().properties();
    let version = vk::PipelineCacheHeaderVersion::ONE.as_raw() as u32;
    let numbers = [HEADER_BYTES as u32, version, properties.vendor_id, properties.device_id].map(u32::to_le);
    let header = numbers.as_bytes().iter().chain(&properties.pipeline_cache_uuid);
    // SAFETY: valid usage.
    unsafe {
        if !data.is_null() && *size < HEADER_BYTES {
            *size = 0;
            return Err(vk::Result::INCOMPLETE);
        }
        size.write(HEADER_BYTES);
        slice_mut(data, HEADER_BYTES).iter_mut().zip(header).for_each(|(out, &byte)| _ = out.write(byte));
    }
    Ok(())
}

pub fn merge_pipeline_caches(_: &Device, _: vk::PipelineCache, _: &[vk::PipelineCache]) -> Result {
    Ok(())
}
