//! Passes: one description, rendered through a render pass or dynamically.

use ash::vk;

use crate::image::aspects_of;
use crate::{Commands, Gpu, Image, ImageView, Owned};

type Aspect = vk::ImageAspectFlags;
type Load = vk::AttachmentLoadOp;

const GENERAL: vk::ImageLayout = vk::ImageLayout::GENERAL;
const SAMPLE_ZERO: vk::ResolveModeFlags = vk::ResolveModeFlags::SAMPLE_ZERO;
pub const UNUSED: u32 = vk::ATTACHMENT_UNUSED;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PassKind {
    RenderPass,
    RenderPass2,
    /// As `RenderPass2`, with an imageless framebuffer.
    Imageless,
    /// Each subpass resumes the one before, so all must have the same attachments and views.
    Dynamic,
}

pub struct Attachment<'g> {
    pub image: vk::ImageCreateInfo<'static>,
    pub view: ImageView<'g>,
    /// That of colour or depth, and that of stencil.
    pub loads: [Load; 2],
    pub store: vk::AttachmentStoreOp,
    pub value: vk::ClearValue,
}

impl<'g> Image<'g> {
    /// Every layer of the first level, as an attachment that keeps its contents.
    pub fn loaded(&self) -> Attachment<'g> {
        let kind =
            if self.info.array_layers == 1 { vk::ImageViewType::TYPE_2D } else { vk::ImageViewType::TYPE_2D_ARRAY };
        let view = self.view_as(self.view_info(kind).subresource_range(self.range().level_count(1)));
        let (loads, store) = ([Load::LOAD; 2], vk::AttachmentStoreOp::STORE);
        Attachment { image: self.info, view, loads, store, value: Default::default() }
    }

    /// For a pass that writes every texel.
    pub fn overwritten(&self) -> Attachment<'g> {
        Attachment { loads: [Load::DONT_CARE; 2], ..self.loaded() }
    }

    pub fn cleared(&self, float32: [f32; 4]) -> Attachment<'g> {
        let value = vk::ClearValue { color: vk::ClearColorValue { float32 } };
        Attachment { loads: [Load::CLEAR; 2], value, ..self.loaded() }
    }

    pub fn cleared_depth(&self, depth: f32, stencil: u32) -> Attachment<'g> {
        let value = vk::ClearValue { depth_stencil: vk::ClearDepthStencilValue { depth, stencil } };
        Attachment { loads: [Load::CLEAR; 2], value, ..self.loaded() }
    }
}

impl Attachment<'_> {
    /// Lets the pass drop what it drew.
    pub fn transient(self) -> Self {
        Self { store: vk::AttachmentStoreOp::DONT_CARE, ..self }
    }
}

/// The numbers of an attachment and of the one that it is resolved to. Either may be [`UNUSED`].
pub type Slot = [u32; 2];

#[derive(Clone)]
pub struct Subpass {
    pub views: u32,
    pub inputs: Vec<u32>,
    pub colours: Vec<Slot>,
    pub depth_stencil: Slot,
    /// Whether its commands come from a secondary command buffer.
    pub is_secondary: bool,
}

const FEEDBACK_STAGES: vk::PipelineStageFlags = vk::PipelineStageFlags::from_raw(
    vk::PipelineStageFlags::FRAGMENT_SHADER.as_raw() | vk::PipelineStageFlags::COLOR_ATTACHMENT_OUTPUT.as_raw(),
);

impl Subpass {
    fn reads_itself(&self) -> bool {
        self.colours.iter().any(|slot| self.inputs.contains(&slot[0]))
    }

    /// One that resolves nothing.
    pub fn new(colours: &[u32], depth_stencil: u32) -> Self {
        let colours = colours.iter().map(|&number| [number, UNUSED]).collect();
        Self { views: 0, inputs: Vec::new(), colours, depth_stencil: [depth_stencil, UNUSED], is_secondary: false }
    }
}

pub struct Pass<'g> {
    pub attachments: Vec<Attachment<'g>>,
    pub subpasses: Vec<Subpass>,
    /// The size of every view, with its layers last.
    pub size: [u32; 3],
    pub area: vk::Rect2D,
}

impl<'g> Pass<'g> {
    /// One subpass over the whole of these. A colour attachment with fewer samples than the first is its resolve.
    pub fn over(attachments: Vec<Attachment<'g>>) -> Self {
        let vk::ImageCreateInfo { extent, array_layers, samples, .. } = attachments[0].image;
        let mut subpass = Subpass::new(&[], UNUSED);
        for (number, Attachment { image, .. }) in (0..).zip(&attachments) {
            match aspects_of(image.format) {
                Aspect::COLOR if image.samples != samples => subpass.colours[0][1] = number,
                Aspect::COLOR => subpass.colours.push([number, UNUSED]),
                _ => subpass.depth_stencil[0] = number,
            }
        }
        let size = [extent.width, extent.height, array_layers];
        Self { attachments, subpasses: vec![subpass], size, area: rectangle([0, 0], [size[0], size[1]]) }
    }

    /// The format in a slot, if it has that aspect.
    fn format(&self, slot: Slot, aspect: Aspect) -> vk::Format {
        let format = self.attachments.get(slot[0] as usize).map(|attachment| attachment.image.format);
        format.filter(|&format| aspects_of(format).contains(aspect)).unwrap_or_default()
    }

    /// The formats of a subpass's colours, depth and stencil.
    pub(crate) fn formats(&self, subpass: &Subpass) -> (Vec<vk::Format>, vk::Format, vk::Format) {
        let colours = subpass.colours.iter().map(|&slot| self.format(slot, Aspect::COLOR)).collect();
        (
            colours,
            self.format(subpass.depth_stencil, Aspect::DEPTH),
            self.format(subpass.depth_stencil, Aspect::STENCIL),
        )
    }

    pub(crate) fn samples(&self, subpass: &Subpass) -> vk::SampleCountFlags {
        let mut slots = subpass.colours.iter().chain([&subpass.depth_stencil]);
        let first = slots.find_map(|slot| self.attachments.get(slot[0] as usize));
        first.map_or(vk::SampleCountFlags::TYPE_1, |attachment| attachment.image.samples)
    }

    /// The viewport and the scissor that take in the whole of the attachments.
    pub fn whole(&self) -> (vk::Viewport, vk::Rect2D) {
        let [width, height, _] = self.size;
        let viewport = vk::Viewport::default().width(width as f32).height(height as f32).max_depth(1.0);
        (viewport, rectangle([0, 0], [width, height]))
    }
}

pub fn rectangle([x, y]: [u32; 2], [width, height]: [u32; 2]) -> vk::Rect2D {
    vk::Rect2D { offset: vk::Offset2D { x: x as i32, y: y as i32 }, extent: vk::Extent2D { width, height } }
}

/// A pass that is ready to record, and to make pipelines for.
pub struct Rendering<'g> {
    pub(crate) gpu: &'g Gpu,
    kind: PassKind,
    /// Dynamic rendering has none.
    pub(crate) objects: Option<(Owned<'g, vk::Framebuffer>, Owned<'g, vk::RenderPass>)>,
    pub pass: Pass<'g>,
}

/// The two forms of a description have the same members. `refer` and `finish` add what only one form has.
macro_rules! describe {
    ($pass:ident, $attachment:ident, $subpass:ident, $dependency:ident, $refer:ident, $finish:expr) => {{
        let attachments = Vec::from_iter($pass.attachments.iter().map(|Attachment { image, loads, store, .. }| {
            let described = vk::$attachment::default().format(image.format).samples(image.samples);
            let described = described.load_op(loads[0]).stencil_load_op(loads[1]).store_op(*store);
            described.stencil_store_op(*store).initial_layout(GENERAL).final_layout(GENERAL)
        }));
        let references = Vec::from_iter($pass.subpasses.iter().map(|subpass| {
            let colours = [0, 1].map(|side| Vec::from_iter(subpass.colours.iter().map(|slot| $refer(slot[side]))));
            (Vec::from_iter(subpass.inputs.iter().copied().map($refer)), colours, $refer(subpass.depth_stencil[0]))
        }));
        let subpasses = Vec::from_iter(references.iter().map(|(inputs, [colours, resolved], depth_stencil)| {
            let described = vk::$subpass::default().color_attachments(colours).resolve_attachments(resolved);
            described.input_attachments(inputs).depth_stencil_attachment(depth_stencil)
        }));
        let in_turn =
            (1..subpasses.len() as u32).map(|later| ([later - 1, later], vk::PipelineStageFlags::ALL_GRAPHICS));
        let looped = (0..).zip(&$pass.subpasses).filter(|(_, subpass)| subpass.reads_itself());
        let looped = looped.map(|(index, _)| ([index; 2], FEEDBACK_STAGES));
        let dependencies = Vec::from_iter(in_turn.chain(looped).map(|([earlier, later], stages)| {
            let write = vk::AccessFlags::MEMORY_WRITE;
            let order = vk::$dependency::default().src_subpass(earlier).dst_subpass(later);
            let order = order.src_stage_mask(stages).dst_stage_mask(stages).src_access_mask(write);
            order.dst_access_mask(write | vk::AccessFlags::MEMORY_READ).dependency_flags(vk::DependencyFlags::BY_REGION)
        }));
        $finish(&attachments, subpasses, &dependencies)
    }};
}

impl Gpu {
    pub fn rendering<'g>(&'g self, kind: PassKind, pass: Pass<'g>) -> Rendering<'g> {
        let render_pass = match kind {
            PassKind::Dynamic => None,
            PassKind::RenderPass => Some(self.render_pass(&pass)),
            PassKind::RenderPass2 | PassKind::Imageless => Some(self.render_pass2(&pass)),
        };
        let objects = render_pass.map(|render_pass| (self.framebuffer(kind, *render_pass, &pass), render_pass));
        Rendering { gpu: self, kind, objects, pass }
    }

    fn render_pass(&self, pass: &Pass<'_>) -> Owned<'_, vk::RenderPass> {
        let masks = Vec::from_iter(pass.subpasses.iter().map(|subpass| subpass.views));
        let refer = |number| vk::AttachmentReference::default().attachment(number).layout(GENERAL);
        let create = |attachments, subpasses: Vec<_>, dependencies| {
            let mut multiview = vk::RenderPassMultiviewCreateInfo::default().view_masks(&masks);
            let info = vk::RenderPassCreateInfo::default().attachments(attachments).subpasses(&subpasses);
            // SAFETY: all that `info` points to is alive.
            unsafe { self.device.create_render_pass(&info.dependencies(dependencies).push_next(&mut multiview), None) }
        };
        let handle = describe!(pass, AttachmentDescription, SubpassDescription, SubpassDependency, refer, create);
        self.own(handle.expect("vkCreateRenderPass"), ash::Device::destroy_render_pass)
    }

    fn render_pass2(&self, pass: &Pass<'_>) -> Owned<'_, vk::RenderPass> {
        let refer = |number: u32| {
            let aspects = pass.attachments.get(number as usize).map(|attachment| aspects_of(attachment.image.format));
            vk::AttachmentReference2::default()
                .attachment(number)
                .layout(GENERAL)
                .aspect_mask(aspects.unwrap_or_default())
        };
        let resolved = Vec::from_iter(pass.subpasses.iter().map(|subpass| refer(subpass.depth_stencil[1])));
        let resolves = Vec::from_iter(resolved.iter().map(|reference| {
            let resolve = vk::SubpassDescriptionDepthStencilResolve::default().depth_resolve_mode(SAMPLE_ZERO);
            resolve.stencil_resolve_mode(SAMPLE_ZERO).depth_stencil_resolve_attachment(reference)
        }));
        let create = |attachments, mut subpasses: Vec<vk::SubpassDescription2<'_>>, dependencies| {
            for ((described, subpass), resolve) in subpasses.iter_mut().zip(&pass.subpasses).zip(&resolves) {
                described.view_mask = subpass.views;
                if subpass.depth_stencil[1] != UNUSED {
                    described.p_next = std::ptr::from_ref(resolve).cast();
                }
            }
            let info = vk::RenderPassCreateInfo2::default().attachments(attachments).subpasses(&subpasses);
            // SAFETY: all that `info` points to is alive.
            unsafe { self.device.create_render_pass2(&info.dependencies(dependencies), None) }
        };
        let handle = describe!(pass, AttachmentDescription2, SubpassDescription2, SubpassDependency2, refer, create);
        self.own(handle.expect("vkCreateRenderPass2"), ash::Device::destroy_render_pass)
    }

    fn framebuffer(&self, kind: PassKind, render_pass: vk::RenderPass, pass: &Pass<'_>) -> Owned<'_, vk::Framebuffer> {
        let [width, height, layers] = pass.size;
        let views = Vec::from_iter(pass.attachments.iter().map(|attachment| *attachment.view.0));
        let images = Vec::from_iter(pass.attachments.iter().map(|Attachment { image, .. }| {
            let info = vk::FramebufferAttachmentImageInfo::default().usage(image.usage).layer_count(layers);
            info.width(width).height(height).view_formats(std::slice::from_ref(&image.format))
        }));
        let mut images = vk::FramebufferAttachmentsCreateInfo::default().attachment_image_infos(&images);
        let info = vk::FramebufferCreateInfo::default().render_pass(render_pass).width(width).height(height);
        let info = info.layers(if pass.subpasses[0].views == 0 { layers } else { 1 });
        let info = if kind == PassKind::Imageless {
            info.flags(vk::FramebufferCreateFlags::IMAGELESS)
                .attachment_count(views.len() as u32)
                .push_next(&mut images)
        } else {
            info.attachments(&views)
        };
        // SAFETY: all that `info` points to is alive.
        let framebuffer = unsafe { self.device.create_framebuffer(&info, None) }.expect("vkCreateFramebuffer");
        self.own(framebuffer, ash::Device::destroy_framebuffer)
    }
}

impl Commands<'_> {
    /// Lets later draws read what earlier ones wrote, in a subpass that has one of its colours as an input.
    pub fn feed_back(&mut self) -> &mut Self {
        let barrier = vk::MemoryBarrier::default().src_access_mask(vk::AccessFlags::MEMORY_WRITE);
        let barriers = [barrier.dst_access_mask(vk::AccessFlags::MEMORY_READ)];
        let flags = vk::DependencyFlags::BY_REGION;
        crate::commands::record!(self.cmd_pipeline_barrier(
            FEEDBACK_STAGES,
            FEEDBACK_STAGES,
            flags,
            &barriers,
            &[],
            &[]
        ))
    }

    /// Records a pass, then a barrier. `draw` records each subpass, whose viewport and scissor start out whole.
    pub fn render(&mut self, rendering: &Rendering<'_>, mut draw: impl FnMut(&mut Self, usize)) -> &mut Self {
        let Rendering { pass, kind, .. } = rendering;
        let (viewport, scissor) = pass.whole();
        let mut draw = |commands: &mut Self, index| draw(commands.viewports(&[viewport]).scissors(&[scissor]), index);
        match &rendering.objects {
            Some((framebuffer, render_pass)) => self.render_in(*kind, **render_pass, **framebuffer, pass, &mut draw),
            None => self.render_dynamically(pass, &mut draw),
        }
        self.barrier()
    }

    fn render_in(
        &mut self,
        kind: PassKind,
        render_pass: vk::RenderPass,
        framebuffer: vk::Framebuffer,
        pass: &Pass<'_>,
        draw: &mut impl FnMut(&mut Self, usize),
    ) {
        let device = &self.pool.gpu.device;
        let views = Vec::from_iter(pass.attachments.iter().map(|attachment| *attachment.view.0));
        let mut late_views = vk::RenderPassAttachmentBeginInfo::default().attachments(&views);
        let values = Vec::from_iter(pass.attachments.iter().map(|attachment| attachment.value));
        let begin = vk::RenderPassBeginInfo::default().render_pass(render_pass).render_area(pass.area);
        let begin = begin.framebuffer(framebuffer).clear_values(&values);
        let begin = if kind == PassKind::Imageless { begin.push_next(&mut late_views) } else { begin };
        let end = vk::SubpassEndInfo::default();
        for (index, subpass) in pass.subpasses.iter().enumerate() {
            type Contents = vk::SubpassContents;
            let contents = if subpass.is_secondary { Contents::SECONDARY_COMMAND_BUFFERS } else { Contents::INLINE };
            let next = vk::SubpassBeginInfo::default().contents(contents);
            // SAFETY: the buffer is recording, and all that `begin` points to is alive.
            unsafe {
                match (kind, index) {
                    (PassKind::RenderPass, 0) => device.cmd_begin_render_pass(self.handle, &begin, contents),
                    (PassKind::RenderPass, _) => device.cmd_next_subpass(self.handle, contents),
                    (_, 0) => device.cmd_begin_render_pass2(self.handle, &begin, &next),
                    _ => device.cmd_next_subpass2(self.handle, &next, &end),
                }
            }
            let inheritance =
                vk::CommandBufferInheritanceInfo::default().render_pass(render_pass).subpass(index as u32);
            self.record_subpass(subpass, inheritance, |commands| draw(commands, index));
        }
        // SAFETY: the buffer is in the last subpass.
        unsafe {
            match kind {
                PassKind::RenderPass => device.cmd_end_render_pass(self.handle),
                _ => device.cmd_end_render_pass2(self.handle, &end),
            }
        }
    }

    fn render_dynamically(&mut self, pass: &Pass<'_>, draw: &mut impl FnMut(&mut Self, usize)) {
        type Flags = vk::RenderingFlags;
        let device = &self.pool.gpu.device;
        let describe = |slot: Slot, aspect, mode| {
            let info = vk::RenderingAttachmentInfo::default().image_layout(GENERAL).resolve_image_layout(GENERAL);
            if pass.format(slot, aspect) == vk::Format::UNDEFINED {
                return info;
            }
            let Attachment { view, loads, store, value, .. } = &pass.attachments[slot[0] as usize];
            let resolved = pass.attachments.get(slot[1] as usize);
            let info = resolved.map_or(info, |to| info.resolve_mode(mode).resolve_image_view(*to.view.0));
            let load = loads[usize::from(aspect == Aspect::STENCIL)];
            info.image_view(*view.0).load_op(load).store_op(*store).clear_value(*value)
        };
        let first @ Subpass { views, colours, depth_stencil, .. } = &pass.subpasses[0];
        let (formats, depth_format, stencil_format) = pass.formats(first);
        let mut inherited = vk::CommandBufferInheritanceRenderingInfo::default()
            .view_mask(*views)
            .color_attachment_formats(&formats)
            .depth_attachment_format(depth_format)
            .stencil_attachment_format(stencil_format)
            .rasterization_samples(pass.samples(first));

        let colours = colours.iter().map(|&slot| describe(slot, Aspect::COLOR, vk::ResolveModeFlags::AVERAGE));
        let colours = Vec::from_iter(colours);
        let [depth, stencil] =
            [Aspect::DEPTH, Aspect::STENCIL].map(|aspect| describe(*depth_stencil, aspect, SAMPLE_ZERO));
        let info = vk::RenderingInfo::default().render_area(pass.area).layer_count(pass.size[2]).view_mask(*views);
        let info = info.color_attachments(&colours).depth_attachment(&depth).stencil_attachment(&stencil);
        for (index, subpass) in pass.subpasses.iter().enumerate() {
            let flag = |flag, is_set| if is_set { flag } else { Flags::empty() };
            inherited.flags =
                flag(Flags::RESUMING, index > 0) | flag(Flags::SUSPENDING, index + 1 < pass.subpasses.len());
            let flags = inherited.flags | flag(Flags::CONTENTS_SECONDARY_COMMAND_BUFFERS, subpass.is_secondary);
            // SAFETY: the buffer is recording, and all that `info` points to is alive.
            unsafe { device.cmd_begin_rendering(self.handle, &info.flags(flags)) };
            let inheritance = vk::CommandBufferInheritanceInfo::default().push_next(&mut inherited);
            self.record_subpass(subpass, inheritance, |commands| draw(commands, index));
            // SAFETY: the buffer is rendering.
            unsafe { device.cmd_end_rendering(self.handle) };
        }
    }

    fn record_subpass(
        &mut self,
        subpass: &Subpass,
        inheritance: vk::CommandBufferInheritanceInfo<'_>,
        record: impl FnOnce(&mut Self),
    ) {
        if !subpass.is_secondary {
            return record(self);
        }
        let gpu = self.pool.gpu;
        let mut secondary = gpu.unrecorded(vk::CommandBufferLevel::SECONDARY);
        let info = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE);
        // SAFETY: the buffer is new, and all that `inheritance` points to is alive.
        unsafe { gpu.device.begin_command_buffer(secondary.handle, &info.inheritance_info(&inheritance)) }
            .expect("vkBeginCommandBuffer");
        record(&mut secondary);
        // SAFETY: the buffer is recording.
        unsafe { gpu.device.end_command_buffer(secondary.handle) }.expect("vkEndCommandBuffer");
        self.execute(&[&secondary]).secondaries.push(secondary);
    }
}
