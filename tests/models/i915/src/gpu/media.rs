//! The commands that set the state of the GPGPU pipeline.

use std::sync::Arc;

use scoria_model_eu::Scratch;

use super::command::Words;
use super::{Engine, Result, broken, not_modelled, rule};
use crate::pages::PAGE;

pub const REGISTER_BYTES: usize = 32;
/// Of the return buffer, which the CURBE shares with the threads' entries.
const URB_REGISTERS: u32 = 2048;

#[derive(Clone, Copy, PartialEq)]
enum Pipeline {
    Drawing,
    Gpgpu,
}

/// A base address and the bytes that may be reached from it.
#[derive(Clone, Copy, Default)]
pub struct Heap {
    base: Option<u64>,
    pub bytes: u64,
}

impl Heap {
    pub fn base(&self, name: &str) -> Result<u64> {
        self.base.ok_or_else(|| broken("state-missing", format_args!("the {name} base address was never set")))
    }

    pub fn base_or_zero(&self) -> u64 {
        self.base.unwrap_or(0)
    }

    /// The address of a range, which the hardware would read as zeros if it passed the bound.
    pub fn locate(&self, name: &str, offset: u64, length: u64) -> Result<u64> {
        let base = self.base(name)?;
        rule!("heap-bound", offset + length <= self.bytes, "{offset:#x} passes the {name} size, {:#x}", self.bytes);
        Ok(base + offset)
    }
}

/// MEDIA_VFE_STATE.
#[derive(Clone, Copy)]
pub struct FrontEnd {
    pub scratch: Option<Scratch>,
    pub threads: u32,
    curbe_bytes: usize,
}

#[derive(Default)]
pub struct MediaState {
    pipeline: Option<Pipeline>,
    /// As 3DSTATE_CC_STATE_POINTERS last left it.
    pub colour_state_valid: Option<bool>,
    /// Gemini Lake's barrier mode, which each PIPELINE_SELECT disturbs.
    pub barriers_serve_gpgpu: bool,
    pub general: Heap,
    pub surface: Heap,
    pub dynamic: Heap,
    pub indirect: Heap,
    pub instruction: Heap,
    pub bindless: Heap,
    pub front_end: Option<FrontEnd>,
    pub curbe: Arc<[u8]>,
    pub descriptors: Arc<[u8]>,
    walked_since_front_end: bool,
    /// A walker may still be reading the CURBE and the interface descriptors.
    loads_in_use: bool,
}

impl MediaState {
    pub fn in_gpgpu(&self) -> bool {
        self.pipeline == Some(Pipeline::Gpgpu)
    }

    pub fn release_loads(&mut self) {
        self.loads_in_use = false;
    }

    pub fn note_walker(&mut self) {
        (self.walked_since_front_end, self.loads_in_use) = (true, true);
    }

    pub fn front_end(&self) -> Result<FrontEnd> {
        rule!("pipeline-mode", self.in_gpgpu(), "the GPGPU pipeline is not selected");
        self.front_end.ok_or_else(|| broken("state-missing", "there has been no MEDIA_VFE_STATE"))
    }
}

impl Engine<'_> {
    pub fn select_pipeline(&mut self, command: Words) -> Result {
        if command.field(0, 8..=9) != 3 {
            return Ok(());
        }
        let pipeline = match command.field(0, 0..=1) {
            0 => Pipeline::Drawing,
            2 => Pipeline::Gpgpu,
            _ => return Err(not_modelled("the media pipeline")),
        };
        self.batch.rules.pipeline_select()?;
        let media = &mut self.image.media;
        if self.gpu.facts.generation == 9 {
            // Intel's OpenCL runtime takes a new context's colour state as clear.
            let colour_state_valid = media.colour_state_valid.unwrap_or(self.gpu.config.strict);
            rule!(
                "clear-colour-state-before-gpgpu",
                pipeline != Pipeline::Gpgpu || !colour_state_valid,
                "an empty 3DSTATE_CC_STATE_POINTERS must come first"
            );
            rule!(
                "vfe-state-before-3d",
                pipeline != Pipeline::Drawing || !media.walked_since_front_end,
                "a MEDIA_VFE_STATE must follow the last walker"
            );
        }
        (media.pipeline, media.barriers_serve_gpgpu) = (Some(pipeline), false);
        Ok(())
    }

    pub fn set_bases(&mut self, command: Words) -> Result {
        self.batch.rules.state_base_address()?;
        let media = &mut self.image.media;
        let heaps = [
            (&mut media.general, 1, Some(12)),
            (&mut media.surface, 4, None),
            (&mut media.dynamic, 6, Some(13)),
            (&mut media.indirect, 8, Some(14)),
            (&mut media.instruction, 10, Some(15)),
            (&mut media.bindless, 16, None),
        ];
        for (heap, base, size) in heaps {
            if command.flag(base, 0) {
                heap.base = Some(command.address(base, 12));
            }
            if let Some(size) = size.filter(|&size| command.flag(size, 0)) {
                heap.bytes = u64::from(command.field(size, 12..=31)) * PAGE;
            }
        }
        Ok(())
    }

    pub fn set_front_end(&mut self, command: Words) -> Result {
        self.batch.rules.vfe_state()?;
        let (media, facts) = (&mut self.image.media, self.gpu.facts);
        rule!("pipeline-mode", media.in_gpgpu(), "the GPGPU pipeline is not selected");
        let (threads, entries) = (command.field(3, 16..=31) + 1, command.field(3, 8..=15));
        rule!("thread-count", threads <= facts.threads(), "{threads} threads, on a part with {}", facts.threads());
        let (curbe, entry) = (command.field(5, 0..=15), command.field(5, 16..=31));
        rule!("urb-size", entries > 0, "there must be at least one URB entry");
        rule!("urb-size", curbe + entries * entry <= URB_REGISTERS, "{curbe} + {entries} x {entry} registers");
        let (offset, size) = (command.address(1, 10), command.field(1, 0..=3));
        rule!("scratch-size", size <= 11, "more than 2 MiB for each thread");
        let scratch = Scratch { offset, bytes_per_thread: 1024 << size, slots: facts.scratch_slots };
        // An offset of zero and the least size look like no scratch memory, and may be meant as either.
        let scratch = (offset != 0 || size != 0 || media.general.base_or_zero() != 0).then_some(scratch);
        media.front_end = Some(FrontEnd { scratch, threads, curbe_bytes: curbe as usize * REGISTER_BYTES });
        // They lived in the space that has just been divided anew.
        (media.curbe, media.descriptors) = Default::default();
        media.walked_since_front_end = false;
        Ok(())
    }

    pub fn load_curbe(&mut self, command: Words) -> Result {
        let (curbe, room) = (self.load_dynamic_state(command)?, self.image.media.front_end()?.curbe_bytes);
        rule!("curbe-size", curbe.len() <= room, "{} bytes, where MEDIA_VFE_STATE allows {room}", curbe.len());
        self.image.media.curbe = curbe;
        Ok(())
    }

    pub fn load_descriptors(&mut self, command: Words) -> Result {
        self.image.media.descriptors = self.load_dynamic_state(command)?;
        Ok(())
    }

    fn load_dynamic_state(&self, command: Words) -> Result<Arc<[u8]>> {
        let media = &self.image.media;
        media.front_end()?;
        rule!("media-state-flush", !media.loads_in_use, "a walker came before, and no MEDIA_STATE_FLUSH or stall");
        let (length, offset) = (command.field(2, 0..=16) as usize, command.word(3));
        rule!("alignment", length != 0 && length.is_multiple_of(REGISTER_BYTES), "a length of {length} bytes");
        rule!("alignment", offset.is_multiple_of(64), "the offset {offset:#x} is no multiple of 64");
        self.fetch_block(media.dynamic.locate("dynamic state", offset.into(), length as u64)?, length)
    }

    pub fn fetch_block(&self, address: u64, length: usize) -> Result<Arc<[u8]>> {
        let mut bytes = vec![0; length];
        self.fetch(address, &mut bytes)?;
        Ok(bytes.into())
    }
}
