//! The render engine, as far as compute work needs it.

mod cache;
mod command;
mod flush_rules;
mod media;
mod memory;
mod pipe_control;
mod registers;
mod streamer;
mod walker;

use std::fmt::Display;

use fastrand::Rng;
use scoria_model_eu::{Counters, Simulator};

use self::flush_rules::FlushRules;
use self::media::MediaState;
pub use self::memory::Binding;
use self::memory::Memory;
use self::pipe_control::Pipe;
use self::registers::Registers;
pub use self::registers::{TIMESTAMP, timestamp};
use crate::Config;
use crate::part::Facts;

/// Why a batch did not reach its end.
pub enum Stop {
    /// Its context was banned or its file closed.
    Abandoned,
    Cancelled(String),
    Hang(String),
    /// It broke a rule, or used something that is not modelled.
    Failure(String),
}

pub enum Progress {
    Finished,
    /// For a semaphore.
    Waiting,
}

type Result<T = ()> = std::result::Result<T, Stop>;

fn broken(rule: &str, detail: impl Display) -> Stop {
    Stop::Failure(format!("broken rule [{rule}]: {detail}"))
}

fn not_modelled(what: impl Display) -> Stop {
    Stop::Failure(format!("not modelled: {what}"))
}

/// `rule!(NAME, CONDITION, FORMAT...)` fails unless the condition holds.
macro_rules! rule {
    ($name:literal, $condition:expr, $($detail:tt)+) => {
        if !$condition {
            return Err($crate::gpu::broken($name, format_args!($($detail)+)));
        }
    };
}
use rule;

/// What a context keeps from one batch to the next.
#[derive(Default)]
pub struct Image {
    registers: Registers,
    media: MediaState,
}

/// One request on its way through the engine. The kernel flushes and invalidates around it, so it has its own caches.
pub struct Batch {
    memory: Memory,
    rules: FlushRules,
    pipe: Pipe,
    next_command: u64,
    /// Where a second-level batch returns to.
    return_address: Option<u64>,
    /// Modelled time since its submission.
    pub milliseconds: f64,
}

impl Batch {
    pub fn new(config: &Config, bindings: Vec<Binding>, start: u64) -> Self {
        Self {
            memory: Memory::new(bindings),
            rules: FlushRules::new(config),
            pipe: Pipe::default(),
            next_command: start,
            return_address: None,
            milliseconds: 0.0,
        }
    }
}

pub struct Gpu {
    config: Config,
    facts: Facts,
    units: Simulator,
    reported: Counters,
    random: Rng,
}

/// A batch while it has the engine.
struct Engine<'a> {
    gpu: &'a mut Gpu,
    batch: &'a mut Batch,
    image: &'a mut Image,
    abandoned: &'a dyn Fn() -> bool,
}

fn since(now: Counters, before: Counters) -> Counters {
    Counters {
        instructions: now.instructions - before.instructions,
        memory_messages: now.memory_messages - before.memory_messages,
        scratch_messages: now.scratch_messages - before.scratch_messages,
    }
}

impl Gpu {
    pub fn new(config: &Config) -> Self {
        let facts = config.part.facts();
        let (units, random) = (Simulator::new(facts.execution_units), Rng::with_seed(config.seed));
        Self { config: config.clone(), facts, units, reported: Counters::default(), random }
    }

    pub fn run(&mut self, batch: &mut Batch, image: &mut Image, abandoned: &dyn Fn() -> bool) -> Result<Progress> {
        Engine { gpu: self, batch, image, abandoned }.run()
    }

    /// What has been executed since the last call.
    pub fn take_counters(&mut self) -> Counters {
        let now = self.units.counters();
        since(now, std::mem::replace(&mut self.reported, now))
    }
}
