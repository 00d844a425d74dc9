//! Plans a render pass as one rendering for each subpass: what each clears, and whether it waits for those before.

use super::Formats;
use crate::abi::draw::{STENCIL_TARGET, TARGETS};

/// An attachment of a render pass.
#[derive(Clone, Copy)]
pub struct Description {
    /// Its `VkFormat`.
    pub format: u32,
    /// Of colour or depth, and of stencil: the views that are still to be cleared.
    pub uncleared: [u32; 2],
}

#[derive(Clone, Copy)]
pub struct Use {
    /// `VK_ATTACHMENT_UNUSED` is past the end of any list.
    pub attachment: u32,
    /// The views that are cleared here, being used for the first time. Without multiview, the first stands for all.
    pub cleared: u32,
}

impl Use {
    pub const NONE: Self = Self { attachment: u32::MAX, cleared: 0 };
}

#[derive(Clone, Copy)]
pub struct Subpass {
    pub formats: Formats,
    /// What each target is, and what that is resolved to.
    pub uses: [[Use; 2]; TARGETS],
    /// Whether each has a mode of resolving. Without one, what it would be resolved to stays as it was loaded.
    pub resolves: [bool; TARGETS],
    pub has_inputs: bool,
    /// Whether all earlier subpasses must be over everywhere, and not only at the pixel that is being drawn.
    pub waits: bool,
}

impl Subpass {
    pub fn new(has_inputs: bool) -> Self {
        let formats = Formats::default();
        Self { formats, uses: [[Use::NONE; 2]; TARGETS], resolves: [true; TARGETS], has_inputs, waits: false }
    }

    /// Fills in all that follows from the attachments of each. A dependency comes with its source and destination.
    pub fn plan(
        subpasses: &mut [Self],
        attachments: &mut [Description],
        dependencies: impl Iterator<Item = ([u32; 2], Dependency)>,
    ) {
        for Self { formats, uses, .. } in subpasses.iter_mut() {
            let number = |target: usize| Some((target, attachments.get(uses[target][0].attachment as usize)?.format));
            *formats = Formats::new((0..TARGETS).filter_map(number), formats.views);
            for (target, uses) in uses.iter_mut().enumerate() {
                for used in uses {
                    if let Some(attachment) = attachments.get_mut(used.attachment as usize) {
                        let left = &mut attachment.uncleared[usize::from(target == STENCIL_TARGET)];
                        used.cleared = *left & formats.views.max(1);
                        *left &= !used.cleared;
                    }
                }
            }
        }
        // `VK_SUBPASS_EXTERNAL` is greater than any subpass.
        for ([_, later], dependency) in dependencies.filter(|([earlier, later], _)| earlier < later) {
            if let Some(subpass) = subpasses.get_mut(later as usize) {
                subpass.waits |= !dependency.is_local(subpass.has_inputs);
            }
        }
    }
}

/// The bits are those of `VkPipelineStageFlags2` and `VkAccessFlags2`.
#[derive(Clone, Copy)]
pub struct Dependency {
    /// Of the source, and of the destination.
    pub stages: [u64; 2],
    /// Of the destination.
    pub access: u64,
    pub is_by_region: bool,
}

impl Dependency {
    /// Whether the order of draws at each pixel is enough for it.
    pub fn is_local(&self, has_inputs: bool) -> bool {
        const TOP_OF_PIPE: u64 = 0x1;
        const FRAGMENT_SHADER: u64 = 0x80;
        const FRAMEBUFFER_STAGES: u64 = FRAGMENT_SHADER | 0x100 | 0x200 | 0x400;
        const BOTTOM_OF_PIPE: u64 = 0x2000;
        const INPUT_READ: u64 = 0x10;
        const ATTACHMENT_ACCESSES: u64 = INPUT_READ | 0x80 | 0x100 | 0x200 | 0x400;

        let [source, destination] = self.stages;
        if (source & !TOP_OF_PIPE | destination & !BOTTOM_OF_PIPE) & !FRAMEBUFFER_STAGES != 0 {
            return false;
        }
        let reaches_only_attachments = self.access & !ATTACHMENT_ACCESSES == 0;
        if self.is_by_region {
            // Programs often call the reading of an input attachment a shader's read.
            return reaches_only_attachments || has_inputs;
        }
        // An earlier shader may have sampled, anywhere, what is now written.
        reaches_only_attachments && self.access != 0 && (source & FRAGMENT_SHADER == 0 || self.access == INPUT_READ)
    }
}
