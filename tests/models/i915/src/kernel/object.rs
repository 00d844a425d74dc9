//! Buffer objects, and the processor's views of them.

use std::ffi::c_void;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::scheduler::{Fence, Queue};
use super::uapi::*;
use super::{Device, Locked, Placement, State, lock};
use crate::FaultKind;
use crate::pages::{PAGE, Pages};

const DOMAIN_CPU: u32 = 0x01;
pub const GPU_DOMAINS: u32 = 0x3e;
const WRITE_BACK: u64 = 2;
/// A mapping's offset holds the handle, and below it the kind of mapping.
const OFFSET_KIND_SHIFT: u32 = 32;
const OFFSET_HANDLE_SHIFT: u32 = 34;

pub struct Object {
    /// What the GPU sees.
    pub pages: Arc<Pages>,
    pub read_only: bool,
    /// Every request that may still use the object.
    pub users: Fence,
    pub writers: Fence,
    /// Whether the GPU looks into the processor's caches for it.
    cached: bool,
    /// Whether the kernel will flush the processor's caches before the next use. It does for a new object.
    flush_due: bool,
    processor_cache: Option<ProcessorCache>,
    /// One bit for each kind of mapping that has been given an offset.
    offsets: u8,
    tiling: u32,
}

/// What write-back mappings show of an object that is not coherent: a cache that holds all of it and never evicts.
struct ProcessorCache {
    view: Pages,
    /// The view as it was before the program wrote to it.
    clean: Pages,
}

impl ProcessorCache {
    /// Does what `clflush` would do to every line.
    fn flush(&self, memory: &Pages) {
        let [mut view, mut clean, mut merged] = [[0; PAGE as usize]; 3];
        for offset in (0..memory.size()).step_by(PAGE as usize) {
            self.view.read(offset, &mut view);
            self.clean.read(offset, &mut clean);
            memory.read(offset, &mut merged);
            if view != clean {
                (0..view.len()).filter(|&at| view[at] != clean[at]).for_each(|at| merged[at] = view[at]);
                memory.write(offset, &merged);
            }
            self.view.write(offset, &merged);
            self.clean.write(offset, &merged);
        }
    }
}

impl Object {
    fn new(pages: Pages, cached: bool, read_only: bool) -> Self {
        let (users, writers, processor_cache, offsets, tiling) = Default::default();
        let pages = Arc::new(pages);
        Self { pages, read_only, users, writers, cached, flush_due: true, processor_cache, offsets, tiling }
    }

    fn flush_processor_cache(&self) {
        if let Some(cache) = &self.processor_cache {
            cache.flush(&self.pages);
        }
    }

    pub fn hand_to_gpu(&mut self) {
        if std::mem::take(&mut self.flush_due) {
            self.flush_processor_cache();
        }
    }

    pub fn note_use(&mut self, queue: &Queue, request: u64, writes: bool) {
        queue.prune(&mut self.users);
        self.users.push(request);
        if writes {
            queue.prune(&mut self.writers);
            self.writers.push(request);
        }
    }
}

impl Device {
    pub fn create_object(&self, create: &mut Create) -> Result {
        let mut state = self.state();
        state.calls.create += 1;
        require(!self.config.strikes(FaultKind::CreateEnomem, state.calls.create), ENOMEM)?;
        require(create.size != 0, EINVAL)?;
        require(create.size / PAGE <= i32::MAX as u64, Errno(libc::E2BIG))?;
        create.size = create.size.next_multiple_of(PAGE);
        if let Some(mebibytes) = self.config.memory_limit {
            let used: u64 = state.objects.values().map(|object| object.pages.size()).sum();
            require((used + create.size).div_ceil(1 << 20) <= mebibytes, ENOMEM)?;
        }
        let object = Object::new(Pages::new(create.size)?, self.config.part.facts().shares_cache, false);
        create.handle = state.objects.insert(object);
        Ok(())
    }

    /// The only placement is the system's memory, and there is no protected content.
    pub fn create_placed_object(&self, caller: Caller, create: &mut CreateExtended) -> Result {
        require(create.basic.flags == 0, EINVAL)?;
        for (address, name) in caller.extensions(create.extensions)? {
            require(name == 0, if name == 1 { ENODEV } else { EINVAL })?;
            let Placements { count, regions, .. } = caller.read(address)?;
            require(count == 1 && caller.read::<u32>(regions)? == 0, EINVAL)?;
        }
        self.create_object(&mut create.basic)
    }

    pub fn wrap_memory(&self, userptr: &mut Userptr) -> Result {
        const READ_ONLY: u32 = 1;
        const PROBE: u32 = 2;
        require(userptr.flags & !(READ_ONLY | PROBE) == 0, EINVAL)?;
        require(userptr.size != 0 && (userptr.address | userptr.size).is_multiple_of(PAGE), EINVAL)?;
        // Gen11 cannot make pages read-only.
        let read_only = userptr.flags & READ_ONLY != 0;
        require(!read_only || self.config.part.facts().generation == 9, ENODEV)?;
        // SAFETY: each execbuffer checks that the range is mapped, and the program must keep it so until the end.
        let pages = unsafe { Pages::lent(userptr.address, userptr.size) };
        require(userptr.flags & PROBE == 0 || pages.is_mapped(), EFAULT)?;
        userptr.handle = self.state().objects.insert(Object::new(pages, true, read_only));
        Ok(())
    }

    pub fn close_object(&self, close: &mut Handle) -> Result {
        let mut state = self.state();
        state.objects.remove(close.handle).map_err(|_| EINVAL)?;
        let contexts = state.contexts.values().chain([&state.default_context]);
        for space in contexts.map(|context| &context.space).chain(state.spaces.values()) {
            lock(space).unbind(close.handle);
        }
        Ok(())
    }

    pub fn mapping_offset(&self, request: &mut MmapOffset) -> Result {
        const FIXED: u64 = 4;
        require(request.extensions == 0 && request.kind <= FIXED, EINVAL)?;
        let mut state = self.state();
        let object = state.objects.get(request.handle)?;
        require(request.kind != FIXED && !object.pages.is_lent(), ENODEV)?;
        object.offsets |= 1 << request.kind;
        request.offset = u64::from(request.handle) << OFFSET_HANDLE_SHIFT | request.kind << OFFSET_KIND_SHIFT;
        Ok(())
    }

    /// # Safety
    /// As [`Pages::map`].
    pub unsafe fn map_at_offset(&self, offset: u64, placement: &Placement) -> Result<*mut c_void> {
        let (handle, kind) = ((offset >> OFFSET_HANDLE_SHIFT) as u32, offset >> OFFSET_KIND_SHIFT & 3);
        let mut state = self.state();
        let object = state.objects.get(handle).map_err(|_| EINVAL)?;
        // Only a whole object's offset names it.
        require(offset as u32 == 0 && object.offsets >> kind & 1 == 1, EINVAL)?;
        // SAFETY: the caller's promise.
        unsafe { self.map(&mut state, handle, kind == WRITE_BACK, 0, placement) }
    }

    pub fn map_directly(&self, request: &mut Mmap) -> Result {
        const WRITE_COMBINED: u64 = 1;
        require(request.flags & !WRITE_COMBINED == 0 && request.offset.is_multiple_of(PAGE), EINVAL)?;
        let protection = libc::PROT_READ | libc::PROT_WRITE;
        let placement = Placement { address: std::ptr::null_mut(), length: request.size as _, protection, flags: 0 };
        // SAFETY: the placement replaces nothing.
        let address =
            unsafe { self.map(&mut self.state(), request.handle, request.flags == 0, request.offset, &placement) }?;
        request.address = address as u64;
        Ok(())
    }

    /// # Safety
    /// As [`Pages::map`].
    unsafe fn map(
        &self,
        state: &mut State,
        handle: u32,
        write_back: bool,
        offset: u64,
        placement: &Placement,
    ) -> Result<*mut c_void> {
        state.calls.mmap += 1;
        require(!self.config.strikes(FaultKind::MmapEnomem, state.calls.mmap), ENOMEM)?;
        let object = state.objects.get(handle)?;
        let size = object.pages.size();
        require(!object.pages.is_lent(), Errno(libc::ENXIO))?;
        require(offset <= size && placement.length as u64 <= size - offset, EINVAL)?;
        let coherent = !write_back || object.cached || self.config.part.facts().shares_cache;
        if !coherent && object.processor_cache.is_none() {
            object.processor_cache = Some(ProcessorCache { view: Pages::new(size)?, clean: Pages::new(size)? });
            object.flush_processor_cache();
        }
        let cache = object.processor_cache.as_ref().filter(|_| !coherent);
        // SAFETY: the caller's promise.
        Ok(unsafe { cache.map_or(&*object.pages, |cache| &cache.view).map(offset, placement) }?)
    }

    /// Waits for the requests that use the object now, or only for those that write it.
    pub fn settle<'a>(&self, mut state: Locked<'a>, handle: u32, all: bool, limit: Duration) -> Result<Locked<'a>> {
        let object = state.objects.get(handle)?;
        let fence = if all { object.users.clone() } else { object.writers.clone() };
        self.wait_until(state, limit, |state| state.queue.has_signalled(&fence))
    }

    pub fn wait_for_object(&self, wait: &mut Wait) -> Result {
        require(wait.flags == 0, EINVAL)?;
        let limit = u64::try_from(wait.nanoseconds).map_or(Duration::MAX, Duration::from_nanos);
        let start = Instant::now();
        let result = self.settle(self.state(), wait.handle, true, limit).map(drop);
        if wait.nanoseconds > 0 {
            wait.nanoseconds = limit.saturating_sub(start.elapsed()).as_nanos() as i64;
        }
        result
    }

    pub fn is_busy(&self, busy: &mut Handle) -> Result {
        let state = &mut *self.state();
        let object = state.objects.get(busy.handle)?;
        let [read, written] = [&object.users, &object.writers].map(|fence| !state.queue.has_signalled(fence));
        busy.value = u32::from(read) << 16 | u32::from(written);
        Ok(())
    }

    pub fn set_domain(&self, domain: &mut SetDomain) -> Result {
        require((domain.read | domain.write) & GPU_DOMAINS == 0, EINVAL)?;
        require(domain.write == 0 || domain.write == domain.read, EINVAL)?;
        let mut state = self.settle(self.state(), domain.handle, domain.write != 0, Duration::MAX)?;
        let object = state.objects.get(domain.handle)?;
        if domain.read & DOMAIN_CPU == 0 {
            object.hand_to_gpu();
        } else {
            object.flush_processor_cache();
            object.flush_due |= domain.write != 0;
        }
        Ok(())
    }

    pub fn set_caching(&self, caching: &mut Handle) -> Result {
        const CACHED: u32 = 1;
        const DISPLAY: u32 = 2;
        require(caching.value <= DISPLAY, EINVAL)?;
        let mut state = self.settle(self.state(), caching.handle, true, Duration::MAX)?;
        let object = state.objects.get(caching.handle)?;
        require(!object.pages.is_lent() || caching.value == CACHED, Errno(libc::ENXIO))?;
        object.cached = caching.value == CACHED;
        if object.cached {
            object.flush_processor_cache();
            // The write-back mappings that exist must become coherent, so the GPU moves to their pages.
            if let Some(cache) = object.processor_cache.take() {
                object.pages = Arc::new(cache.view);
                if object.offsets & !(1 << WRITE_BACK) != 0 {
                    return Err(self.not_modelled("SET_CACHING on an object that is mapped in two ways"));
                }
            }
        }
        Ok(())
    }

    pub fn get_caching(&self, caching: &mut Handle) -> Result {
        caching.value = self.state().objects.get(caching.handle)?.cached.into();
        Ok(())
    }

    /// Tiling matters only to mappings through the aperture, which the model keeps linear.
    pub fn set_tiling(&self, tiling: &mut Tiling) -> Result {
        require(tiling.mode <= 2, EINVAL)?;
        self.state().objects.get(tiling.handle)?.tiling = tiling.mode;
        tiling.rest[1] = 0;
        Ok(())
    }

    pub fn get_tiling(&self, tiling: &mut Tiling) -> Result {
        (tiling.mode, tiling.rest) = (self.state().objects.get(tiling.handle)?.tiling, [0; 2]);
        Ok(())
    }

    pub fn advise(&self, advice: &mut Madvise) -> Result {
        require(advice.advice <= 1, EINVAL)?;
        self.state().objects.get(advice.handle)?;
        advice.retained = 1;
        Ok(())
    }
}
