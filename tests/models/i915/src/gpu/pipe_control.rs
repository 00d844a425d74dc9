//! PIPE_CONTROL, and the work that is in flight until one stalls.
//!
//! Walkers run as late as the hardware might let them, and those that no stall separates run in any order.

use std::fmt;

use bitflags::bitflags;
use scoria_model_eu::Cache;

use super::command::Words;
use super::walker::Walker;
use super::{Engine, Result, not_modelled, rule, timestamp};
use crate::Flush;

/// More walkers than this are never in flight.
const MAX_WALKERS: usize = 64;

bitflags! {
    #[derive(Clone, Copy, Default, PartialEq)]
    pub struct Bits: u32 {
        const DEPTH = 1 << 0;
        const STATE = 1 << 2;
        const CONSTANT = 1 << 3;
        const VERTEX = 1 << 4;
        const DATA = 1 << 5;
        const TEXTURE = 1 << 10;
        const INSTRUCTION = 1 << 11;
        const RENDER_TARGET = 1 << 12;
        const POST_SYNC = 3 << 14;
        const STALL = 1 << 20;
        const _ = !0;
    }
}

impl Bits {
    pub const FLUSHES: Self = Self::DATA.union(Self::RENDER_TARGET).union(Self::DEPTH);
    pub const INVALIDATIONS: Self = Self::STATE.union(Self::CONSTANT).union(Self::TEXTURE).union(Self::INSTRUCTION);

    pub fn of(kinds: &[Flush]) -> Self {
        let bit = |kind: &Flush| match kind {
            Flush::Stall => Self::STALL,
            Flush::Data => Self::DATA,
            Flush::RenderTarget => Self::RENDER_TARGET,
            Flush::Depth => Self::DEPTH,
            Flush::Constant => Self::CONSTANT,
            Flush::State => Self::STATE,
            Flush::Instruction => Self::INSTRUCTION,
            Flush::Texture => Self::TEXTURE,
        };
        kinds.iter().map(bit).collect()
    }
}

impl fmt::Display for Bits {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        bitflags::parser::to_writer(self, formatter)
    }
}

/// What has been asked for and has not happened yet.
#[derive(Default)]
pub struct Pipe {
    walkers: Vec<Walker>,
    flushes_data: bool,
    /// Post-sync writes: an address, and a value or else the time.
    writes: Vec<(u64, Option<u64>)>,
}

impl Engine<'_> {
    pub fn pipe_control(&mut self, command: Words) -> Result {
        let bits = Bits::from_bits_retain(command.word(1)) - Bits::of(&self.gpu.config.ignore_flush);
        self.batch.rules.pipe_control(bits, self.image.media.in_gpgpu())?;
        if bits.contains(Bits::STALL) {
            self.image.media.release_loads();
        }
        let bits = bits - Bits::of(&self.gpu.config.ineffective_flush);

        let caches = [
            (Bits::STATE, Cache::State),
            (Bits::CONSTANT, Cache::Constant),
            (Bits::TEXTURE, Cache::Texture),
            (Bits::INSTRUCTION, Cache::Instruction),
        ];
        for (_, cache) in caches.into_iter().filter(|&(bit, _)| bits.contains(bit)) {
            self.batch.memory.flush(cache);
        }
        self.batch.pipe.flushes_data |= bits.contains(Bits::DATA);
        if bits.intersects(Bits::POST_SYNC) {
            self.post_sync(command)?;
        }
        if bits.contains(Bits::STALL) || self.batch.pipe.walkers.is_empty() { self.drain() } else { Ok(()) }
    }

    fn post_sync(&mut self, command: Words) -> Result {
        let privileged = [21, 23, 24].iter().any(|&bit| command.flag(1, bit));
        rule!("unprivileged-batch", !privileged, "a post-sync write must go to the context's own address space");
        let address = command.address(2, 2);
        rule!("alignment", address.is_multiple_of(8), "a post-sync write of 8 bytes at {address:#x}");
        let value = match command.field(1, 14..=15) {
            1 => Some(command.quadword(4)),
            3 => None,
            _ => return Err(not_modelled("the depth count")),
        };
        self.batch.pipe.writes.push((address, value));
        Ok(())
    }

    pub fn launch(&mut self, walker: Walker) -> Result {
        if self.batch.pipe.walkers.len() == MAX_WALKERS {
            self.run_walkers()?;
        }
        self.batch.pipe.walkers.push(walker);
        Ok(())
    }

    fn run_walkers(&mut self) -> Result {
        let mut walkers = std::mem::take(&mut self.batch.pipe.walkers);
        if self.gpu.config.seed == 0 {
            walkers.reverse();
        } else {
            self.gpu.random.shuffle(&mut walkers);
        }
        walkers.iter().try_for_each(|walker| self.run_walker(walker))
    }

    /// Finishes all that is in flight.
    pub fn drain(&mut self) -> Result {
        let walked = !self.batch.pipe.walkers.is_empty();
        self.run_walkers()?;
        if std::mem::take(&mut self.batch.pipe.flushes_data) {
            self.batch.memory.flush(Cache::Data);
        } else if walked {
            self.batch.memory.hide_writes();
        }
        for (address, value) in std::mem::take(&mut self.batch.pipe.writes) {
            self.store(address, &value.unwrap_or_else(|| timestamp(self.gpu.config.part)))?;
        }
        Ok(())
    }

    /// The stalling flush that the kernel puts after every batch.
    pub fn finish(&mut self) -> Result {
        self.image.media.release_loads();
        self.batch.pipe.flushes_data = true;
        self.drain()
    }
}
