//! GEM_EXECBUFFER2: places objects, applies relocations, and queues a request.

use std::mem::offset_of;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bitflags::bitflags;
use rustc_hash::{FxHashMap, FxHashSet};

use super::address_space::{ADDRESS_SPACE, AddressSpace, canonical};
use super::object::GPU_DOMAINS;
use super::scheduler::{Fence, Work};
use super::uapi::*;
use super::{Device, Locked, State, lock};
use crate::FaultKind;
use crate::gpu::{Batch, Binding, Stop};
use crate::pages::PAGE;

bitflags! {
    #[derive(Clone, Copy)]
    struct Flags: u64 {
        const ENGINE = 0x3f;
        const SOL_RESET = 1 << 8;
        const SECURE = 1 << 9;
        const IS_PINNED = 1 << 10;
        const NO_RELOC = 1 << 11;
        const HANDLE_LUT = 1 << 12;
        const VIDEO_ENGINE = 3 << 13;
        const FENCE_FILES = 1 << 16 | 1 << 17 | 1 << 20;
        const BATCH_FIRST = 1 << 18;
        const FENCE_ARRAY = 1 << 19;
        const USE_EXTENSIONS = 1 << 21;
    }

    #[derive(Clone, Copy)]
    struct Use: u64 {
        const NEEDS_FENCE = 1 << 0;
        const WRITE = 1 << 2;
        const ABOVE_4_GIB = 1 << 3;
        const PINNED = 1 << 4;
        const PAD_TO_SIZE = 1 << 5;
        const ASYNC = 1 << 6;
        const CAPTURE = 1 << 7;
    }
}

const FENCE_WAIT: u32 = 1;
const FENCE_SIGNAL: u32 = 2;
/// A batch with relocations stays above this, since their deltas may be negative.
const BATCH_BIAS: u64 = 256 << 10;

/// An object in the list.
struct Entry {
    listed: ExecObject,
    usage: Use,
    size: u64,
    alignment: u64,
    bounds: Range<u64>,
    /// What the program said, until the object is placed.
    address: u64,
}

impl Entry {
    fn fits(&self, range: &Range<u64>) -> bool {
        (self.bounds.start <= range.start && range.end <= self.bounds.end)
            && range.end - range.start >= self.size
            && range.start.is_multiple_of(self.alignment)
    }

    fn has_moved(&self) -> bool {
        self.address != self.listed.offset % ADDRESS_SPACE
    }
}

/// The sync objects of one call.
#[derive(Default)]
struct Fences {
    after: Fence,
    signals: Vec<(u32, u64)>,
}

impl Device {
    pub fn execbuffer(self: &Arc<Self>, caller: Caller, call: &mut Execbuffer) -> Result {
        let flags = self.check_arguments(call)?;
        let mut state = self.state();
        state.calls.execbuffer += 1;
        let number = state.calls.execbuffer;
        let strikes = |kind| self.config.strikes(kind, number);
        require(!strikes(FaultKind::ExecbufferEnomem), ENOMEM)?;

        let mut fences = read_fences(&mut state, caller, call, flags)?;
        let engine = (flags & Flags::ENGINE).bits() as usize;
        let context = state.context(call.context as u32)?;
        if !context.renders_on(engine)? {
            return Err(self.not_modelled("any engine but the render engine"));
        }
        let (space, standing) = (context.space.clone(), context.standing.clone());
        require(!standing.banned.fetch_or(strikes(FaultKind::Ban), Relaxed) && !strikes(FaultKind::Ban), EIO)?;

        let batch = if flags.contains(Flags::BATCH_FIRST) { 0 } else { call.count as usize - 1 };
        let mut entries = self.read_entries(&mut state, caller, call, batch)?;
        place(&mut state, &mut lock(&space), &mut entries)?;
        for entry in &entries {
            state.objects.get(entry.listed.handle)?.hand_to_gpu();
        }
        if !flags.contains(Flags::NO_RELOC) || entries.iter().any(Entry::has_moved) {
            state = self.relocate(state, caller, &mut entries, flags)?;
        }
        let state = &mut *state;
        let mut bindings = Vec::with_capacity(entries.len());
        for (index, entry) in entries.iter().enumerate() {
            if entry.has_moved() {
                let field = index * size_of::<ExecObject>() + offset_of!(ExecObject, offset);
                caller.write(call.objects + field as u64, &canonical(entry.address))?;
            }
            let object = state.objects.get(entry.listed.handle)?;
            if !entry.usage.contains(Use::ASYNC) {
                let earlier = if entry.usage.contains(Use::WRITE) { &object.users } else { &object.writers };
                fences.after.extend(earlier);
            }
            bindings.push(Binding { address: entry.address, pages: object.pages.clone(), read_only: object.read_only });
        }

        if state.gpu_thread.is_none() {
            state.gpu_thread = Some(self.start_gpu()?);
        }
        let timeline = state.context(call.context as u32)?.timeline(engine);
        fences.after.extend(timeline.last_request);
        fences.after.sort_unstable();
        fences.after.dedup();
        let fate = (strikes(FaultKind::Hang).then(|| Stop::Hang("an injected fault".into())))
            .or(strikes(FaultKind::Cancel).then(|| Stop::Cancelled("an injected fault".into())));
        let batch = Batch::new(&self.config, bindings, entries[batch].address + u64::from(call.batch_start));
        let work = Work { batch, standing, image: timeline.image.clone(), fate };
        let request = state.queue.push(fences.after, work);
        self.doorbell.notify_all();

        state.context(call.context as u32)?.timeline(engine).last_request = Some(request);
        for entry in &entries {
            state.objects.get(entry.listed.handle)?.note_use(&state.queue, request, entry.usage.contains(Use::WRITE));
        }
        for &(handle, point) in &fences.signals {
            state.sync_objects.get(handle)?.attach(&state.queue, point, vec![request]);
        }
        self.progress.notify_all();
        Ok(())
    }

    fn check_arguments(&self, call: &Execbuffer) -> Result<Flags> {
        let flags = Flags::from_bits(call.flags).ok_or(EINVAL)?;
        require(call.count != 0 && call.drawing == [0; 2], EINVAL)?;
        require((call.batch_start | call.batch_length).is_multiple_of(8), EINVAL)?;
        require(!flags.intersects(Flags::VIDEO_ENGINE | Flags::SOL_RESET), EINVAL)?;
        require(!flags.contains(Flags::SECURE), ENODEV)?;
        let well_formed = match (flags.contains(Flags::FENCE_ARRAY), flags.contains(Flags::USE_EXTENSIONS)) {
            (true, extended) => !extended,
            (false, extended) => call.fence_count == 0 && (extended || call.fences == 0),
        };
        require(well_formed, EINVAL)?;
        if flags.intersects(Flags::FENCE_FILES) {
            return Err(self.not_modelled("sync files"));
        }
        Ok(flags)
    }

    fn read_entries(&self, state: &mut State, caller: Caller, call: &Execbuffer, batch: usize) -> Result<Vec<Entry>> {
        let list: Vec<ExecObject> = caller.read_array(call.objects, call.count.into())?;
        let mut seen = FxHashSet::default();
        let read = |(index, listed): (usize, ExecObject)| {
            let object = state.objects.get(listed.handle)?;
            let usage = Use::from_bits(listed.flags).ok_or(EINVAL)?;
            let pinned = usage.contains(Use::PINNED);
            let padded = if usage.contains(Use::PAD_TO_SIZE) { listed.pad_to_size } else { 0 };
            require(seen.insert(listed.handle) && padded.is_multiple_of(PAGE) && padded < ADDRESS_SPACE, EINVAL)?;
            require(listed.alignment == 0 || listed.alignment.is_power_of_two(), EINVAL)?;
            require(
                !pinned || (!self.config.no_softpin && listed.offset == canonical(listed.offset & !0xfff)),
                EINVAL,
            )?;
            require(object.pages.is_mapped() && !(object.read_only && listed.relocation_count != 0), EFAULT)?;
            if index == batch {
                let end = u64::from(call.batch_start) + u64::from(call.batch_length.max(1));
                require(!usage.contains(Use::WRITE) && end <= object.pages.size(), EINVAL)?;
            }
            let lowest = if index == batch && listed.relocation_count != 0 && !pinned { BATCH_BIAS } else { 0 };
            let bounds = lowest..if usage.contains(Use::ABOVE_4_GIB) { ADDRESS_SPACE } else { (1 << 32) - PAGE };
            let (size, alignment) = (object.pages.size().max(padded), listed.alignment.clamp(PAGE, ADDRESS_SPACE));
            Ok(Entry { listed, usage, size, alignment, bounds, address: listed.offset % ADDRESS_SPACE })
        };
        list.into_iter().enumerate().map(read).collect()
    }

    /// Skips each relocation whose presumed offset is right, whatever the object holds there.
    fn relocate<'a>(
        &self,
        mut state: Locked<'a>,
        caller: Caller,
        entries: &mut [Entry],
        flags: Flags,
    ) -> Result<Locked<'a>> {
        let name = |index, entry: &Entry| if flags.contains(Flags::HANDLE_LUT) { index } else { entry.listed.handle };
        let targets: FxHashMap<_, _> =
            entries.iter().enumerate().map(|(index, entry)| (name(index as u32, entry), index)).collect();
        for index in 0..entries.len() {
            let listed = entries[index].listed;
            let relocations: Vec<Relocation> = caller.read_array(listed.relocations, listed.relocation_count.into())?;
            for (number, relocation) in relocations.iter().enumerate() {
                let target = &mut entries[*targets.get(&relocation.target).ok_or(ENOENT)?];
                let domains = relocation.read_domains | relocation.write_domain;
                require(relocation.write_domain.count_ones() <= 1 && domains & !GPU_DOMAINS == 0, EINVAL)?;
                if relocation.write_domain != 0 {
                    target.usage |= Use::WRITE;
                }
                let address = canonical(target.address);
                if address == relocation.presumed {
                    continue;
                }
                // The kernel writes with the processor, so it waits until the GPU is done with the object.
                state = self.settle(state, listed.handle, true, Duration::MAX)?;
                let pages = &state.objects.get(listed.handle)?.pages;
                require(relocation.offset <= pages.size() - 8 && relocation.offset.is_multiple_of(4), EINVAL)?;
                pages.write(relocation.offset, &canonical(address.wrapping_add(relocation.delta as u64)).to_le_bytes());
                let field = number * size_of::<Relocation>() + offset_of!(Relocation, presumed);
                caller.write(listed.relocations + field as u64, &address)?;
            }
        }
        Ok(state)
    }
}

fn read_fences(state: &mut State, caller: Caller, call: &Execbuffer, flags: Flags) -> Result<Fences> {
    let mut listed: Vec<(Handle, u64)> = Vec::new();
    if flags.contains(Flags::FENCE_ARRAY) {
        listed.extend(caller.read_array(call.fences, call.fence_count.into())?.into_iter().map(|fence| (fence, 0)));
    }
    for (address, name) in caller.extensions(if flags.contains(Flags::USE_EXTENSIONS) { call.fences } else { 0 })? {
        require(name == 0, EINVAL)?;
        let TimelineFences { count, fences, points, .. } = caller.read(address)?;
        listed.extend(caller.read_array(fences, count)?.into_iter().zip(caller.read_array(points, count)?));
    }
    let mut fences = Fences::default();
    for (Handle { handle, value: roles }, point) in listed {
        let both = FENCE_WAIT | FENCE_SIGNAL;
        require(roles <= both && (point == 0 || roles != both), EINVAL)?;
        let object = state.sync_objects.get(handle)?;
        if roles & FENCE_WAIT != 0 {
            fences.after.extend(object.fence_at(point).ok_or(EINVAL)?);
        }
        if roles & FENCE_SIGNAL != 0 {
            fences.signals.push((handle, point));
        }
    }
    Ok(fences)
}

/// Gives each entry its address: pinned objects first, which evict whatever is in their way.
fn place(state: &mut State, space: &mut AddressSpace, entries: &mut [Entry]) -> Result {
    let mut pinned = FxHashSet::default();
    for entry in entries.iter().filter(|entry| entry.usage.contains(Use::PINNED)) {
        let range = entry.address..entry.address + entry.size;
        require(entry.fits(&range), EINVAL)?;
        if space.range_of(entry.listed.handle) != Some(range.clone()) {
            space.unbind(entry.listed.handle);
            while let Some(occupant) = space.occupant(&range) {
                require(!pinned.contains(&occupant), ENOSPC)?;
                space.unbind(occupant);
            }
            space.bind(entry.listed.handle, range);
        }
        pinned.insert(entry.listed.handle);
    }
    for entry in entries.iter_mut().filter(|entry| !entry.usage.contains(Use::PINNED)) {
        let handle = entry.listed.handle;
        // Memory pressure can evict any idle object, and another may take its place.
        let bound = space.range_of(handle);
        let idle = state.queue.has_signalled(&state.objects.get(handle)?.users);
        let evicted = bound.is_some() && idle && state.random.u8(..4) == 0;
        space.unbind(handle);
        // A new object goes where the program presumes it if it can, even to address zero.
        let presumed = entry.address & !(PAGE - 1);
        let wanted = bound.unwrap_or(presumed..presumed + entry.size);
        let range = if !evicted && entry.fits(&wanted) && space.occupant(&wanted).is_none() {
            wanted
        } else {
            let Range { start, end } = entry.bounds;
            let somewhere = space.find_room(entry.size, entry.alignment, state.random.u64(start..end)..end);
            somewhere.or_else(|| space.find_room(entry.size, entry.alignment, start..end)).ok_or(ENOSPC)?
        };
        entry.address = range.start;
        space.bind(handle, range);
    }
    Ok(())
}
