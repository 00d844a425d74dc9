//! Passes that clear and resolve attachments, and draw nothing.

use ash::vk;

use crate::{Commands, Gpu, Image, ImageView, Owned};

const GENERAL: vk::ImageLayout = vk::ImageLayout::GENERAL;
const STORE: vk::AttachmentStoreOp = vk::AttachmentStoreOp::STORE;
const SAMPLE_ZERO: vk::ResolveModeFlags = vk::ResolveModeFlags::SAMPLE_ZERO;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PassKind {
    RenderPass,
    RenderPass2,
    /// As `RenderPass2`, with an imageless framebuffer.
    Imageless,
    /// Each subpass resumes the one before, so all must have the same attachments and views.
    Dynamic,
}

pub struct Attachment<'a> {
    pub image: &'a Image<'a>,
    pub view: ImageView<'a>,
    /// That of colour or depth, and that of stencil.
    pub loads: [vk::AttachmentLoadOp; 2],
    pub value: vk::ClearValue,
}

/// The numbers of an attachment and of the one that it is resolved to. Either may be `ATTACHMENT_UNUSED`.
pub type Slot = [u32; 2];

pub struct Subpass {
    pub views: u32,
    pub colours: Vec<Slot>,
    pub depth_stencil: Slot,
    pub clears: Vec<(vk::ClearAttachment, vk::ClearRect)>,
    /// Whether the clears come from a secondary command buffer.
    pub is_secondary: bool,
}

pub struct Pass<'a> {
    pub attachments: Vec<Attachment<'a>>,
    pub subpasses: Vec<Subpass>,
    /// The size of every view, with its layers last.
    pub size: [u32; 3],
    pub area: vk::Rect2D,
}

/// The two forms of a description have the same members. `finish` adds what only one form has.
macro_rules! describe {
    ($pass:ident, $attachment:ident, $reference:ident, $subpass:ident, $dependency:ident, $finish:expr) => {{
        let attachments = Vec::from_iter($pass.attachments.iter().map(|Attachment { image, loads, .. }| {
            let described = vk::$attachment::default().format(image.info.format).samples(image.info.samples);
            let described = described.load_op(loads[0]).stencil_load_op(loads[1]).store_op(STORE);
            described.stencil_store_op(STORE).initial_layout(GENERAL).final_layout(GENERAL)
        }));
        let refer = |number| vk::$reference::default().attachment(number).layout(GENERAL);
        let references = Vec::from_iter($pass.subpasses.iter().map(|subpass| {
            let colours = [0, 1].map(|side| Vec::from_iter(subpass.colours.iter().map(|slot| refer(slot[side]))));
            (colours, refer(subpass.depth_stencil[0]))
        }));
        let subpasses = Vec::from_iter(references.iter().map(|([colours, resolved], depth_stencil)| {
            let described = vk::$subpass::default().color_attachments(colours).resolve_attachments(resolved);
            described.depth_stencil_attachment(depth_stencil)
        }));
        let dependencies = Vec::from_iter((1..subpasses.len() as u32).map(|later| {
            let (stages, write) = (vk::PipelineStageFlags::ALL_GRAPHICS, vk::AccessFlags::MEMORY_WRITE);
            let order = vk::$dependency::default().src_subpass(later - 1).dst_subpass(later);
            let order = order.src_stage_mask(stages).dst_stage_mask(stages).src_access_mask(write);
            order.dst_access_mask(write | vk::AccessFlags::MEMORY_READ)
        }));
        $finish(&attachments, subpasses, &dependencies)
    }};
}

impl Gpu {
    /// Records a pass, submits it and waits.
    pub fn render(&self, kind: PassKind, pass: &Pass<'_>) {
        match kind {
            PassKind::Dynamic => self.render_dynamically(pass),
            PassKind::RenderPass => self.render_in(kind, *self.render_pass(pass), pass),
            PassKind::RenderPass2 | PassKind::Imageless => self.render_in(kind, *self.render_pass2(pass), pass),
        }
    }

    fn render_pass(&self, pass: &Pass<'_>) -> Owned<'_, vk::RenderPass> {
        let masks = Vec::from_iter(pass.subpasses.iter().map(|subpass| subpass.views));
        let create = |attachments, subpasses: Vec<_>, dependencies| {
            let mut multiview = vk::RenderPassMultiviewCreateInfo::default().view_masks(&masks);
            let info = vk::RenderPassCreateInfo::default().attachments(attachments).subpasses(&subpasses);
            // SAFETY: all that `info` points to is alive.
            unsafe { self.device.create_render_pass(&info.dependencies(dependencies).push_next(&mut multiview), None) }
        };
        let handle =
            describe!(pass, AttachmentDescription, AttachmentReference, SubpassDescription, SubpassDependency, create);
        self.own(handle.expect("vkCreateRenderPass"), ash::Device::destroy_render_pass)
    }

    fn render_pass2(&self, pass: &Pass<'_>) -> Owned<'_, vk::RenderPass> {
        let refer = |subpass: &Subpass| vk::AttachmentReference2::default().attachment(subpass.depth_stencil[1]);
        let resolved = Vec::from_iter(pass.subpasses.iter().map(|subpass| refer(subpass).layout(GENERAL)));
        let resolves = Vec::from_iter(resolved.iter().map(|reference| {
            let resolve = vk::SubpassDescriptionDepthStencilResolve::default().depth_resolve_mode(SAMPLE_ZERO);
            resolve.stencil_resolve_mode(SAMPLE_ZERO).depth_stencil_resolve_attachment(reference)
        }));
        let create = |attachments, mut subpasses: Vec<vk::SubpassDescription2<'_>>, dependencies| {
            for ((described, subpass), resolve) in subpasses.iter_mut().zip(&pass.subpasses).zip(&resolves) {
                described.view_mask = subpass.views;
                if subpass.depth_stencil[1] != vk::ATTACHMENT_UNUSED {
                    described.p_next = std::ptr::from_ref(resolve).cast();
                }
            }
            let info = vk::RenderPassCreateInfo2::default().attachments(attachments).subpasses(&subpasses);
            // SAFETY: all that `info` points to is alive.
            unsafe { self.device.create_render_pass2(&info.dependencies(dependencies), None) }
        };
        let handle = describe!(
            pass,
            AttachmentDescription2,
            AttachmentReference2,
            SubpassDescription2,
            SubpassDependency2,
            create
        );
        self.own(handle.expect("vkCreateRenderPass2"), ash::Device::destroy_render_pass)
    }

    fn render_in(&self, kind: PassKind, render_pass: vk::RenderPass, pass: &Pass<'_>) {
        let [width, height, layers] = pass.size;
        let views = Vec::from_iter(pass.attachments.iter().map(|attachment| *attachment.view.0));
        let images = Vec::from_iter(pass.attachments.iter().map(|Attachment { image, .. }| {
            let info = vk::FramebufferAttachmentImageInfo::default().usage(image.info.usage).layer_count(layers);
            info.width(width).height(height).view_formats(std::slice::from_ref(&image.info.format))
        }));
        let mut images = vk::FramebufferAttachmentsCreateInfo::default().attachment_image_infos(&images);
        let mut late_views = vk::RenderPassAttachmentBeginInfo::default().attachments(&views);
        let values = Vec::from_iter(pass.attachments.iter().map(|attachment| attachment.value));
        let begin = vk::RenderPassBeginInfo::default().render_pass(render_pass).render_area(pass.area);
        let info = vk::FramebufferCreateInfo::default().render_pass(render_pass).width(width).height(height);
        let info = info.layers(if pass.subpasses[0].views == 0 { layers } else { 1 });
        let (info, begin) = if kind == PassKind::Imageless {
            let info = info.flags(vk::FramebufferCreateFlags::IMAGELESS).attachment_count(views.len() as u32);
            (info.push_next(&mut images), begin.push_next(&mut late_views))
        } else {
            (info.attachments(&views), begin)
        };
        // SAFETY: all that `info` points to is alive.
        let framebuffer = unsafe { self.device.create_framebuffer(&info, None) }.expect("vkCreateFramebuffer");
        let framebuffer = self.own(framebuffer, ash::Device::destroy_framebuffer);
        let begin = begin.framebuffer(*framebuffer).clear_values(&values);

        let (inheritance, end) = (vk::CommandBufferInheritanceInfo::default(), vk::SubpassEndInfo::default());
        let mut secondaries = Vec::new();
        self.run(|commands| {
            for (index, subpass) in (0..).zip(&pass.subpasses) {
                type Contents = vk::SubpassContents;
                let contents =
                    if subpass.is_secondary { Contents::SECONDARY_COMMAND_BUFFERS } else { Contents::INLINE };
                let next = vk::SubpassBeginInfo::default().contents(contents);
                // SAFETY: the buffer is recording, and all that `begin` points to is alive.
                unsafe {
                    match (kind, index) {
                        (PassKind::RenderPass, 0) => {
                            self.device.cmd_begin_render_pass(commands.handle, &begin, contents)
                        }
                        (PassKind::RenderPass, _) => self.device.cmd_next_subpass(commands.handle, contents),
                        (_, 0) => self.device.cmd_begin_render_pass2(commands.handle, &begin, &next),
                        _ => self.device.cmd_next_subpass2(commands.handle, &next, &end),
                    }
                }
                secondaries.push(self.clear_in(commands, subpass, inheritance.render_pass(render_pass).subpass(index)));
            }
            // SAFETY: the buffer is in the last subpass.
            unsafe {
                match kind {
                    PassKind::RenderPass => self.device.cmd_end_render_pass(commands.handle),
                    _ => self.device.cmd_end_render_pass2(commands.handle, &end),
                }
            }
        });
    }

    fn render_dynamically(&self, pass: &Pass<'_>) {
        type Flags = vk::RenderingFlags;
        let describe = |slot: Slot, load: usize, mode| {
            let [rendered, resolved] = slot.map(|number| pass.attachments.get(number as usize));
            let info = vk::RenderingAttachmentInfo::default().image_layout(GENERAL).resolve_image_layout(GENERAL);
            let info = resolved.map_or(info, |to| info.resolve_mode(mode).resolve_image_view(*to.view.0));
            rendered.map_or(info, |Attachment { view, loads, value, .. }| {
                info.image_view(*view.0).load_op(loads[load]).store_op(STORE).clear_value(*value)
            })
        };
        let image = |slot: &Slot| pass.attachments.get(slot[0] as usize).map(|attachment| attachment.image.info);
        let format = |slot: &Slot| image(slot).unwrap_or_default().format;
        let Subpass { views, colours, depth_stencil, .. } = &pass.subpasses[0];

        let formats = Vec::from_iter(colours.iter().map(format));
        let samples = colours.iter().chain([depth_stencil]).find_map(image).expect("no attachments").samples;
        let mut inherited = vk::CommandBufferInheritanceRenderingInfo::default()
            .view_mask(*views)
            .color_attachment_formats(&formats)
            .depth_attachment_format(format(depth_stencil))
            .stencil_attachment_format(format(depth_stencil))
            .rasterization_samples(samples);

        let colours = Vec::from_iter(colours.iter().map(|&slot| describe(slot, 0, vk::ResolveModeFlags::AVERAGE)));
        let [depth, stencil] = [0, 1].map(|load| describe(*depth_stencil, load, SAMPLE_ZERO));
        let info = vk::RenderingInfo::default().render_area(pass.area).layer_count(pass.size[2]).view_mask(*views);
        let info = info.color_attachments(&colours).depth_attachment(&depth).stencil_attachment(&stencil);
        let mut secondaries = Vec::new();
        self.run(|commands| {
            for (index, subpass) in pass.subpasses.iter().enumerate() {
                let flag = |flag, is_set| if is_set { flag } else { Flags::empty() };
                inherited.flags =
                    flag(Flags::RESUMING, index > 0) | flag(Flags::SUSPENDING, index + 1 < pass.subpasses.len());
                let flags = inherited.flags | flag(Flags::CONTENTS_SECONDARY_COMMAND_BUFFERS, subpass.is_secondary);
                // SAFETY: the buffer is recording, and all that `info` points to is alive.
                unsafe { self.device.cmd_begin_rendering(commands.handle, &info.flags(flags)) };
                let inheritance = vk::CommandBufferInheritanceInfo::default().push_next(&mut inherited);
                secondaries.push(self.clear_in(commands, subpass, inheritance));
                // SAFETY: the buffer is rendering.
                unsafe { self.device.cmd_end_rendering(commands.handle) };
            }
        });
    }

    /// Records a subpass's clears. Returns the secondary buffer, if they are in one, to be kept until they have run.
    fn clear_in(
        &self,
        commands: &mut Commands<'_>,
        subpass: &Subpass,
        inheritance: vk::CommandBufferInheritanceInfo<'_>,
    ) -> Option<Commands<'_>> {
        let record = |handle| {
            for &(clear, area) in &subpass.clears {
                // SAFETY: the buffer is recording, within a pass.
                unsafe { self.device.cmd_clear_attachments(handle, &[clear], &[area]) };
            }
        };
        if !subpass.is_secondary {
            record(commands.handle);
            return None;
        }
        let secondary = self.unrecorded(vk::CommandBufferLevel::SECONDARY);
        let info = vk::CommandBufferBeginInfo::default().flags(vk::CommandBufferUsageFlags::RENDER_PASS_CONTINUE);
        // SAFETY: the buffer is new, and all that `inheritance` points to is alive.
        unsafe {
            let info = info.inheritance_info(&inheritance);
            self.device.begin_command_buffer(secondary.handle, &info).expect("vkBeginCommandBuffer");
            record(secondary.handle);
            self.device.end_command_buffer(secondary.handle).expect("vkEndCommandBuffer");
        }
        commands.execute(&[&secondary]);
        Some(secondary)
    }
}
