//! Render passes and framebuffers. Each subpass is one [`Rendering`], and a barrier on each side of it stands for
//! whatever dependencies it has.

use core::ptr::NonNull;

use ash::vk;
use scoria_core::command::Barrier;

use super::rendering::{DEPTH_SLOT, SLOTS, STENCIL_SLOT, aspect_of};
use super::{Attachment, CommandBuffer, Device, Region, Rendering, cmd_end_rendering};
use crate::Result;
use crate::allocator::{Allocator, Array, Callbacks};
use crate::boundary::{Out, chained, slice};
use crate::object::Handle;

#[derive(Clone, Copy)]
struct Use {
    /// `ATTACHMENT_UNUSED` is past the end of any list.
    attachment: u32,
    /// The views that are cleared here, being used for the first time. Without multiview, the first stands for all.
    cleared: u32,
}

impl Use {
    const NONE: Self = Self { attachment: vk::ATTACHMENT_UNUSED, cleared: 0 };
}

#[derive(Clone, Copy)]
struct Subpass {
    views: u32,
    /// What each slot renders to, and what that is resolved to.
    slots: [[Use; 2]; SLOTS],
}

impl Subpass {
    fn new(views: u32, colours: [impl Iterator<Item = u32>; 2], depth_stencil: [Option<u32>; 2]) -> Self {
        let mut slots = [[Use::NONE; 2]; SLOTS];
        for (side, (colours, depth_stencil)) in colours.into_iter().zip(depth_stencil).enumerate() {
            let others = (DEPTH_SLOT..SLOTS).filter_map(|slot| Some((slot, depth_stencil?)));
            for (slot, attachment) in (0..DEPTH_SLOT).zip(colours).chain(others) {
                slots[slot][side].attachment = attachment;
            }
        }
        Self { views, slots }
    }
}

pub struct RenderPass {
    subpasses: Array<Subpass>,
}

impl RenderPass {
    /// `loads` has each attachment's load operation, and that of its stencil.
    fn new(
        allocator: Allocator,
        loads: impl Iterator<Item = [vk::AttachmentLoadOp; 2]>,
        subpasses: impl Iterator<Item = Subpass>,
    ) -> Result<Self> {
        let all_views_if_cleared = |load| if load == vk::AttachmentLoadOp::CLEAR { u32::MAX } else { 0 };
        let mut uncleared = Array::collect(allocator, loads.map(|loads| loads.map(all_views_if_cleared)))?;
        let mut subpasses = Array::collect(allocator, subpasses)?;
        for Subpass { views, slots } in subpasses.iter_mut() {
            for (slot, used) in
                slots.iter_mut().enumerate().flat_map(|(slot, uses)| uses.each_mut().map(|used| (slot, used)))
            {
                if let Some(aspects) = uncleared.get_mut(used.attachment as usize) {
                    let left = &mut aspects[usize::from(slot == STENCIL_SLOT)];
                    used.cleared = *left & (*views).max(1);
                    *left &= !used.cleared;
                }
            }
        }
        Ok(Self { subpasses })
    }
}

/// The two forms of the description have the same members.
macro_rules! render_pass {
    ($allocator:expr, $info:ident, |$index:pat_param, $subpass:ident| $views:expr, $resolved:expr) => {{
        let loads = slice($info.p_attachments, $info.attachment_count).iter();
        let subpasses = slice($info.p_subpasses, $info.subpass_count).iter().enumerate().map(|($index, $subpass)| {
            let colours = [$subpass.p_color_attachments, $subpass.p_resolve_attachments].map(|list| {
                let count = if list.is_null() { 0 } else { $subpass.color_attachment_count };
                slice(list, count).iter().map(|reference| reference.attachment)
            });
            let depth_stencil = $subpass.p_depth_stencil_attachment.as_ref().map(|reference| reference.attachment);
            Subpass::new($views, colours, [depth_stencil, $resolved])
        });
        RenderPass::new($allocator, loads.map(|given| [given.load_op, given.stencil_load_op]), subpasses)
    }};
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
        render_pass!(device.allocator(callbacks), info, |index, subpass| *masks.get(index).unwrap_or(&0), None)
    };
    device.create(callbacks, out, pass?)
}

pub unsafe fn create_render_pass2(
    device: &Device,
    info: &vk::RenderPassCreateInfo2,
    callbacks: Callbacks,
    out: Out<vk::RenderPass>,
) -> Result {
    // SAFETY: valid usage. Depth and stencil have one mode between them, as the device's properties say.
    let pass = unsafe {
        let resolved = |subpass: &vk::SubpassDescription2| {
            let resolve = chained::<vk::SubpassDescriptionDepthStencilResolve>(subpass.p_next).as_ref()?;
            Some(resolve.p_depth_stencil_resolve_attachment.as_ref()?.attachment)
        };
        render_pass!(device.allocator(callbacks), info, |_, subpass| subpass.view_mask, resolved(subpass))
    };
    device.create(callbacks, out, pass?)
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
    area: vk::ClearRect,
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
                let area =
                    vk::ClearRect { rect: info.render_area, base_array_layer: 0, layer_count: framebuffer.layers };
                commands.pass =
                    Some(Pass { subpasses: info.render_pass.get().subpasses[..].into(), attachments, area });
            }
            Err(code) => commands.outcome = Err(code),
        }
    }
    cmd_next_subpass(commands, vk::SubpassContents::INLINE);
}

pub fn cmd_next_subpass(commands: &mut CommandBuffer, _: vk::SubpassContents) {
    cmd_end_rendering(commands);
    commands.stream.push(Barrier {});
    let Some(mut pass) = commands.pass.take() else { return };
    // SAFETY: a render pass stays valid while it is being recorded.
    let Some((&Subpass { views, slots }, later)) = unsafe { pass.subpasses.as_ref() }.split_first() else { return };
    let mut rendering = Rendering { region: Region { area: pass.area, views }, ..Default::default() };
    for (slot, uses) in slots.into_iter().enumerate() {
        [rendering.attachments[slot], rendering.resolved[slot]] = uses.map(|Use { attachment, cleared }| {
            let (attachment, value) = pass.attachments.get(attachment as usize).copied().unwrap_or_default();
            if cleared != 0 {
                attachment.clear(commands, aspect_of(slot), Region { area: pass.area, views: views & cleared }, value);
            }
            attachment
        });
    }
    pass.subpasses = later.into();
    (commands.rendering, commands.pass) = (Some(rendering), Some(pass));
}

pub fn cmd_end_render_pass(commands: &mut CommandBuffer) {
    cmd_end_rendering(commands);
    commands.stream.push(Barrier {});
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
