//! How a function replaces libc's and still reaches it.

use std::cell::Cell;
use std::ffi::c_int;
use std::io;

thread_local! {
    static INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// Whether this call comes from a model, or from this library, and not from the program.
pub fn is_inside() -> bool {
    INSIDE.get()
}

/// Runs our own code, whose calls to libc are left alone.
pub fn inside<T>(work: impl FnOnce() -> T) -> T {
    let before = INSIDE.replace(true);
    let result = work();
    INSIDE.set(before);
    result
}

/// Reports a result as libc does.
pub fn with_errno<T>(result: io::Result<T>, failure: T) -> T {
    result.unwrap_or_else(|error| {
        // SAFETY: the location of this thread's errno is always valid.
        unsafe { *libc::__errno_location() = error.raw_os_error().unwrap_or(libc::EIO) as c_int };
        failure
    })
}

/// Defines exported functions with one body. There, the name in brackets is the function that each one hides.
///
/// The body is an unsafe context. Its soundness always rests on the same ground: the caller keeps the contract of the
/// libc function, and the body passes on those arguments or others that keep it too.
macro_rules! interpose {
    ([$next:ident] $($name:ident),+ : $parameters:tt -> $result:ty $body:block) => {
        $($crate::interpose::interpose!(@one [$next] $name $parameters -> $result $body);)+
    };
    (@one [$next:ident] $name:ident ($($parameter:ident: $type:ty),*) -> $result:ty $body:block) => {
        // Cancelling a thread unwinds through these.
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($parameter: $type),*) -> $result {
            use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
            type Hidden = unsafe extern "C-unwind" fn($($type),*) -> $result;
            static HIDDEN: AtomicPtr<libc::c_void> = AtomicPtr::new(std::ptr::null_mut());
            // SAFETY: libc's function of this name has this signature. For the body, see the macro.
            unsafe {
                let $next = |$($parameter: $type),*| {
                    if HIDDEN.load(Relaxed).is_null() {
                        let name = concat!(stringify!($name), "\0");
                        HIDDEN.store(libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()), Relaxed);
                    }
                    std::mem::transmute::<*mut libc::c_void, Hidden>(HIDDEN.load(Relaxed))($($parameter),*)
                };
                $body
            }
        }
    };
}
pub(crate) use interpose;
