//! What rendering does to its attachments without drawing: clears and resolves.

use ash::vk;
use scoria_core::command::Barrier;
use scoria_core::command::images::{self, Box3};
use scoria_core::format::{Aspect, Format, Surface};

use super::format::number;
use super::{CommandBuffer, aspects};
use crate::boundary::slice;
use crate::object::Handle;

pub const MAX_COLOUR_ATTACHMENTS: usize = 8;
/// Depth and stencil follow the colours.
pub const DEPTH_SLOT: usize = MAX_COLOUR_ATTACHMENTS;
pub const STENCIL_SLOT: usize = DEPTH_SLOT + 1;
pub const SLOTS: usize = STENCIL_SLOT + 1;

pub const fn aspect_of(slot: usize) -> Aspect {
    match slot {
        DEPTH_SLOT => Aspect::Depth,
        STENCIL_SLOT => Aspect::Stencil,
        _ => Aspect::Colour,
    }
}

/// The words that an aspect is cleared to.
pub fn clear_words(value: vk::ClearValue, aspect: Aspect) -> [u32; 4] {
    // SAFETY: the application has set the member that suits the aspect. Those of a colour are all four words.
    unsafe {
        match aspect {
            Aspect::Colour => value.color.uint32,
            Aspect::Depth => [value.depth_stencil.depth.to_bits(); 4],
            Aspect::Stencil => [value.depth_stencil.stencil & 0xff; 4],
        }
    }
}

/// The part of an image that a view is as an attachment. It has all of the image's aspects.
#[derive(Clone, Copy, Default)]
pub struct Attachment {
    pub image: vk::Image,
    pub format: vk::Format,
    pub level: u32,
    pub first_layer: u32,
}

impl Attachment {
    /// # Safety
    /// The view must be null or valid.
    pub unsafe fn of(view: vk::ImageView) -> Self {
        // SAFETY: as the caller promises.
        unsafe { view.try_get() }.map_or_else(Self::default, |view| view.attachment)
    }

    /// `None` if there is no such aspect, or the area is not all within it.
    fn texels(self, aspect: Aspect, area: vk::ClearRect) -> Option<(Surface, Box3)> {
        // SAFETY: an attachment's image stays valid while it is rendered to.
        let level = unsafe { self.image.try_get() }?.levels(aspect, self.level, 1).next()?;
        let format =
            Format::planes(number(self.format)).find(|plane| plane.aspect == aspect && plane.compression.is_none())?;
        let size = [level.blocks(level.size[0]), level.blocks(level.size[1]), level.size[2]];
        let (surface, vk::Rect2D { offset, extent }) = (Surface { format, size, ..level }, area.rect);
        let origin = [offset.x as u32, offset.y as u32, self.first_layer.saturating_add(area.base_array_layer)];
        let texels = Box3 { origin, size: [extent.width, extent.height, area.layer_count] };
        if !texels.is_within(&surface) {
            log::error!("ignored a clear or resolve: its area lies outside the attachment");
            return None;
        }
        Some((surface, texels))
    }

    pub fn clear(self, commands: &mut CommandBuffer, aspect: Aspect, region: Region, value: vk::ClearValue) {
        for (surface, texels) in region.areas().filter_map(|area| self.texels(aspect, area)) {
            images::clear(commands, &surface, texels, clear_words(value, aspect));
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Region {
    pub area: vk::ClearRect,
    /// If any are set, they stand for the layers.
    pub views: u32,
}

impl Region {
    fn areas(self) -> impl Iterator<Item = vk::ClearRect> {
        let views = (0..u32::BITS).filter(move |view| self.views >> view & 1 != 0);
        let layers = views.map(move |view| vk::ClearRect { base_array_layer: view, layer_count: 1, ..self.area });
        layers.chain((self.views == 0).then_some(self.area))
    }
}

/// The attachments that are being rendered to.
#[derive(Clone, Copy, Default)]
pub struct Rendering {
    pub region: Region,
    pub attachments: [Attachment; SLOTS],
    /// Where each is resolved to at the end.
    pub resolved: [Attachment; SLOTS],
}

pub unsafe fn cmd_begin_rendering(commands: &mut CommandBuffer, info: &vk::RenderingInfo) {
    let area = vk::ClearRect { rect: info.render_area, base_array_layer: 0, layer_count: info.layer_count };
    let mut rendering = Rendering { region: Region { area, views: info.view_mask }, ..Default::default() };
    // SAFETY: valid usage.
    unsafe {
        let colours = (0..DEPTH_SLOT).zip(slice(info.p_color_attachments, info.color_attachment_count));
        let others = [(DEPTH_SLOT, info.p_depth_attachment), (STENCIL_SLOT, info.p_stencil_attachment)];
        let others = others.into_iter().filter_map(|(slot, given)| Some((slot, given.as_ref()?)));
        for (slot, given) in colours.chain(others).filter(|(_, given)| given.image_view != vk::ImageView::null()) {
            rendering.attachments[slot] = Attachment::of(given.image_view);
            if given.resolve_mode != vk::ResolveModeFlags::NONE && !info.flags.contains(vk::RenderingFlags::SUSPENDING)
            {
                rendering.resolved[slot] = Attachment::of(given.resolve_image_view);
            }
            if given.load_op == vk::AttachmentLoadOp::CLEAR && !info.flags.contains(vk::RenderingFlags::RESUMING) {
                rendering.attachments[slot].clear(commands, aspect_of(slot), rendering.region, given.clear_value);
            }
        }
    }
    commands.rendering = Some(rendering);
}

pub fn cmd_end_rendering(commands: &mut CommandBuffer) {
    let Some(rendering) = commands.rendering.take() else { return };
    // Resolves follow all else in a pass, with no barrier from the application.
    commands.stream.push(Barrier {});
    for (slot, area) in (0..SLOTS).flat_map(|slot| rendering.region.areas().map(move |area| (slot, area))) {
        let sides = [rendering.resolved[slot], rendering.attachments[slot]];
        if let [Some((to, written)), Some((from, read))] = sides.map(|side| side.texels(aspect_of(slot), area)) {
            images::resolve(commands, [&to, &from], written, read.origin);
        }
    }
}

pub fn cmd_clear_attachments(commands: &mut CommandBuffer, clears: &[vk::ClearAttachment], areas: &[vk::ClearRect]) {
    for (&clear, &area) in clears.iter().flat_map(|clear| areas.iter().map(move |area| (clear, area))) {
        let Some(rendering) = commands.rendering else {
            commands.outcome = commands.outcome.and(commands.inherited_clears.push((clear, area)));
            continue;
        };
        // It follows the load operations and earlier clears, as a draw would.
        commands.stream.push(Barrier {});
        for aspect in aspects(clear.aspect_mask) {
            let attachment = match aspect {
                Aspect::Colour => rendering.attachments[..DEPTH_SLOT].get(clear.color_attachment as usize),
                Aspect::Depth => rendering.attachments.get(DEPTH_SLOT),
                Aspect::Stencil => rendering.attachments.get(STENCIL_SLOT),
            };
            if let Some(attachment) = attachment {
                attachment.clear(commands, aspect, Region { area, ..rendering.region }, clear.clear_value);
            }
        }
    }
}
