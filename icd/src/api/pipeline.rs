//! Shader modules, compute pipelines and pipeline caches. Compiling is quick, so a cache holds only its header.

use core::ffi::CStr;
use core::mem::MaybeUninit;
use std::time::Instant;

use ash::vk;
use zerocopy::IntoBytes;

use super::descriptor_set::nulled;
use super::{Device, Pipeline, Stage, Stateless};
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

impl Pipeline {
    /// # Safety
    /// The pointers and handles in `info` must be valid.
    unsafe fn compile(device: &Device, allocator: Allocator, info: &vk::ComputePipelineCreateInfo) -> Result<Self> {
        let specialization = || {
            // SAFETY: as the caller promises.
            unsafe {
                let info = info.stage.p_specialization_info.as_ref()?;
                Some((slice(info.p_map_entries, info.map_entry_count), slice(info.p_data.cast::<u8>(), info.data_size)))
            }
        };
        let (constants, constant_data) = specialization().unwrap_or_default();
        // SAFETY: as the caller promises.
        let (module, layout, name) =
            unsafe { (info.stage.module.get(), info.layout.get(), CStr::from_ptr(info.stage.p_name)) };
        // SAFETY: as the caller promises.
        let isa = device.adapter().isa.with_subgroup_size(unsafe { subgroup_size(device, &info.stage) });
        Self::new(
            device,
            allocator,
            Stage { words: &module.words, entry_point: name.to_bytes(), constants, constant_data, layout, isa },
        )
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

unsafe fn create_compute_pipeline(
    device: &Device,
    info: &vk::ComputePipelineCreateInfo,
    callbacks: Callbacks,
) -> Result<vk::Pipeline> {
    let start = Instant::now();
    let pipeline = if info.flags.contains(vk::PipelineCreateFlags::FAIL_ON_PIPELINE_COMPILE_REQUIRED) {
        Err(vk::Result::PIPELINE_COMPILE_REQUIRED)
    } else {
        // SAFETY: valid usage.
        unsafe { Pipeline::compile(device, device.allocator(callbacks), info) }
            .and_then(|pipeline| Handle::create(device.allocator(callbacks), pipeline))
    };
    // SAFETY: valid usage.
    unsafe {
        if let Some(out) = chained::<vk::PipelineCreationFeedbackCreateInfo>(info.p_next).as_ref() {
            let flags = if pipeline.is_ok() { vk::PipelineCreationFeedbackFlags::VALID } else { Default::default() };
            let feedback =
                MaybeUninit::new(vk::PipelineCreationFeedback { flags, duration: start.elapsed().as_nanos() as u64 });
            slice_mut(out.p_pipeline_creation_feedback, 1).fill(feedback);
            slice_mut(out.p_pipeline_stage_creation_feedbacks, out.pipeline_stage_creation_feedback_count)
                .fill(feedback);
        }
    }
    pipeline
}

pub unsafe fn create_compute_pipelines(
    device: &Device,
    _: vk::PipelineCache,
    infos: &[vk::ComputePipelineCreateInfo],
    callbacks: Callbacks,
    out: &mut [MaybeUninit<vk::Pipeline>],
) -> Result {
    let mut result = Ok(());
    for (info, out) in infos.iter().zip(nulled(out)) {
        // SAFETY: valid usage.
        match unsafe { create_compute_pipeline(device, info, callbacks) } {
            Ok(pipeline) => *out = pipeline,
            Err(code) => {
                // Errors are negative, and outrank `PIPELINE_COMPILE_REQUIRED`.
                result = Err(result.err().map_or(code, |earlier| code.min(earlier)));
                if info.flags.contains(vk::PipelineCreateFlags::EARLY_RETURN_ON_FAILURE) {
                    break;
                }
            }
        }
    }
    result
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
