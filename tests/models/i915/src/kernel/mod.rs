//! The i915 driver of Linux 6.1, as an unprivileged program sees it through one open file.

mod address_space;
mod context;
mod execbuffer;
mod handles;
mod information;
mod object;
mod scheduler;
mod sync;
mod uapi;

use std::ffi::{c_int, c_ulong, c_void};
use std::io;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use fastrand::Rng;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use self::address_space::SharedSpace;
use self::context::Context;
use self::handles::Handles;
use self::object::Object;
use self::scheduler::Queue;
use self::sync::SyncObject;
use self::uapi::{Caller, EACCES, EINVAL, ETIME, Errno, Result, require};
use crate::{Config, Record};

/// The arguments of `mmap` that say where and how.
pub struct Placement {
    pub address: *mut c_void,
    pub length: usize,
    pub protection: c_int,
    pub flags: c_int,
}

/// One opening of the device. Dropping it abandons all its work.
pub struct File {
    device: Arc<Device>,
    process: u32,
}

struct Device {
    config: Config,
    record: Record,
    state: Mutex<State>,
    /// A request has ended, or a sync object has a new fence.
    progress: Condvar,
    /// The GPU's thread has something to look at.
    doorbell: Condvar,
    closed: AtomicBool,
}

#[derive(Default)]
struct State {
    objects: Handles<Object>,
    default_context: Context,
    contexts: Handles<Context>,
    spaces: Handles<SharedSpace>,
    sync_objects: Handles<SyncObject>,
    queue: Queue,
    gpu_thread: Option<JoinHandle<()>>,
    random: Rng,
    calls: Calls,
}

/// How often the calls that faults can strike have been made.
#[derive(Default)]
struct Calls {
    create: u64,
    mmap: u64,
    execbuffer: u64,
}

type Locked<'a> = MutexGuard<'a, State>;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl File {
    pub fn open(record: Record) -> io::Result<Self> {
        let config = record.config()?;
        let state = Mutex::new(State { random: Rng::with_seed(config.seed), ..State::default() });
        let (progress, doorbell, closed) = Default::default();
        let device = Arc::new(Device { config, record, state, progress, doorbell, closed });
        Ok(Self { device, process: std::process::id() })
    }

    /// # Safety
    /// `argument`, and each pointer in it, is null or suits the request.
    pub unsafe fn ioctl(&self, request: c_ulong, argument: *mut c_void) -> io::Result<()> {
        // SAFETY: the caller's promise.
        let caller = unsafe { Caller::new() };
        Ok(self.device.dispatch(Call { caller, request, address: argument as u64 })?)
    }

    /// # Safety
    /// With `MAP_FIXED`, this replaces whatever the program has at that address.
    pub unsafe fn mmap(&self, offset: u64, placement: &Placement) -> io::Result<*mut c_void> {
        // SAFETY: the caller's promise.
        Ok(unsafe { self.device.map_at_offset(offset, placement) }?)
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // A forked child has no GPU thread, and perhaps a lock that will never be released.
        if self.process != std::process::id() {
            return std::mem::forget(self.device.clone());
        }
        self.device.closed.store(true, Relaxed);
        let thread = self.device.state().gpu_thread.take();
        self.device.doorbell.notify_all();
        _ = thread.map(JoinHandle::join);
    }
}

struct Call {
    caller: Caller,
    request: c_ulong,
    address: u64,
}

impl Call {
    /// As DRM does, this copies as many bytes in and out as the request says, and takes the rest as zero.
    fn serve<T: FromBytes + IntoBytes + Immutable>(&self, handler: impl FnOnce(&mut T) -> Result) -> Result {
        let size = size_of::<T>().min(self.request as usize >> 16 & 0x3fff);
        let [inward, outward] = [30, 31].map(|bit| if self.request >> bit & 1 == 1 { size } else { 0 });
        let mut argument = T::new_zeroed();
        self.caller.read_into(self.address, &mut argument.as_mut_bytes()[..inward])?;
        let result = handler(&mut argument);
        self.caller.write(self.address, &argument.as_bytes()[..outward])?;
        result
    }
}

impl Device {
    fn state(&self) -> Locked<'_> {
        lock(&self.state)
    }

    fn dispatch(self: &Arc<Self>, call: Call) -> Result {
        const I915: u8 = 0x40;
        require((call.request >> 8) as u8 == b'd', Errno(libc::ENOTTY))?;
        if self.config.interrupt {
            match self.state().random.u8(..6) {
                0 => return Err(Errno(libc::EINTR)),
                1 => return Err(Errno(libc::EAGAIN)),
                _ => {}
            }
        }
        let caller = call.caller;
        match call.request as u8 {
            0x00 => call.serve(|it| self.version(caller, it)),
            0x09 => call.serve(|it| self.close_object(it)),
            0x0c => call.serve(information::capability),
            // Authentication and mode setting.
            0x02 | 0x11 | 0x1e | 0x1f | 0xa0..=0xbe | 0xc6..=0xc9 => Err(EACCES),
            0xbf => call.serve(|it| self.create_sync_object(it)),
            0xc0 => call.serve(|it| self.destroy_sync_object(it)),
            0xc3 => call.serve(|it| self.wait_binary(caller, it)),
            0xc4 => call.serve(|it| self.set_binary(caller, it, false)),
            0xc5 => call.serve(|it| self.set_binary(caller, it, true)),
            0xca => call.serve(|it| self.wait_timelines(caller, it)),
            0xcb => call.serve(|it| self.query_timelines(caller, it)),
            0xcc => call.serve(|it| self.transfer_fence(it)),
            0xcd => call.serve(|it| self.signal_timelines(caller, it)),
            number @ I915..0xa0 => {
                require(self.config.driver == "i915", EINVAL)?;
                self.dispatch_i915(number - I915, &call)
            }
            number => Err(self.not_modelled(&format!("DRM ioctl {number:#x}"))),
        }
    }

    fn dispatch_i915(self: &Arc<Self>, number: u8, call: &Call) -> Result {
        let caller = call.caller;
        match number {
            0x06 => call.serve(|it| self.parameter(caller, it)),
            0x17 => call.serve(|it| self.is_busy(it)),
            0x1b => call.serve(|it| self.create_object(it)),
            0x1e => call.serve(|it| self.map_directly(it)),
            0x1f => call.serve(|it| self.set_domain(it)),
            0x21 => call.serve(|it| self.set_tiling(it)),
            0x22 => call.serve(|it| self.get_tiling(it)),
            0x23 => call.serve(information::aperture),
            0x24 => call.serve(|it| self.mapping_offset(it)),
            0x26 => call.serve(|it| self.advise(it)),
            0x29 => call.serve(|it| self.execbuffer(caller, it)),
            0x2c => call.serve(|it| self.wait_for_object(it)),
            0x2d => call.serve(|it| self.create_context(caller, it)),
            0x2e => call.serve(|it| self.destroy_context(it)),
            0x2f => call.serve(|it| self.set_caching(it)),
            0x30 => call.serve(|it| self.get_caching(it)),
            0x31 => call.serve(|it| self.read_register(it)),
            0x32 => call.serve(|it| self.reset_statistics(it)),
            0x33 => call.serve(|it| self.wrap_memory(it)),
            0x34 => call.serve(|it| self.get_context_parameter(caller, it)),
            0x35 => call.serve(|it| self.set_context_parameter(caller, it)),
            0x39 => call.serve(|it| self.query(caller, it)),
            0x3a => call.serve(|it| self.create_space(it)),
            0x3b => call.serve(|it| self.destroy_space(it)),
            0x3c => call.serve(|it| self.create_placed_object(caller, it)),
            // Later kernels' numbers, which programs try.
            0x3d.. => Err(EINVAL),
            _ => Err(self.not_modelled(&format!("i915 ioctl {number:#x}"))),
        }
    }

    fn not_modelled(&self, what: &str) -> Errno {
        self.record.fail(format!("not modelled: {what}"));
        EINVAL
    }

    /// Sleeps until `done`, or fails with `ETIME`.
    fn wait_until<'a>(
        &self,
        state: Locked<'a>,
        limit: Duration,
        mut done: impl FnMut(&mut State) -> bool,
    ) -> Result<Locked<'a>> {
        let waited = self.progress.wait_timeout_while(state, limit, |state| !done(state));
        let (state, outcome) = waited.unwrap_or_else(PoisonError::into_inner);
        if outcome.timed_out() { Err(ETIME) } else { Ok(state) }
    }
}
