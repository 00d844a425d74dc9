//! GPGPU_WALKER: checks the state that it uses, and runs its groups on the execution units.

use std::ops::Range;
use std::sync::Arc;

use scoria_model_eu::{self as eu, Bases, Cache, Counters, Dispatch};
use zerocopy::FromBytes;

use super::command::Words;
use super::media::REGISTER_BYTES;
use super::memory::Memory;
use super::registers::{GROUP_COUNTS, L3_PARTITION, PREDICATE};
use super::{Engine, Result, Stop, broken, not_modelled, rule, since};
use crate::Part;

/// In modelled time a unit writes a register in each cycle, if it has this many threads to choose from.
const THREADS_TO_FILL_A_UNIT: f64 = 4.0;
const MESSAGE_CYCLES: u64 = 8;
/// Real caches evict in time, so a walker that runs this many cycles sees the processor's writes, and shows its own.
const EVICTION_CYCLES: u64 = 1 << 22;

pub struct Walker {
    /// Without its data.
    dispatch: Dispatch<'static>,
    data: Arc<[u8]>,
    cross_thread: Range<usize>,
    per_thread: Range<usize>,
    groups: [Range<u32>; 3],
}

impl Engine<'_> {
    pub fn walk(&mut self, command: Words) -> Result {
        self.batch.rules.walker()?;
        let walker = self.read_walker(command)?;
        self.image.media.note_walker();
        let skipped = command.flag(0, 8) && !self.image.registers.is_set(PREDICATE);
        if skipped || walker.groups.iter().any(|axis| axis.end == 0) {
            return Ok(());
        }
        rule!("group-range", !walker.groups.iter().any(Range::is_empty), "the groups are {:?}", walker.groups);
        self.launch(walker)
    }

    fn read_walker(&self, command: Words) -> Result<Walker> {
        let media = &self.image.media;
        media.front_end()?;
        let index = command.field(1, 0..=5) as usize;
        let descriptor = media.descriptors.get(index * REGISTER_BYTES..).unwrap_or_default();
        let Ok((descriptor, _)) = <[u32; 8]>::read_from_prefix(descriptor) else {
            return Err(broken("state-missing", format_args!("no interface descriptor {index} since MEDIA_VFE_STATE")));
        };
        let descriptor = Words(&descriptor);
        let dispatch = self.read_dispatch(command, descriptor)?;

        let indirect_bytes = command.field(2, 0..=16);
        let (data, start) = if indirect_bytes == 0 {
            (media.curbe.clone(), descriptor.field(5, 0..=15) as usize * REGISTER_BYTES)
        } else {
            let offset = u64::from(command.word(3) & !63);
            let address = media.indirect.locate("indirect object", offset, indirect_bytes.into())?;
            (self.fetch_block(address, indirect_bytes as usize)?, 0)
        };
        let middle = start + descriptor.field(7, 0..=7) as usize * REGISTER_BYTES;
        let end = middle + (dispatch.threads * descriptor.field(5, 16..=31)) as usize * REGISTER_BYTES;
        rule!("curbe-size", end <= data.len(), "the threads read {end} bytes, and {} were loaded", data.len());

        let ends = match command.flag(0, 10) {
            true => GROUP_COUNTS.map(|register| self.image.registers.get(register)),
            false => [7, 10, 12].map(|index| command.word(index)),
        };
        let groups = [command.word(5)..ends[0], command.word(8)..ends[1], command.word(11)..ends[2]];
        if indirect_bytes != 0 {
            // Indirect data lies in memory as a CURBE does, but a thread gets its own registers before the common ones.
            let own = (end - middle) / dispatch.threads as usize;
            let payload = |thread| [&data[middle + thread * own..][..own], &data[..middle]];
            let data: Arc<[u8]> = (0..dispatch.threads as usize).flat_map(payload).flatten().copied().collect();
            return Ok(Walker { dispatch, cross_thread: 0..0, per_thread: 0..data.len(), data, groups });
        }
        Ok(Walker { dispatch, data, cross_thread: start..middle, per_thread: middle..end, groups })
    }

    fn read_dispatch(&self, command: Words, descriptor: Words) -> Result<Dispatch<'static>> {
        let media = &self.image.media;
        let front_end = media.front_end()?;
        if command.field(4, 8..=21) != 0 || descriptor.flag(2, 16) || descriptor.flag(2, 18) {
            return Err(not_modelled("threads in more than one row, alternate floats, or single program flow"));
        }
        rule!("encoding", command.field(4, 30..=31) < 3, "a reserved SIMD size");
        let simd_width = 8 << command.field(4, 30..=31);
        let lanes = u32::MAX >> (32 - simd_width);
        if command.word(14) & lanes != lanes {
            return Err(not_modelled("a bottom execution mask"));
        }
        let (threads, described) = (command.field(4, 0..=5) + 1, descriptor.field(6, 0..=9));
        let room = front_end.threads.min(self.gpu.facts.execution_units.threads_per_subslice());
        rule!("thread-count", threads == described, "{threads} threads, but {described} in the interface descriptor");
        rule!("thread-count", threads <= room, "a group of {threads} threads, where {room} fit");

        let (shared_size, barrier) = (descriptor.field(6, 16..=20), descriptor.flag(6, 21));
        rule!("encoding", shared_size <= 7, "more than 64 KiB of shared memory");
        rule!(
            "l3-partition",
            shared_size == 0 || self.gpu.facts.generation > 9 || self.image.registers.is_set(L3_PARTITION),
            "the kernel has shared memory, and L3CNTLREG gives it no room"
        );
        rule!(
            "barrier-mode",
            !barrier || self.gpu.config.part != Part::Geminilake || media.barriers_serve_gpgpu,
            "Gemini Lake's barrier mode must be set after each PIPELINE_SELECT"
        );
        let kernel_offset = descriptor.address(0, 6);
        media.instruction.locate("instruction", kernel_offset, 1)?;
        let bases = Bases {
            general_state: media.general.base_or_zero(),
            general_state_bytes: media.general.bytes,
            surface_state: media.surface.base("surface state")?,
            bindless_surface_state: media.bindless.base_or_zero(),
            instruction: media.instruction.base("instruction")?,
        };
        Ok(Dispatch {
            bases,
            kernel_offset,
            binding_table_offset: descriptor.field(4, 5..=15) << 5,
            simd_width,
            threads,
            right_mask: command.word(13) & lanes,
            barrier,
            shared_bytes: if shared_size == 0 { 0 } else { 512 << shared_size },
            scratch: front_end.scratch,
            keep_denormals: descriptor.flag(2, 19),
            rounding_mode: descriptor.field(6, 22..=23) as u8,
            ..Dispatch::default()
        })
    }

    pub fn run_walker(&mut self, walker: &Walker) -> Result {
        let dispatch = Dispatch {
            cross_thread_data: &walker.data[walker.cross_thread.clone()],
            per_thread_data: &walker.data[walker.per_thread.clone()],
            ..walker.dispatch
        };
        let [x, y, z] = &walker.groups;
        let mut groups = z.clone().flat_map(|z| y.clone().flat_map(move |y| x.clone().map(move |x| [x, y, z])));

        let (config, facts) = (&self.gpu.config, self.gpu.facts);
        let threads = walker.groups.iter().map(|axis| axis.len() as f64).product::<f64>() * f64::from(dispatch.threads);
        let busy_units = (threads / THREADS_TO_FILL_A_UNIT).min(facts.units().into());
        let cycles_per_millisecond = busy_units * f64::from(facts.megahertz) * 1e3;
        let (watchdog, before) = (config.watchdog, self.gpu.units.counters());
        let limit = watchdog.min(config.request_limit - self.batch.milliseconds) * cycles_per_millisecond;
        let mut memory = Watched {
            memory: &mut self.batch.memory,
            abandoned: self.abandoned,
            before,
            limit: (limit as u64).saturating_add(1),
            next_eviction: EVICTION_CYCLES,
        };
        let outcome = self.gpu.units.run(&dispatch, &mut groups, &mut memory);
        let milliseconds = cycles(since(self.gpu.units.counters(), before)) as f64 / cycles_per_millisecond;
        match outcome {
            Ok(()) | Err(eu::Error::Stopped) if milliseconds > watchdog => {
                Err(Stop::Hang(format!("a walker took more than {watchdog} ms")))
            }
            Ok(()) => self.spend(milliseconds),
            Err(eu::Error::Stopped) => self.spend(milliseconds).and(Err(Stop::Abandoned)),
            Err(error) => {
                let kernel = dispatch.bases.instruction + dispatch.kernel_offset;
                Err(broken("execution-unit", format_args!("the kernel at {kernel:#x}: {error}")))
            }
        }
    }
}

/// Summed over all units.
fn cycles(counters: Counters) -> u64 {
    counters.instructions + MESSAGE_CYCLES * counters.memory_messages
}

/// Memory, with an eye on the clock.
struct Watched<'a> {
    memory: &'a mut Memory,
    abandoned: &'a dyn Fn() -> bool,
    before: Counters,
    limit: u64,
    next_eviction: u64,
}

impl eu::Memory for Watched<'_> {
    fn read(&mut self, cache: Cache, address: u64, bytes: &mut [u8]) -> std::result::Result<(), String> {
        self.memory.read(cache, address, bytes)
    }

    fn write(&mut self, address: u64, bytes: &[u8]) -> std::result::Result<(), String> {
        self.memory.write(address, bytes)
    }

    fn should_stop(&mut self, counters: &Counters) -> bool {
        let cycles = cycles(since(*counters, self.before));
        if cycles >= self.next_eviction {
            self.memory.flush(Cache::Data);
            self.next_eviction = cycles + EVICTION_CYCLES;
        }
        cycles > self.limit || (self.abandoned)()
    }
}
