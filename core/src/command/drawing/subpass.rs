//! Plans a render pass as one rendering for each subpass: what each clears, and whether it waits for those before.

use super::Formats;
use crate::abi::draw::{STENCIL_TARGET, TARGETS};
use crate::command::{Barrier, Storage, Writer};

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
    /// For all earlier subpasses.
    pub wait: Wait,
}

impl Subpass {
    pub fn new(has_inputs: bool) -> Self {
        let formats = Formats::default();
        Self {
            formats,
            uses: [[Use::NONE; 2]; TARGETS],
            resolves: [true; TARGETS],
            has_inputs,
            wait: Wait::AtEachPixel,
        }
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
                subpass.wait = subpass.wait.max(dependency.wait(subpass.has_inputs));
            }
        }
    }
}

/// What a dependency needs.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    /// No more than the order that draws have anyway.
    AtEachPixel,
    /// A barrier, if a shader on either side [reaches far](crate::kernels::raster::Linkage::reaches_far).
    IfReached,
    Everywhere,
}

/// Puts off the barrier between subpasses until a draw needs it. Without one, each tile stays in the cache.
#[derive(Default)]
pub struct Order {
    /// Whether a shader has reached far since the last barrier.
    pub has_reached: bool,
    is_owed: bool,
}

impl Order {
    pub fn wait(&mut self, stream: &mut Writer<impl Storage>, wait: Wait) {
        if wait == Wait::Everywhere || (wait == Wait::IfReached && self.has_reached) {
            stream.push(Barrier {});
            *self = Self::default();
        } else {
            self.is_owed |= wait == Wait::IfReached;
        }
    }

    /// For before a draw that reaches far.
    pub fn reach(&mut self, stream: &mut Writer<impl Storage>) {
        if self.is_owed {
            self.wait(stream, Wait::Everywhere);
        }
        self.has_reached = true;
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
    /// `has_inputs` says whether what follows it has input attachments.
    pub fn wait(&self, has_inputs: bool) -> Wait {
        const TOP_OF_PIPE: u64 = 0x1;
        const FRAGMENT_SHADER: u64 = 0x80;
        const ATTACHMENT_STAGES: u64 = 0x100 | 0x200 | 0x400;
        const BOTTOM_OF_PIPE: u64 = 0x2000;
        const INPUT_READ: u64 = 0x10;
        const ATTACHMENT_ACCESSES: u64 = INPUT_READ | 0x80 | 0x100 | 0x200 | 0x400;

        let (source, destination) = (self.stages[0] & !TOP_OF_PIPE, self.stages[1] & !BOTTOM_OF_PIPE);
        let reaches_only_attachments = self.access & !ATTACHMENT_ACCESSES == 0;
        let suits_fragments = if self.is_by_region {
            // Programs often call the reading of an input attachment a shader's read.
            reaches_only_attachments || has_inputs
        } else {
            // An earlier shader may have sampled, anywhere, what is now written.
            let is_after_shaders = source & !ATTACHMENT_STAGES != 0;
            reaches_only_attachments && self.access != 0 && (!is_after_shaders || self.access == INPUT_READ)
        };
        match (source | destination) & !(FRAGMENT_SHADER | ATTACHMENT_STAGES) {
            _ if !suits_fragments => Wait::Everywhere,
            0 => Wait::AtEachPixel,
            _ => Wait::IfReached,
        }
    }
}
