//! Which descriptors belong to a modelled device, and the calls that such descriptors take.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{c_int, c_ulong, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::drivers::{self, DeviceFile, MapRequest};
use crate::interpose::{inside, interpose, is_inside, with_errno};
use crate::tree::{Device, Inode, Tree};

#[derive(Clone)]
struct Entry {
    /// Shows when the number was closed behind our back and now names something else.
    inode: Inode,
    device: &'static Device,
    file: Arc<dyn DeviceFile>,
}

type Table = BTreeMap<c_int, Entry>;

static TABLE: Mutex<Table> = Mutex::new(BTreeMap::new());

/// The process that the table describes, or 0 until a device is opened. A `vfork` child shares the table's memory
/// but has descriptors of its own, so it must leave the table alone.
static OWNER: AtomicU32 = AtomicU32::new(0);

fn lock() -> MutexGuard<'static, Table> {
    TABLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Works on the table, unless the call cannot concern a modelled device.
fn with_table<T>(work: impl FnOnce(&mut Table) -> Option<T>) -> Option<T> {
    let owner = OWNER.load(Relaxed);
    (owner != 0 && !is_inside() && owner == std::process::id()).then(|| inside(|| work(&mut lock())))?
}

/// Keeps `fork` from copying the lock while another thread holds it. Call it at load: the first handlers to be
/// registered are the innermost, so the program's own may use descriptors.
pub fn follow_forks() {
    thread_local! {
        static HELD: RefCell<Option<MutexGuard<'static, Table>>> = const { RefCell::new(None) };
    }
    extern "C" fn before() {
        HELD.set(Some(lock()));
    }
    extern "C" fn after() {
        if OWNER.load(Relaxed) != 0 {
            OWNER.store(std::process::id(), Relaxed);
        }
        HELD.set(None);
    }
    // SAFETY: the handlers are plain functions in a library that is never unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(after), Some(after)) };
}

fn inode_of(descriptor: c_int) -> Option<Inode> {
    let mut status = MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the kernel fills the whole of `status` when it succeeds.
    let status = unsafe {
        (libc::syscall(libc::SYS_fstat, descriptor, status.as_mut_ptr()) == 0).then(|| status.assume_init())
    }?;
    Some(Inode { file_system: status.st_dev, number: status.st_ino })
}

fn entry(descriptor: c_int) -> Option<Entry> {
    with_table(|table| table.get(&descriptor).filter(|entry| Some(entry.inode) == inode_of(descriptor)).cloned())
}

pub fn device_opened_as(inode: Inode) -> Option<&'static Device> {
    with_table(|table| table.values().find(|entry| entry.inode == inode).map(|entry| entry.device))
}

/// Says what a descriptor now is. The model's file that it was before is dropped outside the lock.
fn assign(descriptor: c_int, entry: Option<Entry>) {
    let before = with_table(|table| match entry {
        Some(entry) => table.insert(descriptor, entry),
        None => table.remove(&descriptor),
    });
    inside(|| drop(before));
}

/// Passes on the result of `open`, unless it opened the file that stands for a device.
pub fn open_if_device(descriptor: c_int, flags: c_int) -> c_int {
    let tree = Tree::get().filter(|_| descriptor >= 0 && flags & libc::O_PATH == 0);
    let Some((tree, device)) = tree.and_then(|tree| Some((tree, tree.device(inode_of(descriptor)?)?))) else {
        return descriptor;
    };
    _ = OWNER.compare_exchange(0, std::process::id(), Relaxed, Relaxed);

    let opened = inside(|| {
        // SAFETY: the program has not seen this descriptor yet.
        unsafe { libc::close(descriptor) };
        let (descriptor, file) = drivers::open(&device.driver, &tree.root, flags)?;
        let descriptor = descriptor.into_raw_fd();
        let on_exec = if flags & libc::O_CLOEXEC == 0 { 0 } else { libc::FD_CLOEXEC };
        // SAFETY: takes no pointers.
        unsafe { libc::fcntl(descriptor, libc::F_SETFD, on_exec) };
        let inode = inode_of(descriptor).ok_or_else(io::Error::last_os_error)?;
        Ok((descriptor, Entry { inode, device, file }))
    });
    let opened = opened.map(|(descriptor, entry)| {
        assign(descriptor, Some(entry));
        descriptor
    });
    with_errno(opened, -1)
}

fn duplicated(old: c_int, new: c_int) -> c_int {
    if new >= 0 {
        assign(new, entry(old));
    }
    new
}

interpose!([next] close: (descriptor: c_int) -> c_int {
    assign(descriptor, None);
    next(descriptor)
});
interpose!([next] dup: (old: c_int) -> c_int {
    duplicated(old, next(old))
});
interpose!([next] dup2: (old: c_int, new: c_int) -> c_int {
    duplicated(old, next(old, new))
});
interpose!([next] dup3: (old: c_int, new: c_int, flags: c_int) -> c_int {
    duplicated(old, next(old, new, flags))
});
interpose!([next] fcntl, fcntl64: (descriptor: c_int, command: c_int, argument: usize) -> c_int {
    let result = next(descriptor, command, argument);
    if matches!(command, libc::F_DUPFD | libc::F_DUPFD_CLOEXEC) { duplicated(descriptor, result) } else { result }
});

interpose!([next] ioctl: (descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    // The kernel takes 32 bits of the request, and answers these before any driver.
    let number = c_ulong::from(request as u32);
    match entry(descriptor).filter(|_| !matches!(number, libc::FIOCLEX | libc::FIONCLEX | libc::FIONBIO)) {
        Some(entry) => {
            with_errno(inside(move || entry.file.ioctl(BorrowedFd::borrow_raw(descriptor), number, argument)), -1)
        }
        None => next(descriptor, request, argument),
    }
});

// Allocators call this before `dlsym` can run, so it asks the kernel itself.
interpose!([_next] mmap, mmap64:
    (address: *mut c_void, length: usize, protection: c_int, flags: c_int, descriptor: c_int, offset: i64)
    -> *mut c_void {
    match (flags & libc::MAP_ANONYMOUS == 0).then(|| entry(descriptor)).flatten() {
        Some(entry) => {
            let request = MapRequest { address, length, protection, flags, offset };
            with_errno(inside(move || entry.file.mmap(BorrowedFd::borrow_raw(descriptor), &request)), libc::MAP_FAILED)
        }
        None => {
            let [protection, flags, descriptor] = [protection, flags, descriptor].map(i64::from);
            libc::syscall(libc::SYS_mmap, address, length, protection, flags, descriptor, offset) as *mut c_void
        }
    }
});
