//! The arguments of the ioctls, and the way to the caller's memory.

use std::io;

use zerocopy::{FromBytes, Immutable, IntoBytes};

#[derive(Clone, Copy, PartialEq)]
pub struct Errno(pub i32);

pub type Result<T = ()> = std::result::Result<T, Errno>;

pub const EACCES: Errno = Errno(libc::EACCES);
pub const EFAULT: Errno = Errno(libc::EFAULT);
pub const EINVAL: Errno = Errno(libc::EINVAL);
pub const EIO: Errno = Errno(libc::EIO);
pub const ENODEV: Errno = Errno(libc::ENODEV);
pub const ENOENT: Errno = Errno(libc::ENOENT);
pub const ENOMEM: Errno = Errno(libc::ENOMEM);
pub const ENOSPC: Errno = Errno(libc::ENOSPC);
pub const EPERM: Errno = Errno(libc::EPERM);
pub const ETIME: Errno = Errno(libc::ETIME);

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        error.raw_os_error().map_or(EIO, Self)
    }
}

impl From<Errno> for io::Error {
    fn from(errno: Errno) -> Self {
        Self::from_raw_os_error(errno.0)
    }
}

pub fn require(condition: bool, errno: Errno) -> Result {
    if condition { Ok(()) } else { Err(errno) }
}

/// Leave to follow the pointers that came with one ioctl.
#[derive(Clone, Copy)]
pub struct Caller(());

impl Caller {
    /// # Safety
    /// Each pointer that the ioctl carries is null or suits its use.
    pub unsafe fn new() -> Self {
        Self(())
    }

    pub fn read_into(self, address: u64, bytes: &mut [u8]) -> Result {
        if !bytes.is_empty() {
            require(address != 0, EFAULT)?;
            // SAFETY: the promise made to `new`.
            unsafe { (address as *const u8).copy_to_nonoverlapping(bytes.as_mut_ptr(), bytes.len()) };
        }
        Ok(())
    }

    pub fn read<T: FromBytes + IntoBytes>(self, address: u64) -> Result<T> {
        let mut value = T::new_zeroed();
        self.read_into(address, value.as_mut_bytes())?;
        Ok(value)
    }

    pub fn read_array<T: FromBytes + IntoBytes>(self, address: u64, count: u64) -> Result<Vec<T>> {
        let mut values = Vec::new();
        values.try_reserve_exact(count as usize).map_err(|_| ENOMEM)?;
        values.resize_with(count as usize, T::new_zeroed);
        self.read_into(address, values.as_mut_bytes())?;
        Ok(values)
    }

    pub fn write<T: IntoBytes + Immutable + ?Sized>(self, address: u64, value: &T) -> Result {
        let bytes = value.as_bytes();
        if !bytes.is_empty() {
            require(address != 0, EFAULT)?;
            // SAFETY: the promise made to `new`.
            unsafe { (address as *mut u8).copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        }
        Ok(())
    }

    /// The address and name of each link in a chain of `i915_user_extension`.
    pub fn extensions(self, mut address: u64) -> Result<Vec<(u64, u32)>> {
        let mut links = Vec::new();
        while address != 0 {
            require(links.len() < 512, Errno(libc::E2BIG))?;
            let link: Extension = self.read(address)?;
            require(link.reserved == [0; 5], EINVAL)?;
            links.push((address, link.name));
            address = link.next;
        }
        Ok(links)
    }
}

macro_rules! layouts {
    ($($name:ident { $($field:ident: $type:ty),+ })+) => {$(
        #[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
        #[repr(C)]
        pub struct $name { $(pub $field: $type),+ }
    )+};
}

layouts! {
    Extension { next: u64, name: u32, reserved: [u32; 5] }
    Text { length: u64, address: u64 }
    Version { numbers: [i32; 4], name: Text, date: Text, description: Text }
    Pair { key: u64, value: u64 }
    Handle { handle: u32, value: u32 }
    GetParameter { parameter: i32, padding: u32, address: u64 }
    Query { count: u32, flags: u32, items: u64 }
    QueryItem { id: u64, length: i32, flags: u32, address: u64 }

    Create { size: u64, handle: u32, flags: u32 }
    CreateExtended { basic: Create, extensions: u64 }
    Placements { link: Extension, padding: u32, count: u32, regions: u64 }
    Userptr { address: u64, size: u64, flags: u32, handle: u32 }
    Mmap { handle: u32, padding: u32, offset: u64, size: u64, address: u64, flags: u64 }
    MmapOffset { handle: u32, padding: u32, offset: u64, kind: u64, extensions: u64 }
    SetDomain { handle: u32, read: u32, write: u32 }
    Tiling { handle: u32, mode: u32, rest: [u32; 2] }
    Madvise { handle: u32, advice: u32, retained: u32 }
    Wait { handle: u32, flags: u32, nanoseconds: i64 }

    ContextCreate { id: u32, flags: u32, extensions: u64 }
    ContextParameter { id: u32, size: u32, parameter: u64, value: u64 }
    Sseu { engine: [u16; 2], flags: u32, slices: u64, subslices: u64, units: [u16; 2], reserved: u32 }
    VmControl { extensions: u64, flags: u32, id: u32 }
    ResetStats { id: u32, flags: u32, resets: u32, active: u32, pending: u32, padding: u32 }

    Execbuffer {
        objects: u64, count: u32, batch_start: u32, batch_length: u32, drawing: [u32; 2], fence_count: u32,
        fences: u64, flags: u64, context: u64, fence_files: u64
    }
    ExecObject {
        handle: u32, relocation_count: u32, relocations: u64, alignment: u64, offset: u64, flags: u64,
        pad_to_size: u64, reserved: u64
    }
    Relocation { target: u32, delta: i32, offset: u64, presumed: u64, read_domains: u32, write_domain: u32 }
    TimelineFences { link: Extension, count: u64, fences: u64, points: u64 }

    SyncArray { handles: u64, count: u32, padding: u32 }
    SyncWait { handles: u64, deadline: i64, count: u32, flags: u32, first: u32, padding: u32 }
    TimelineArray { handles: u64, points: u64, count: u32, flags: u32 }
    TimelineWait { handles: u64, points: u64, deadline: i64, count: u32, flags: u32, first: u32, padding: u32 }
    SyncTransfer { source: u32, target: u32, source_point: u64, target_point: u64, flags: u32, padding: u32 }
}
