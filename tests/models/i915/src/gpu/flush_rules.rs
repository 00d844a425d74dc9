//! The flushes and stalls that must surround certain commands, whether or not the model's caches would show a fault.

use super::pipe_control::Bits;
use super::{Result, rule};
use crate::Config;

const STATE_READERS: Bits = Bits::STATE.union(Bits::CONSTANT).union(Bits::TEXTURE);

/// What has happened since the last walker.
#[derive(Clone, Copy, Default)]
struct History {
    stalled: bool,
    flushes_begun: Bits,
    /// Those that a stall has seen to their end.
    flushed: Bits,
    /// After a stall.
    invalidated: Bits,
    /// After a finished flush of the data cache, by another PIPE_CONTROL.
    invalidated_after_flush: Bits,
    /// A second stalling flush followed the invalidation of all caches.
    flushed_again: bool,
}

pub struct FlushRules {
    history: History,
    /// Invalidations that must come before the next walker.
    owed: Bits,
    previous_was_empty: bool,
    strict: bool,
    gen9: bool,
}

impl FlushRules {
    pub fn new(config: &Config) -> Self {
        let (history, owed, strict) = (History::default(), Bits::empty(), config.strict);
        let gen9 = config.part.facts().generation == 9;
        let mut rules = Self { history, owed, previous_was_empty: false, strict, gen9 };
        if !strict {
            // What the kernel does between two batches.
            for bits in [Bits::FLUSHES | Bits::STALL, Bits::INVALIDATIONS, Bits::DATA | Bits::STALL] {
                rules.note(bits - Bits::of(&config.ignore_flush));
            }
        }
        rules
    }

    fn note(&mut self, bits: Bits) {
        let history = &mut self.history;
        history.flushed_again |=
            history.invalidated_after_flush == Bits::INVALIDATIONS && bits.contains(Bits::DATA | Bits::STALL);
        // Invalidation is done as the command is read, ahead of the same command's flush and stall.
        if history.flushed.contains(Bits::DATA) {
            history.invalidated_after_flush |= bits & Bits::INVALIDATIONS;
        }
        if history.stalled {
            history.invalidated |= bits & Bits::INVALIDATIONS;
        }
        self.owed -= bits;
        history.flushes_begun |= bits & Bits::FLUSHES;
        if bits.contains(Bits::STALL) {
            (history.stalled, history.flushed) = (true, history.flushes_begun);
        }
    }

    pub fn pipe_control(&mut self, bits: Bits, in_gpgpu: bool) -> Result {
        let idle = !in_gpgpu || self.history.stalled || bits.contains(Bits::STALL);
        let writes = bits.intersects(Bits::POST_SYNC);
        rule!(
            "stall-with-texture-invalidate",
            idle || !bits.contains(Bits::TEXTURE),
            "in GPGPU mode, a texture cache invalidation needs a CS stall"
        );
        rule!(
            "stall-before-post-sync",
            idle || !writes || !self.gen9,
            "in GPGPU mode, a post-sync write needs a stall"
        );
        rule!(
            "vertex-cache-invalidate",
            !self.gen9 || !bits.contains(Bits::VERTEX) || (self.previous_was_empty && writes),
            "a VF cache invalidation needs an empty PIPE_CONTROL before it, and a post-sync write"
        );
        self.previous_was_empty = bits.is_empty();
        self.note(bits);
        Ok(())
    }

    pub fn pipeline_select(&self) -> Result {
        let missing = Bits::FLUSHES - self.history.flushed;
        rule!("flush-before-pipeline-select", missing.is_empty(), "no stalling flush of {missing}");
        let missing = Bits::INVALIDATIONS - self.history.invalidated_after_flush;
        rule!("invalidate-before-pipeline-select", missing.is_empty(), "no separate invalidation of {missing}");
        Ok(())
    }

    pub fn state_base_address(&mut self) -> Result {
        rule!("flush-before-base-address", self.history.flushed.contains(Bits::DATA), "no stalling data cache flush");
        // A cache that is still empty holds nothing from the old bases.
        self.owed |= if self.strict { STATE_READERS } else { STATE_READERS - self.history.invalidated };
        Ok(())
    }

    pub fn vfe_state(&self) -> Result {
        rule!("stall-before-vfe-state", self.history.stalled, "MEDIA_VFE_STATE needs a CS stall before it");
        Ok(())
    }

    pub fn l3_partition(&self) -> Result {
        rule!(
            "flush-before-l3-partition",
            self.history.flushed_again,
            "L3CNTLREG needs a stalling data cache flush, an invalidation of all caches, and a second such flush"
        );
        Ok(())
    }

    pub fn walker(&mut self) -> Result {
        rule!("invalidate-after-base-address", self.owed.is_empty(), "no invalidation of {}", self.owed);
        (self.history, self.previous_was_empty) = (History::default(), false);
        Ok(())
    }
}
