//! The requests of `drm.h` and `i915_drm.h` that the driver makes.

#![expect(non_snake_case, reason = "the names are the kernel's")]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

/// The argument of an ioctl.
pub trait Request: Sized {
    const CODE: u32;

    /// Makes the request, through the C library, and again for as long as the kernel asks for that.
    ///
    /// # Safety
    /// Each address in the request must be valid for what the kernel does with it.
    unsafe fn send(mut self, file: &File) -> io::Result<Self> {
        // SAFETY: the code says how large the argument is, and the caller vouches for what it points to.
        while unsafe { libc::ioctl(file.as_raw_fd(), Self::CODE as _, &raw mut self) } != 0 {
            let error = io::Error::last_os_error();
            if !matches!(error.raw_os_error(), Some(libc::EINTR | libc::EAGAIN)) {
                return Err(error);
            }
        }
        Ok(self)
    }
}

/// A request that holds no address.
pub trait Plain: Request {
    fn ask(self, file: &File) -> io::Result<Self> {
        // SAFETY: there is no address.
        unsafe { self.send(file) }
    }
}

const WRITE: u32 = 1;
const READ_WRITE: u32 = 3;
const I915: u32 = 0x40;

const fn code<T>(direction: u32, number: u32) -> u32 {
    direction << 30 | (size_of::<T>() as u32) << 16 | (b'd' as u32) << 8 | number
}

/// Declares things under the kernel's names, and lists for the test what C must say of each.
macro_rules! uapi {
    (
        structures { $($name:ident = $c_name:ident { $($field:ident: $type:ty),* })* }
        requests { $($request:ident = $c_request:ident($direction:expr, $number:expr) $($plain:ident)?;)* }
        constants { $($constant:ident: $constant_type:ty = $value:expr;)* }
    ) => {
        $(
            #[derive(Clone, Copy, Default)]
            #[repr(C)]
            pub struct $name { $(pub $field: $type),* }
        )*
        $(
            impl Request for $request {
                const CODE: u32 = code::<Self>($direction, $number);
            }
            $(impl $plain for $request {})?
        )*
        $(pub const $constant: $constant_type = $value;)*

        /// Expressions in C, each with the value that is assumed here.
        #[cfg(test)]
        const ASSUMPTIONS: &[(&str, u64)] = &[
            $(
                (concat!("sizeof(struct ", stringify!($c_name), ")"), size_of::<$name>() as u64),
                $(
                    (
                        concat!("offsetof(struct ", stringify!($c_name), ", ", stringify!($field), ")"),
                        core::mem::offset_of!($name, $field) as u64,
                    ),
                    (
                        concat!("sizeof(((struct ", stringify!($c_name), " *)0)->", stringify!($field), ")"),
                        size_of::<$type>() as u64,
                    ),
                )*
            )*
            $((stringify!($c_request), $request::CODE as u64),)*
            $((stringify!($constant), $constant as u64),)*
        ];
    };
}

uapi! {
    structures {
        GetParameter = drm_i915_getparam { param: i32, value: u64 }
        CreateContext = drm_i915_gem_context_create_ext { ctx_id: u32, flags: u32, extensions: u64 }
        Extension = i915_user_extension { next_extension: u64, name: u32, flags: u32, rsvd: [u32; 4] }
        ContextSetting = drm_i915_gem_context_create_ext_setparam { base: Extension, param: SetContextParameter }
        SetContextParameter = drm_i915_gem_context_param { ctx_id: u32, size: u32, param: u64, value: u64 }
        GetContextParameter = drm_i915_gem_context_param { ctx_id: u32, size: u32, param: u64, value: u64 }
        DestroyContext = drm_i915_gem_context_destroy { ctx_id: u32, pad: u32 }
        GetResetStats = drm_i915_reset_stats {
            ctx_id: u32, flags: u32, reset_count: u32, batch_active: u32, batch_pending: u32, pad: u32
        }
        ReadRegister = drm_i915_reg_read { offset: u64, val: u64 }
        CreateObject = drm_i915_gem_create { size: u64, handle: u32, pad: u32 }
        WrapMemory = drm_i915_gem_userptr { user_ptr: u64, user_size: u64, flags: u32, handle: u32 }
        CloseObject = drm_gem_close { handle: u32, pad: u32 }
        SetCaching = drm_i915_gem_caching { handle: u32, caching: u32 }
        GetMapOffset = drm_i915_gem_mmap_offset { handle: u32, pad: u32, offset: u64, flags: u64, extensions: u64 }
        Relocation = drm_i915_gem_relocation_entry {
            target_handle: u32, delta: u32, offset: u64, presumed_offset: u64, read_domains: u32, write_domain: u32
        }
        ListedObject = drm_i915_gem_exec_object2 {
            handle: u32, relocation_count: u32, relocs_ptr: u64, alignment: u64, offset: u64, flags: u64,
            rsvd1: u64, rsvd2: u64
        }
        ListedFence = drm_i915_gem_exec_fence { handle: u32, flags: u32 }
        Execute = drm_i915_gem_execbuffer2 {
            buffers_ptr: u64, buffer_count: u32, batch_start_offset: u32, batch_len: u32, DR1: u32, DR4: u32,
            num_cliprects: u32, cliprects_ptr: u64, flags: u64, rsvd1: u64, rsvd2: u64
        }
        CreateFence = drm_syncobj_create { handle: u32, flags: u32 }
        WaitForFences = drm_syncobj_wait {
            handles: u64, timeout_nsec: i64, count_handles: u32, flags: u32, first_signaled: u32, pad: u32
        }
    }
    requests {
        GetParameter = DRM_IOCTL_I915_GETPARAM(READ_WRITE, I915 + 0x06);
        CreateContext = DRM_IOCTL_I915_GEM_CONTEXT_CREATE_EXT(READ_WRITE, I915 + 0x2d);
        SetContextParameter = DRM_IOCTL_I915_GEM_CONTEXT_SETPARAM(READ_WRITE, I915 + 0x35) Plain;
        GetContextParameter = DRM_IOCTL_I915_GEM_CONTEXT_GETPARAM(READ_WRITE, I915 + 0x34) Plain;
        DestroyContext = DRM_IOCTL_I915_GEM_CONTEXT_DESTROY(WRITE, I915 + 0x2e) Plain;
        GetResetStats = DRM_IOCTL_I915_GET_RESET_STATS(READ_WRITE, I915 + 0x32) Plain;
        ReadRegister = DRM_IOCTL_I915_REG_READ(READ_WRITE, I915 + 0x31) Plain;
        CreateObject = DRM_IOCTL_I915_GEM_CREATE(READ_WRITE, I915 + 0x1b) Plain;
        WrapMemory = DRM_IOCTL_I915_GEM_USERPTR(READ_WRITE, I915 + 0x33);
        CloseObject = DRM_IOCTL_GEM_CLOSE(WRITE, 0x09) Plain;
        SetCaching = DRM_IOCTL_I915_GEM_SET_CACHING(WRITE, I915 + 0x2f) Plain;
        GetMapOffset = DRM_IOCTL_I915_GEM_MMAP_OFFSET(READ_WRITE, I915 + 0x24) Plain;
        Execute = DRM_IOCTL_I915_GEM_EXECBUFFER2(WRITE, I915 + 0x29);
        CreateFence = DRM_IOCTL_SYNCOBJ_CREATE(READ_WRITE, 0xbf) Plain;
        WaitForFences = DRM_IOCTL_SYNCOBJ_WAIT(READ_WRITE, 0xc3);
    }
    constants {
        I915_PARAM_HAS_LLC: i32 = 17;
        I915_PARAM_SUBSLICE_TOTAL: i32 = 33;
        I915_PARAM_EU_TOTAL: i32 = 34;
        I915_PARAM_HAS_EXEC_SOFTPIN: i32 = 37;
        I915_PARAM_MMAP_GTT_VERSION: i32 = 40;
        I915_PARAM_SLICE_MASK: i32 = 46;
        I915_PARAM_CS_TIMESTAMP_FREQUENCY: i32 = 51;
        I915_CONTEXT_CREATE_FLAGS_USE_EXTENSIONS: u32 = 1;
        I915_CONTEXT_CREATE_EXT_SETPARAM: u32 = 0;
        I915_CONTEXT_PARAM_GTT_SIZE: u64 = 0x3;
        I915_CONTEXT_PARAM_RECOVERABLE: u64 = 0x8;
        I915_CONTEXT_PARAM_PERSISTENCE: u64 = 0xb;
        I915_REG_READ_8B_WA: u64 = 1;
        I915_USERPTR_PROBE: u32 = 2;
        I915_CACHING_CACHED: u32 = 1;
        I915_MMAP_OFFSET_WC: u64 = 1;
        I915_MMAP_OFFSET_WB: u64 = 2;
        I915_GEM_DOMAIN_RENDER: u32 = 2;
        EXEC_OBJECT_WRITE: u64 = 1 << 2;
        EXEC_OBJECT_SUPPORTS_48B_ADDRESS: u64 = 1 << 3;
        EXEC_OBJECT_PINNED: u64 = 1 << 4;
        I915_EXEC_RENDER: u64 = 1;
        I915_EXEC_NO_RELOC: u64 = 1 << 11;
        I915_EXEC_BATCH_FIRST: u64 = 1 << 18;
        I915_EXEC_FENCE_ARRAY: u64 = 1 << 19;
        I915_EXEC_FENCE_SIGNAL: u32 = 1 << 1;
    }
}

/// A pointer as a request holds it.
pub fn address_of<T>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    /// libdrm ships the kernel's headers unchanged.
    #[test]
    fn layouts_and_numbers_are_those_of_the_kernels_header() {
        let mut compiler =
            Command::new("cc").args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        let mut probe = compiler.stdin.take().unwrap();
        writeln!(probe, "#include <stddef.h>\n#include <libdrm/i915_drm.h>").unwrap();
        for (expression, value) in super::ASSUMPTIONS {
            writeln!(probe, "_Static_assert({expression} == {value}u, \"{expression} is not {value}\");").unwrap();
        }
        drop(probe);
        assert!(compiler.wait().unwrap().success());
    }
}
