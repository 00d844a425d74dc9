//! Render passes and framebuffers. Each subpass is one [`Rendering`].

use core::ptr::NonNull;

use ash::vk;
use scoria_core::abi::draw::{DEPTH_TARGET, STENCIL_TARGET};
use scoria_core::command::drawing::{
    Dependency, Description, Formats, Region, Rendering, Subpass, Use, Wait, aspect_of,
};

use super::{Attachment, CommandBuffer, Device, Loads, by_target, clear_words, cmd_end_rendering, number, rectangle};
use crate::Result;
use crate::allocator::{Array, Callbacks};
use crate::boundary::{Out, chained, slice};
use crate::object::Handle;

pub struct RenderPass {
    subpasses: Array<Subpass>,
}

impl RenderPass {
    pub fn formats(&self, subpass: u32) -> Formats {
        self.subpasses.get(subpass as usize).map(|subpass| subpass.formats).unwrap_or_default()
    }
}

/// The two forms of the description have the same members. The closures see to what only one of them has.
macro_rules! render_pass {
    ($allocator:expr, $info:ident, $finish_subpass:expr, $finish_dependency:expr) => {{
        let attachments = slice($info.p_attachments, $info.attachment_count).iter().map(|given| Description {
            format: number(given.format),
            uncleared: [given.load_op, given.stencil_load_op]
                .map(|load| if load == vk::AttachmentLoadOp::CLEAR { u32::MAX } else { 0 }),
        });
        let subpasses = slice($info.p_subpasses, $info.subpass_count).iter().enumerate().map(|(index, given)| {
            let mut subpass = Subpass::new(given.input_attachment_count > 0);
            let [drawn, resolved] = [given.p_color_attachments, given.p_resolve_attachments]
                .map(|references| slice(references, given.color_attachment_count));
            for (target, reference) in by_target(drawn, [given.p_depth_stencil_attachment.as_ref(); 2]) {
                subpass.uses[target][0].attachment = reference.attachment;
            }
            for (target, reference) in by_target(resolved, [None; 2]) {
                subpass.uses[target][1].attachment = reference.attachment;
            }
            $finish_subpass(&mut subpass, index, given);
            subpass
        });
        let dependencies = slice($info.p_dependencies, $info.dependency_count).iter().map(|given| {
            let stages = [given.src_stage_mask, given.dst_stage_mask];
            let dependency = dependency(stages, given.dst_access_mask, given.dependency_flags);
            ([given.src_subpass, given.dst_subpass], $finish_dependency(dependency, given))
        });
        let mut subpasses = Array::collect($allocator, subpasses)?;
        Subpass::plan(&mut subpasses, &mut Array::collect($allocator, attachments)?, dependencies);
        RenderPass { subpasses }
    }};
}

pub fn dependency(
    stages: [vk::PipelineStageFlags; 2],
    access: vk::AccessFlags,
    flags: vk::DependencyFlags,
) -> Dependency {
    Dependency {
        stages: stages.map(|stages| stages.as_raw().into()),
        access: access.as_raw().into(),
        is_by_region: flags.contains(vk::DependencyFlags::BY_REGION),
    }
}

pub fn dependency2(
    stages: [vk::PipelineStageFlags2; 2],
    access: vk::AccessFlags2,
    flags: vk::DependencyFlags,
) -> Dependency {
    let is_by_region = flags.contains(vk::DependencyFlags::BY_REGION);
    Dependency { stages: stages.map(|stages| stages.as_raw()), access: access.as_raw(), is_by_region }
}

pub unsafe fn create_render_pass(
    device: &Device,
    info: &vk::RenderPassCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::RenderPass>,
) -> Result {
    // SAFETY: valid usage.
    let pass = unsafe {
        let multiview = chained::<vk::RenderPassMultiviewCreateInfo>(info.p_next).as_ref();
        let masks = multiview.map_or(&[][..], |multiview| slice(multiview.p_view_masks, multiview.subpass_count));
        let add_views =
            |subpass: &mut Subpass, index: usize, _| subpass.formats.views = *masks.get(index).unwrap_or(&0);
        render_pass!(device.allocator(callbacks), info, add_views, |dependency, _| dependency)
    };
    device.create(callbacks, out, pass)
}

pub unsafe fn create_render_pass2(
    device: &Device,
    info: &vk::RenderPassCreateInfo2,
    callbacks: Callbacks,
    out: Out<vk::RenderPass>,
) -> Result {
    // SAFETY: valid usage.
    let pass = unsafe {
        let finish_subpass = |subpass: &mut Subpass, _, given: &vk::SubpassDescription2| {
            subpass.formats.views = given.view_mask;
            let Some(resolve) = chained::<vk::SubpassDescriptionDepthStencilResolve>(given.p_next).as_ref() else {
                return;
            };
            let Some(reference) = resolve.p_depth_stencil_resolve_attachment.as_ref() else { return };
            for (target, mode) in
                [(DEPTH_TARGET, resolve.depth_resolve_mode), (STENCIL_TARGET, resolve.stencil_resolve_mode)]
            {
                subpass.uses[target][1].attachment = reference.attachment;
                subpass.resolves[target] = mode != vk::ResolveModeFlags::NONE;
            }
        };
        let finish_dependency = |plain, given: &vk::SubpassDependency2| {
            chained::<vk::MemoryBarrier2>(given.p_next).as_ref().map_or(plain, |barrier| {
                let stages = [barrier.src_stage_mask, barrier.dst_stage_mask];
                dependency2(stages, barrier.dst_access_mask, given.dependency_flags)
            })
        };
        render_pass!(device.allocator(callbacks), info, finish_subpass, finish_dependency)
    };
    device.create(callbacks, out, pass)
}

pub fn get_render_area_granularity(_: &Device, _: vk::RenderPass, out: Out<vk::Extent2D>) {
    out.write(vk::Extent2D { width: 1, height: 1 });
}

pub struct Framebuffer {
    /// Empty if it is imageless.
    views: Array<vk::ImageView>,
    layers: u32,
}

pub unsafe fn create_framebuffer(
    device: &Device,
    info: &vk::FramebufferCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::Framebuffer>,
) -> Result {
    let count = if info.flags.contains(vk::FramebufferCreateFlags::IMAGELESS) { 0 } else { info.attachment_count };
    // SAFETY: valid usage.
    let views = Array::copy_of(device.allocator(callbacks), unsafe { slice(info.p_attachments, count) })?;
    device.create(callbacks, out, Framebuffer { views, layers: info.layers })
}

destructors!(destroy_framebuffer: Framebuffer, destroy_render_pass: RenderPass);

/// A render pass that a command buffer has begun.
pub struct Pass {
    subpasses: NonNull<[Subpass]>,
    attachments: Array<(Attachment, vk::ClearValue)>,
    region: Region,
}

pub unsafe fn cmd_begin_render_pass(
    commands: &mut CommandBuffer,
    info: &vk::RenderPassBeginInfo,
    _: vk::SubpassContents,
) {
    // SAFETY: valid usage.
    unsafe {
        let (framebuffer, values) = (info.framebuffer.get(), slice(info.p_clear_values, info.clear_value_count));
        let given = chained::<vk::RenderPassAttachmentBeginInfo>(info.p_next).as_ref();
        let views = given.map_or(&[][..], |given| slice(given.p_attachments, given.attachment_count));
        let views = framebuffer.views.iter().chain(views).map(|&view| Attachment::of(view));
        let values = values.iter().copied().chain(core::iter::repeat_with(Default::default));
        match Array::collect(commands.allocator, views.zip(values)) {
            Ok(attachments) => {
                let region =
                    Region { rectangle: rectangle(info.render_area), layers: framebuffer.layers, ..Region::default() };
                commands.pass =
                    Some(Pass { subpasses: info.render_pass.get().subpasses[..].into(), attachments, region });
            }
            Err(code) => commands.outcome = Err(code),
        }
    }
    commands.order.wait(&mut commands.stream, Wait::Everywhere);
    cmd_next_subpass(commands, vk::SubpassContents::INLINE);
}

pub fn cmd_next_subpass(commands: &mut CommandBuffer, _: vk::SubpassContents) {
    commands.end_rendering();
    let Some(mut pass) = commands.pass.take() else { return };
    // SAFETY: a render pass stays valid while it is being recorded.
    let Some((subpass, later)) = unsafe { pass.subpasses.as_ref() }.split_first() else { return };
    commands.order.wait(&mut commands.stream, subpass.wait);
    let region = Region { views: subpass.formats.views, ..pass.region };
    let (mut rendering, mut loads) = (Rendering { region, ..Default::default() }, Loads::default());
    for (target, uses) in subpass.uses.into_iter().enumerate() {
        let [(plane, load), (resolved, (cleared, value))] = uses.map(|Use { attachment, cleared }| {
            let (attachment, value) = pass.attachments.get(attachment as usize).copied().unwrap_or_default();
            (attachment.plane(target), (cleared, value))
        });
        (rendering.planes[target], loads[target]) = (plane, load);
        if plane.is_some() && subpass.resolves[target] {
            rendering.resolved[target] = resolved;
        } else if let Some(unresolved) = resolved.filter(|_| cleared != 0) {
            let region = Region { views: region.views & cleared, ..region };
            unresolved.clear(commands, region, clear_words(value, aspect_of(target)));
        }
    }
    commands.begin_rendering(rendering, &loads);
    pass.subpasses = later.into();
    commands.pass = Some(pass);
}

pub fn cmd_end_render_pass(commands: &mut CommandBuffer) {
    cmd_end_rendering(commands);
    commands.pass = None;
}

pub unsafe fn cmd_begin_render_pass2(
    commands: &mut CommandBuffer,
    info: &vk::RenderPassBeginInfo,
    begin: &vk::SubpassBeginInfo,
) {
    // SAFETY: valid usage.
    unsafe { cmd_begin_render_pass(commands, info, begin.contents) }
}

pub fn cmd_next_subpass2(commands: &mut CommandBuffer, begin: &vk::SubpassBeginInfo, _: &vk::SubpassEndInfo) {
    cmd_next_subpass(commands, begin.contents);
}

pub fn cmd_end_render_pass2(commands: &mut CommandBuffer, _: &vk::SubpassEndInfo) {
    cmd_end_render_pass(commands);
}
