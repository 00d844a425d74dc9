//! The ioctls that only tell.

use zerocopy::IntoBytes;

use super::Device;
use super::uapi::*;
use crate::gpu;

const SYSTEM_MEMORY: u64 = 16 << 30;
/// Render, copy, video and video enhancement. There is one engine of each.
pub const ENGINE_CLASSES: u16 = 4;

pub fn capability(pair: &mut Pair) -> Result {
    pair.value = match pair.key {
        // Sharing through PRIME, which the model lacks.
        0x05 => 0,
        // Monotonic timestamps, sync objects and timelines.
        0x06 | 0x13 | 0x14 => 1,
        _ => return Err(EINVAL),
    };
    Ok(())
}

pub fn aperture(sizes: &mut [u64; 2]) -> Result {
    *sizes = [4 << 30, (4 << 30) - (32 << 20)];
    Ok(())
}

impl Device {
    pub fn version(&self, caller: Caller, version: &mut Version) -> Result {
        version.numbers[..3].copy_from_slice(&[1, 6, 0]);
        let fields = [&mut version.name, &mut version.date, &mut version.description];
        for (field, text) in fields.into_iter().zip([&self.config.driver, "20201103", "Intel Graphics"]) {
            if field.address != 0 {
                caller.write(field.address, &text.as_bytes()[..text.len().min(field.length as usize)])?;
            }
            field.length = text.len() as u64;
        }
        Ok(())
    }

    pub fn parameter(&self, caller: Caller, request: &mut GetParameter) -> Result {
        let facts = self.config.part.facts();
        let value: u32 = match request.parameter {
            1..=3 | 14 | 42 => return Err(ENODEV),
            4 => self.config.device_id().into(),
            6 => 32, // NUM_FENCES_AVAIL
            17 => facts.shares_cache.into(),
            18 => 2, // HAS_ALIASING_PPGTT: a full address space for each context
            28 => u32::from(facts.generation == 9) * 10, // CMD_PARSER_VERSION
            32 => crate::REVISION.into(),
            33 => facts.subslices,
            34 => facts.units(),
            35 => 2, // HAS_GPU_RESET: each engine alone
            37 => (!self.config.no_softpin).into(),
            40 => 4,       // MMAP_GTT_VERSION: there is MMAP_OFFSET
            41 => 0b11111, // HAS_SCHEDULER
            46 => 1,       // SLICE_MASK
            47 => (1 << facts.subslices) - 1,
            50 => (1 << ENGINE_CLASSES) - 1, // HAS_CONTEXT_ISOLATION
            51 => facts.timestamp_hertz,
            52 => facts.shares_cache.into(), // MMAP_GTT_COHERENT
            54 => 5,                         // PERF_REVISION
            // Overlays, secure batches, write-through, a second video engine, the resource streamer, pooled units.
            7 | 23 | 27 | 31 | 36 | 38 | 39 => 0,
            5 | 8..=13 | 15 | 16 | 19..=22 | 24..=26 | 29 | 30 | 43..=45 | 48 | 49 | 53 | 55 | 56 => 1,
            _ => return Err(EINVAL),
        };
        caller.write(request.address, &value)
    }

    pub fn read_register(&self, register: &mut Pair) -> Result {
        // The lowest bit asks for two reads of 32 bits.
        require(register.key & !1 == u64::from(gpu::TIMESTAMP), EINVAL)?;
        register.value = gpu::timestamp(self.config.part);
        Ok(())
    }

    pub fn query(&self, caller: Caller, query: &mut Query) -> Result {
        require(query.flags == 0, EINVAL)?;
        let mut items: Vec<QueryItem> = caller.read_array(query.items, query.count.into())?;
        for item in &mut items {
            require(item.id != 0, EINVAL)?;
            item.length = self.answer(caller, item).unwrap_or_else(|errno| -errno.0);
        }
        caller.write(query.items, &items[..])
    }

    fn answer(&self, caller: Caller, item: &QueryItem) -> Result<i32> {
        let answer = match item.id {
            1 => self.topology(),
            2 => engines(),
            4 => memory_regions(),
            // Performance counters, and what only later parts have.
            3 | 5 | 6 => return Err(ENODEV),
            _ => return Err(EINVAL),
        };
        require(item.flags == 0, EINVAL)?;
        if item.length != 0 {
            require(item.length >= answer.len() as i32, EINVAL)?;
            // The kernel wants the header of a list to come zeroed.
            require(item.id == 1 || caller.read::<[u32; 4]>(item.address)?[1..] == [0; 3], EINVAL)?;
            caller.write(item.address, &answer[..])?;
        }
        Ok(answer.len() as i32)
    }

    /// A mask of slices, one of subslices for each slice, and one of units for each subslice: a byte each.
    fn topology(&self) -> Vec<u8> {
        let facts = self.config.part.facts();
        let [slices, subslices] = facts.family_size;
        let mask = |count: u32| ((1u32 << count) - 1) as u8;
        let mut answer = [0, slices, subslices, 8, 1, 1, 1 + slices, 1].as_bytes().to_vec();
        answer.push(mask(1));
        answer.extend((0..slices).map(|slice| if slice == 0 { mask(facts.subslices) } else { 0 }));
        let units = |subslice| if u32::from(subslice) < facts.subslices { mask(facts.units_per_subslice) } else { 0 };
        answer.extend((0..slices * subslices).map(units));
        answer
    }
}

fn engines() -> Vec<u8> {
    const HAS_LOGICAL_INSTANCE: u64 = 1;
    let mut words = vec![u64::from(ENGINE_CLASSES), 0];
    words.extend((0..ENGINE_CLASSES).flat_map(|class| [class.into(), HAS_LOGICAL_INSTANCE, 0, 0, 0, 0, 0]));
    words.as_bytes().to_vec()
}

fn memory_regions() -> Vec<u8> {
    let mut words = vec![1, 0, 0];
    words.extend([SYSTEM_MEMORY; 4]);
    words.extend([0; 6]);
    words.as_bytes().to_vec()
}
