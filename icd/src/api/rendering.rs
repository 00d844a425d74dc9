//! Dynamic rendering, and all that it does to attachments besides drawing: clears, copies and resolves.

use ash::vk;
use scoria_core::abi::draw::{DEPTH_TARGET, MAX_COLOUR_TARGETS, Rectangle, Role, STENCIL_TARGET, TARGETS};
use scoria_core::command::drawing::{Dependency, Formats, Plane, Region, Rendering, Wait, aspect_of};
use scoria_core::command::{Barrier, ClearTarget, SetTargets};
use scoria_core::format::{Aspect, Surface};
use scoria_core::kernels::raster::FixedKernel;
use scoria_core::queue::Purpose;

use super::format::number;
use super::{CommandBuffer, aspects};
use crate::Result;
use crate::boundary::slice;
use crate::object::Handle;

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

/// As much of it as is not negative.
pub fn rectangle(vk::Rect2D { offset, extent }: vk::Rect2D) -> Rectangle {
    Rectangle {
        start: [offset.x, offset.y].map(|start| start.max(0) as u32),
        end: [extent.width.saturating_add_signed(offset.x), extent.height.saturating_add_signed(offset.y)],
    }
}

/// Pairs each of some colours, then a depth and a stencil, with its target.
pub fn by_target<T>(colours: impl IntoIterator<Item = T>, others: [Option<T>; 2]) -> impl Iterator<Item = (usize, T)> {
    let others = (DEPTH_TARGET..).zip(others).filter_map(|(target, other)| Some((target, other?)));
    (0..MAX_COLOUR_TARGETS).zip(colours).chain(others)
}

/// The [`Formats`] in either of the structures that give those of dynamic rendering, if it is in a chain.
macro_rules! chained_formats {
    ($structure:ident, $chain:expr) => {{
        let given = $crate::boundary::chained::<ash::vk::$structure>($chain).as_ref().copied().unwrap_or_default();
        let colours = $crate::boundary::slice(given.p_color_attachment_formats, given.color_attachment_count);
        let others = [given.depth_attachment_format, given.stencil_attachment_format].map(Some);
        let each = $crate::api::by_target(colours.iter().copied(), others);
        Formats::new(each.map(|(target, format)| (target, $crate::api::number(format))), given.view_mask)
    }};
}
pub(super) use chained_formats;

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

    /// `None` if it lacks the target's aspect.
    pub fn plane(self, target: usize) -> Option<Plane> {
        // SAFETY: an attachment's image stays valid while it is rendered to.
        let level = unsafe { self.image.try_get() }?.levels(aspect_of(target), self.level, 1).next()?;
        let format = Formats::plane(number(self.format), aspect_of(target))?;
        let size = [level.blocks(level.size[0]), level.blocks(level.size[1]), level.size[2]];
        Some(Plane { surface: Surface { format, size, ..level }, first_layer: self.first_layer })
    }
}

/// For each target, the views that start cleared, and to what. Without multiview, the first stands for all.
pub type Loads = [(u32, vk::ClearValue); TARGETS];

impl CommandBuffer {
    pub(super) fn begin_rendering(&mut self, mut rendering: Rendering, loads: &Loads) {
        let (region, draws) = (rendering.region, self.device().adapter().draws());
        self.formats = Some(rendering.formats());
        self.revisit_shaders();
        if draws {
            let replaced = self.replace_linear_planes(&mut rendering, loads);
            self.note(replaced);
            self.stream.push(SetTargets { targets: rendering.targets(region.views) });
        }
        self.rendering = Some(rendering);
        for (target, &(cleared, value)) in loads.iter().enumerate().filter(|(_, (cleared, _))| *cleared != 0) {
            let views = region.views & cleared;
            let is_narrower = draws && views != region.views;
            if is_narrower {
                self.stream.push(SetTargets { targets: rendering.targets(views) });
            }
            self.clear_target(target, Region { views, ..region }, value);
            if is_narrower {
                self.stream.push(SetTargets { targets: rendering.targets(region.views) });
            }
        }
    }

    /// The engine draws only to blocked planes.
    fn replace_linear_planes(&mut self, rendering: &mut Rendering, loads: &Loads) -> Result {
        let region = rendering.region;
        for (target, plane) in rendering.planes.iter_mut().enumerate() {
            let Some(original) = plane.take_if(|plane| !plane.surface.blocked) else { continue };
            let mut stand_in = original.stand_in(region);
            stand_in.surface.start = self.room_for_stand_in(target, stand_in.surface.end())?;
            self.stream.push(Barrier {});
            if region.views.max(1) & !loads[target].0 != 0 {
                stand_in.receive(self, &original, region);
            }
            (*plane, rendering.originals[target]) = (Some(stand_in), Some(original));
        }
        Ok(())
    }

    fn room_for_stand_in(&mut self, target: usize, bytes: u64) -> Result<u64> {
        if let Some((_, room)) = self.stand_ins.iter().find(|(owner, room)| *owner == target && room.bytes >= bytes) {
            return Ok(room.address);
        }
        let room = self.device().allocate(Purpose::Memory(0), bytes.next_power_of_two())?;
        let address = room.address;
        self.stand_ins.push((target, room)).map(|()| address)
    }

    fn clear_target(&mut self, target: usize, region: Region, value: vk::ClearValue) {
        let (device, channels) = (self.device(), clear_words(value, aspect_of(target)));
        if !device.adapter().draws() {
            if let Some(plane) = self.rendering.as_ref().and_then(|rendering| rendering.planes[target]) {
                // It follows the load operations and earlier clears, as a draw would.
                self.stream.push(Barrier {});
                plane.clear(self, region, channels);
            }
        } else if let Some(format) = self.formats.as_ref().and_then(|formats| formats.planes[target]) {
            let Region { rectangle, first_layer, layers, views } = region;
            let used = device.raster_kernel(FixedKernel::Clear(format)).map(|kernel| {
                self.use_kernel(Role::Clear, &kernel);
                let layers = if views == 0 { layers } else { views.count_ones() };
                self.stream.push(ClearTarget { target: target as u64, rectangle, first_layer, layers, channels });
            });
            self.note(used);
        }
    }

    /// What follows may read the attachments only at the pixel that it draws, unless it comes after a barrier.
    pub(super) fn end_rendering(&mut self) {
        self.formats = None;
        let Some(rendering) = self.rendering.take() else { return };
        let has_transfers = rendering.has_stand_ins() || rendering.resolved.iter().any(Option::is_some);
        if has_transfers || !self.device().adapter().draws() {
            self.stream.push(Barrier {});
            rendering.store(self, &rendering.originals);
            rendering.store(self, &rendering.resolved);
            self.stream.push(Barrier {});
        }
    }

    /// A pipeline barrier between the draws of one rendering.
    #[cold]
    pub(super) fn order_draws(&mut self, dependencies: impl IntoIterator<Item = Dependency>) {
        let mut is_needed = dependencies.into_iter().any(|dependency| dependency.wait(false) != Wait::AtEachPixel);
        if self.rendering.is_none() {
            // The primary may have to put transfers here.
            let kept = self.inherited_barriers.push(self.stream.words().len());
            self.note(kept);
            self.forget_stream();
        } else if let Some(rendering) = self.rendering.filter(Rendering::has_stand_ins) {
            self.stream.push(Barrier {});
            rendering.store(self, &rendering.originals);
            is_needed = true;
        }
        if is_needed {
            self.stream.push(Barrier {});
        }
    }

    /// Learns the formats of the rendering that a secondary command buffer continues.
    ///
    /// # Safety
    /// The handles and pointers in `info` must be valid.
    pub(super) unsafe fn inherit(&mut self, info: &vk::CommandBufferInheritanceInfo) {
        // SAFETY: as the caller promises.
        self.formats = Some(unsafe {
            match info.render_pass.try_get() {
                Some(pass) => pass.formats(info.subpass),
                None => chained_formats!(CommandBufferInheritanceRenderingInfo, info.p_next),
            }
        });
    }
}

pub unsafe fn cmd_begin_rendering(commands: &mut CommandBuffer, info: &vk::RenderingInfo) {
    let region = Region {
        rectangle: rectangle(info.render_area),
        first_layer: 0,
        layers: info.layer_count,
        views: info.view_mask,
    };
    let (mut rendering, mut loads) = (Rendering { region, ..Default::default() }, Loads::default());
    // SAFETY: valid usage.
    unsafe {
        let colours = slice(info.p_color_attachments, info.color_attachment_count);
        let all = by_target(colours, [info.p_depth_attachment.as_ref(), info.p_stencil_attachment.as_ref()]);
        for (target, given) in all.filter(|(_, given)| given.image_view != vk::ImageView::null()) {
            rendering.planes[target] = Attachment::of(given.image_view).plane(target);
            if given.resolve_mode != vk::ResolveModeFlags::NONE && !info.flags.contains(vk::RenderingFlags::SUSPENDING)
            {
                rendering.resolved[target] = Attachment::of(given.resolve_image_view).plane(target);
            }
            if given.load_op == vk::AttachmentLoadOp::CLEAR && !info.flags.contains(vk::RenderingFlags::RESUMING) {
                loads[target] = (u32::MAX, given.clear_value);
            }
        }
    }
    commands.begin_rendering(rendering, &loads);
}

pub fn cmd_end_rendering(commands: &mut CommandBuffer) {
    commands.end_rendering();
    commands.stream.push(Barrier {});
}

pub fn cmd_clear_attachments(commands: &mut CommandBuffer, clears: &[vk::ClearAttachment], areas: &[vk::ClearRect]) {
    for (&clear, &area) in clears.iter().flat_map(|clear| areas.iter().map(move |area| (clear, area))) {
        if commands.rendering.is_none() && !commands.device().adapter().draws() {
            let kept = commands.inherited_clears.push((clear, area));
            commands.note(kept);
            continue;
        }
        let (first_layer, layers) = (area.base_array_layer, area.layer_count);
        let region = Region { rectangle: rectangle(area.rect), first_layer, layers, views: commands.views() };
        for aspect in aspects(clear.aspect_mask) {
            let target = match aspect {
                Aspect::Colour if clear.color_attachment as usize >= MAX_COLOUR_TARGETS => continue,
                Aspect::Colour => clear.color_attachment as usize,
                Aspect::Depth => DEPTH_TARGET,
                Aspect::Stencil => STENCIL_TARGET,
            };
            commands.clear_target(target, region, clear.clear_value);
        }
    }
}
