//! `VK_KHR_pipeline_executable_properties`. Each shader is one executable, with the fixed function around it.

use core::ffi::c_char;

use ash::vk;
use scoria_core::spirv::ExecutionModel;

use super::{Device, Shader};
use crate::Result;
use crate::boundary::{Listing, slice_mut};
use crate::listing::Statistic;
use crate::object::Handle;
use crate::watch::stage_name;

/// What a pipeline keeps of a shader's general form, if its flags ask for that.
pub struct Capture {
    pub statistics: [Statistic; 8],
    pub texts: Vec<Text>,
}

/// A name, what it means, and the text.
type Text = (&'static str, &'static str, String);

fn set_text(field: &mut [c_char], text: &str) {
    field.fill(0);
    field.iter_mut().zip(text.bytes()).for_each(|(to, byte)| *to = byte as c_char);
}

pub unsafe fn get_pipeline_executable_properties(
    _: &Device,
    info: &vk::PipelineInfoKHR,
    out: Listing<vk::PipelineExecutablePropertiesKHR>,
) -> Result {
    let describe = |out: &mut vk::PipelineExecutablePropertiesKHR, shader: &Shader| {
        out.stages = match shader.model {
            ExecutionModel::Vertex => vk::ShaderStageFlags::VERTEX,
            ExecutionModel::Fragment => vk::ShaderStageFlags::FRAGMENT,
            _ => vk::ShaderStageFlags::COMPUTE,
        };
        set_text(&mut out.name, stage_name(shader.model));
        set_text(&mut out.description, "The shader, with any fixed function of its stage");
        out.subgroup_size = shader.subgroup_size;
    };
    // SAFETY: valid usage.
    unsafe { out.update(info.pipeline.get().shaders(), describe) }
}

/// # Safety
/// The pipeline must be live.
unsafe fn capture<'a>(info: &vk::PipelineExecutableInfoKHR) -> Option<&'a Capture> {
    // SAFETY: as the caller promises.
    unsafe { info.pipeline.get() }.shaders().get(info.executable_index as usize)?.capture.as_deref()
}

pub unsafe fn get_pipeline_executable_statistics(
    _: &Device,
    info: &vk::PipelineExecutableInfoKHR,
    out: Listing<vk::PipelineExecutableStatisticKHR>,
) -> Result {
    let describe = |out: &mut vk::PipelineExecutableStatisticKHR, &(name, description, figure): &Statistic| {
        set_text(&mut out.name, name);
        set_text(&mut out.description, description);
        (out.format, out.value.u64) = (vk::PipelineExecutableStatisticFormatKHR::UINT64, figure);
    };
    // SAFETY: valid usage.
    unsafe { out.update(capture(info).map_or(&[][..], |capture| &capture.statistics), describe) }
}

pub unsafe fn get_pipeline_executable_internal_representations(
    _: &Device,
    info: &vk::PipelineExecutableInfoKHR,
    out: Listing<vk::PipelineExecutableInternalRepresentationKHR>,
) -> Result {
    let is_cut = core::cell::Cell::new(false);
    let describe = |out: &mut vk::PipelineExecutableInternalRepresentationKHR, (name, description, text): &Text| {
        set_text(&mut out.name, name);
        set_text(&mut out.description, description);
        out.is_text = vk::TRUE;
        out.data_size = if out.p_data.is_null() { text.len() + 1 } else { out.data_size.min(text.len() + 1) };
        is_cut.update(|so_far| so_far || out.data_size <= text.len());
        let bytes = text.bytes().take(out.data_size.saturating_sub(1)).chain([0]);
        // SAFETY: valid usage.
        unsafe { slice_mut(out.p_data.cast(), out.data_size) }
            .iter_mut()
            .zip(bytes)
            .for_each(|(to, byte)| _ = to.write(byte));
    };
    // SAFETY: valid usage.
    unsafe { out.update(capture(info).map_or(&[][..], |capture| &capture.texts), describe) }?;
    if is_cut.get() { Err(vk::Result::INCOMPLETE) } else { Ok(()) }
}
