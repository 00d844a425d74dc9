//! The registers that an unprivileged batch can use, and the streamer's arithmetic on them.

use std::sync::LazyLock;
use std::time::Instant;

use rustc_hash::FxHashMap;

use super::command::Words;
use super::{Engine, Result, broken, not_modelled, rule};
use crate::Part;

pub const TIMESTAMP: u32 = 0x2358;
const TIMESTAMP_HIGH: u32 = TIMESTAMP + 4;
const PREDICATE_SOURCES: [u32; 2] = [0x2400, 0x2408];
pub const PREDICATE: u32 = 0x2418;
/// MI_PREDICATE_RESULT_1, which decides a predicated MI_BATCH_BUFFER_START.
pub const JUMP_PREDICATE: u32 = 0x241c;
pub const GROUP_COUNTS: [u32; 3] = [0x2500, 0x2504, 0x2508];
const GENERAL: u32 = 0x2600;
pub const L3_PARTITION: u32 = 0x7034;
const BARRIER_MODE: u32 = 0x731c;
/// Workarounds and modes that Intel's drivers set, and that change nothing in the model.
const TUNING: &[u32] = &[
    0x2090, 0x20d8, 0x2580, 0x7000, 0x7004, 0x7008, 0x7010, 0x7014, 0x7300, 0xb0a4, 0xb118, 0xe18c, 0xe194, 0xe404,
    0xe48c, 0xe5f4,
];

/// The counter has 36 bits. Unlike the watchdog, it follows the host's clock, with which programs compare it.
pub fn timestamp(part: Part) -> u64 {
    static POWER_ON: LazyLock<Instant> = LazyLock::new(Instant::now);
    const FIRST_VALUE: u128 = 5 << 32;
    let ticks = POWER_ON.elapsed().as_nanos() * u128::from(part.facts().timestamp_hertz) / 1_000_000_000;
    ((FIRST_VALUE + ticks) % (1 << 36)) as u64
}

#[derive(Default)]
pub struct Registers(FxHashMap<u32, u32>);

impl Registers {
    pub fn get(&self, register: u32) -> u32 {
        self.0.get(&register).copied().unwrap_or(0)
    }

    pub fn is_set(&self, register: u32) -> bool {
        self.get(register) & 1 == 1
    }

    fn pair(&self, register: u32) -> u64 {
        u64::from(self.get(register)) | u64::from(self.get(register + 4)) << 32
    }

    /// MI_PREDICATE.
    pub fn predicate(&mut self, command: Words) -> Result {
        let compared = match command.field(0, 0..=1) {
            0 => true,
            1 => false,
            2 => self.pair(PREDICATE_SOURCES[0]) == self.pair(PREDICATE_SOURCES[1]),
            _ => return Err(not_modelled("MI_PREDICATE on deltas")),
        };
        let old = self.is_set(PREDICATE);
        let combined = [compared, old & compared, old | compared, old ^ compared][command.field(0, 3..=4) as usize];
        let new = match command.field(0, 6..=7) {
            0 => old,
            2 => combined,
            3 => !combined,
            _ => return Err(broken("encoding", "MI_PREDICATE has a reserved load operation")),
        };
        self.0.insert(PREDICATE, new.into());
        Ok(())
    }

    /// MI_MATH. A flag reads as all ones or all zeros.
    pub fn calculate(&mut self, instructions: &[u32]) -> Result {
        const INVERT: u32 = 0x400;
        let (mut sources, mut accumulator, mut carry) = ([0u64; 2], 0, false);
        for &instruction in instructions {
            let (opcode, target, source) = (instruction >> 20, instruction >> 10 & 0x3ff, instruction & 0x3ff);
            let inversion = if opcode & INVERT == 0 { 0 } else { u64::MAX };
            let illegal = || broken("encoding", format_args!("MI_MATH has no instruction {instruction:#010x}"));
            let value = || match source {
                0..16 => Ok(self.pair(GENERAL + 8 * source)),
                0x31 => Ok(accumulator),
                0x32 => Ok(u64::from(accumulator == 0).wrapping_neg()),
                0x33 => Ok(u64::from(carry).wrapping_neg()),
                _ => Err(illegal()),
            };
            let [a, b] = sources;
            match (opcode, target) {
                (0x000, _) => {}
                (0x080 | 0x480, 0x20 | 0x21) => sources[target as usize & 1] = value()? ^ inversion,
                (0x081 | 0x481, 0x20 | 0x21) => sources[target as usize & 1] = inversion,
                (0x100, _) => (accumulator, carry) = a.overflowing_add(b),
                (0x101, _) => (accumulator, carry) = a.overflowing_sub(b),
                (0x102, _) => (accumulator, carry) = (a & b, false),
                (0x103, _) => (accumulator, carry) = (a | b, false),
                (0x104, _) => (accumulator, carry) = (a ^ b, false),
                (0x180 | 0x580, 0..16) if source >= 0x31 => {
                    let (value, register) = (value()? ^ inversion, GENERAL + 8 * target);
                    self.0.extend([(register, value as u32), (register + 4, (value >> 32) as u32)]);
                }
                _ => return Err(illegal()),
            }
        }
        Ok(())
    }
}

fn holds_data(register: u32) -> bool {
    matches!(register, 0x2400..0x2420 | 0x2500..0x250c | GENERAL..0x2680)
}

impl Engine<'_> {
    pub fn read_register(&self, register: u32) -> Result<u32> {
        // The context's own clock, which OpenCL's profiling reads.
        const CONTEXT_TIMESTAMP: u32 = 0x23a8;
        match register {
            TIMESTAMP | CONTEXT_TIMESTAMP => Ok(timestamp(self.gpu.config.part) as u32),
            TIMESTAMP_HIGH => Ok((timestamp(self.gpu.config.part) >> 32) as u32),
            _ if holds_data(register) => Ok(self.image.registers.get(register)),
            _ => Err(not_modelled(format_args!("reading register {register:#x}"))),
        }
    }

    pub fn write_register(&mut self, register: u32, value: u32) -> Result {
        match register {
            L3_PARTITION => self.partition_l3(Words(&[value]))?,
            // The upper half says which bits of the lower half to write.
            BARRIER_MODE if value >> 23 & 1 == 1 => self.image.media.barriers_serve_gpgpu = value >> 7 & 1 == 0,
            _ if holds_data(register) || register == BARRIER_MODE || TUNING.contains(&register) => {}
            _ => return Err(not_modelled(format_args!("writing register {register:#x}"))),
        }
        self.image.registers.0.insert(register, value);
        Ok(())
    }

    fn partition_l3(&self, value: Words) -> Result {
        const WAYS: u32 = 96;
        const SHARED_MEMORY_WAYS: u32 = 32;
        self.batch.rules.l3_partition()?;
        let shared_memory = value.flag(0, 0) && self.gpu.facts.generation == 9;
        let ways = [1..=7, 11..=17, 18..=24, 25..=31].map(|bits| value.field(0, bits)).iter().sum::<u32>()
            + u32::from(shared_memory) * SHARED_MEMORY_WAYS;
        rule!("l3-partition", ways == WAYS, "{:#x} hands out {ways} ways, not {WAYS}", value.word(0));
        Ok(())
    }
}
