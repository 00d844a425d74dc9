//! A context of the driver's own, its memory, and the requests that run in it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, fence};
use std::sync::{Mutex, MutexGuard, PoisonError};

use scoria_core::batch::{self, CHUNK_BYTES, FENCES, Hardware, Loss, Pool};

use super::Adapter;
use super::memory::{Object, Objects, pointer};
use super::uapi::{self, *};
use crate::base;

/// How long a wait can go on after the context has been closed, on a kernel that lets its work run on.
const WAIT_STEP_NANOSECONDS: u64 = 100_000_000;

pub struct Context {
    file: File,
    hardware: Hardware,
    id: u32,
    fences: [u32; FENCES],
    is_closed: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    objects: Objects,
    /// The size and address of each.
    scratch: Vec<(u64, u64)>,
    /// For the next batch: each place, and its target.
    places: Vec<(u64, u64)>,
    /// The arrays of a request, kept for their room.
    listed: Vec<ListedObject>,
    relocations: Vec<Relocation>,
}

impl Context {
    pub fn new(adapter: &Adapter) -> io::Result<Self> {
        let file = adapter.open()?;
        // After a hang the kernel would go on from a default state, and later batches would compute nonsense.
        let unrecoverable = ContextSetting {
            base: Extension { name: I915_CONTEXT_CREATE_EXT_SETPARAM, ..Default::default() },
            param: SetContextParameter { param: I915_CONTEXT_PARAM_RECOVERABLE, ..Default::default() },
        };
        let extensions = uapi::address_of(&unrecoverable);
        let create = CreateContext { ctx_id: 0, flags: I915_CONTEXT_CREATE_FLAGS_USE_EXTENSIONS, extensions };
        // SAFETY: the chain is one whole extension.
        let id = unsafe { create.send(&file) }?.ctx_id;
        // Closing the context is to stop its work. A kernel that cannot do that leaves it to the watchdog.
        _ = SetContextParameter { ctx_id: id, param: I915_CONTEXT_PARAM_PERSISTENCE, ..Default::default() }.ask(&file);
        let mut fences = [0; FENCES];
        for fence in &mut fences {
            *fence = CreateFence::default().ask(&file)?.handle;
        }
        let (hardware, is_closed) = (adapter.hardware, AtomicBool::new(false));
        Ok(Self { file, hardware, id, fences, is_closed, state: Mutex::default() })
    }

    /// The render engine's clock, as timestamp queries see it.
    pub fn timestamp(&self) -> Option<u64> {
        const RENDER_TIMESTAMP: u64 = 0x2358;
        // The flag has the kernel read both halves until they agree.
        let read = ReadRegister { offset: RENDER_TIMESTAMP | I915_REG_READ_8B_WA, val: 0 }.ask(&self.file).ok()?;
        Some(read.val % (1 << Hardware::TIMESTAMP_BITS))
    }

    /// The device's address for whole pages of the program's memory.
    ///
    /// # Safety
    /// The device may read and write them until [`Self::withdraw`], and they must stay mapped until then.
    pub unsafe fn import(&self, address: u64, bytes: u64) -> Option<u64> {
        // SAFETY: as the caller promises.
        unsafe { self.state().objects.import(&self.file, &self.hardware, address, bytes) }
    }

    /// Undoes [`Self::import`]. No later request names the pages, and the kernel holds them for those that have begun.
    pub fn withdraw(&self, address: u64) {
        self.state().objects.remove(&self.file, address);
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A reset signals fences as if their work were done.
    fn check(&self) -> Result<(), Loss> {
        match (GetResetStats { ctx_id: self.id, ..Default::default() }).ask(&self.file) {
            _ if self.is_closed.load(SeqCst) => Err(Loss::Abandoned),
            Ok(stats) if stats.batch_active > 0 => Err(Loss::Hang),
            Ok(stats) if stats.batch_pending > 0 => Err(Loss::Reset),
            Ok(_) => Ok(()),
            Err(_) => Err(Loss::Banned),
        }
    }

    fn explain(&self, error: io::Error) -> Loss {
        self.check().err().unwrap_or(match error.raw_os_error() {
            Some(libc::EIO) => Loss::Banned,
            Some(libc::ENOMEM | libc::ENOSPC) => Loss::OutOfMemory,
            _ => {
                log::error!("i915: {error}");
                Loss::Refused
            }
        })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        batch::Context::close(self);
        self.state().objects.close_all(&self.file);
    }
}

// SAFETY: an object is unmapped only with its last block. Chunks and scratch memory are whole objects.
unsafe impl batch::Context for Context {
    fn hardware(&self) -> &Hardware {
        &self.hardware
    }

    fn allocate(&self, pool: Pool, bytes: u64) -> Option<u64> {
        self.state().objects.allocate(&self.file, &self.hardware, pool, bytes)
    }

    unsafe fn free(&self, address: u64) {
        self.state().objects.free(&self.file, address);
    }

    fn new_chunk(&self) -> Option<u64> {
        let mut state = self.state();
        Some(state.objects.add(&self.file, &self.hardware, Pool::Commands, CHUNK_BYTES.into())?.addresses.start)
    }

    fn scratch(&self, bytes: u64) -> Option<u64> {
        let mut state = self.state();
        if let Some(&(_, address)) = state.scratch.iter().find(|&&(size, _)| size == bytes) {
            return Some(address);
        }
        state.scratch.try_reserve(1).ok()?;
        let address = state.objects.add(&self.file, &self.hardware, Pool::Device, bytes)?.addresses.start;
        state.scratch.push((bytes, address));
        Some(address)
    }

    fn object_at(&self, address: u64) -> Option<Range<u64>> {
        let objects = &self.state().objects;
        Some(objects.all[objects.position(address)?].addresses.clone())
    }

    unsafe fn relocate(&self, place: u64, target: u64) -> Result<(), Loss> {
        let places = &mut self.state().places;
        places.try_reserve(1).or(Err(Loss::OutOfMemory))?;
        places.push((place, target));
        Ok(())
    }

    unsafe fn execute(&self, chunks: &[u64], fence_index: usize) -> Result<(), Loss> {
        // No object may be closed until the kernel has taken its own hold on it.
        let mut state = self.state();
        // SAFETY: the places lie in these chunks.
        unsafe { state.list(chunks, self.hardware.is_pinned()) }.ok_or(Loss::OutOfMemory)?;
        let signal = ListedFence { handle: self.fences[fence_index], flags: I915_EXEC_FENCE_SIGNAL };
        let request = Execute {
            buffers_ptr: uapi::address_of(state.listed.as_mut_ptr()),
            buffer_count: state.listed.len() as u32,
            // With `I915_EXEC_FENCE_ARRAY`, these two are the fences.
            num_cliprects: 1,
            cliprects_ptr: uapi::address_of(&signal),
            flags: I915_EXEC_RENDER | I915_EXEC_NO_RELOC | I915_EXEC_BATCH_FIRST | I915_EXEC_FENCE_ARRAY,
            rsvd1: self.id.into(),
            ..Default::default()
        };
        // Empties the write-combining buffers.
        fence(SeqCst);
        // SAFETY: the arrays are as long as the request says, and the caller vouches for the batch.
        unsafe { request.send(&self.file) }.map_err(|error| self.explain(error))?;
        if !self.hardware.is_pinned() {
            state.learn_addresses(chunks);
        }
        Ok(())
    }

    fn wait(&self, fence: usize) -> Result<(), Loss> {
        while !self.is_closed.load(SeqCst) {
            let (handles, deadline) = (uapi::address_of(&self.fences[fence]), base::now() + WAIT_STEP_NANOSECONDS);
            let wait = WaitForFences { handles, count_handles: 1, timeout_nsec: deadline as i64, ..Default::default() };
            // SAFETY: there is one handle.
            match unsafe { wait.send(&self.file) } {
                Ok(_) => return self.check(),
                Err(error) if error.raw_os_error() == Some(libc::ETIME) => {}
                Err(error) => return Err(self.explain(error)),
            }
        }
        Err(Loss::Abandoned)
    }

    fn close(&self) {
        if !self.is_closed.swap(true, SeqCst) {
            _ = DestroyContext { ctx_id: self.id, pad: 0 }.ask(&self.file);
        }
    }
}

impl State {
    /// Lists a batch's chunks, and then all that a kernel could reach.
    ///
    /// # Safety
    /// As for [`batch::Context::relocate`].
    unsafe fn list(&mut self, chunks: &[u64], is_pinned: bool) -> Option<()> {
        let Self { objects, places, listed, relocations, .. } = self;
        listed.clear();
        listed.try_reserve(objects.all.len()).ok()?;
        relocations.clear();
        // With this, the array does not move as it is filled.
        relocations.try_reserve(places.len()).ok()?;
        places.sort_unstable();

        let flags = EXEC_OBJECT_SUPPORTS_48B_ADDRESS | if is_pinned { EXEC_OBJECT_PINNED } else { 0 };
        let entry = |object: &Object| ListedObject {
            handle: object.handle,
            offset: object.device_address,
            flags: flags | if object.pool == Pool::Commands { 0 } else { EXEC_OBJECT_WRITE },
            ..Default::default()
        };
        for &start in chunks {
            let chunk = &objects.all[objects.position(start)?];
            let within = [start, chunk.addresses.end].map(|end| places.partition_point(|&(place, _)| place < end));
            let first = relocations.len();
            for &(place, target) in &places[within[0]..within[1]] {
                // A descriptor that no invocation uses may still name memory that has been freed.
                let object = objects.position(target).map(|index| &objects.all[index]);
                let object =
                    object.filter(|object| object.pool != Pool::Commands || chunks.contains(&object.addresses.start));
                let (object, delta) = object.map_or((chunk, 0), |object| (object, target - object.addresses.start));
                // The kernel skips a relocation whose guess is right, so the guess must already be in place.
                // SAFETY: the place lies in the chunk.
                unsafe { pointer(place).cast::<u64>().write_unaligned(object.device_address + delta) };
                relocations.push(Relocation {
                    target_handle: object.handle,
                    delta: delta as u32,
                    offset: place - start,
                    presumed_offset: object.device_address,
                    read_domains: I915_GEM_DOMAIN_RENDER,
                    write_domain: 0,
                });
            }
            let relocs_ptr = uapi::address_of(relocations.as_mut_ptr().wrapping_add(first));
            let relocation_count = (relocations.len() - first) as u32;
            listed.push(ListedObject { relocs_ptr, relocation_count, ..entry(chunk) });
        }
        places.clear();
        listed.extend(objects.all.iter().filter(|object| object.pool != Pool::Commands).map(entry));
        Some(())
    }

    /// Keeps where the kernel put each object, as the guess for next time.
    fn learn_addresses(&mut self, chunks: &[u64]) {
        let (listed_chunks, others) = self.listed.split_at(chunks.len());
        for (&chunk, listed) in chunks.iter().zip(listed_chunks) {
            if let Some(index) = self.objects.position(chunk) {
                self.objects.all[index].device_address = listed.offset;
            }
        }
        for (object, listed) in self.objects.all.iter_mut().filter(|object| object.pool != Pool::Commands).zip(others) {
            object.device_address = listed.offset;
        }
    }
}
