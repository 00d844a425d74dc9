//! Turns C arguments into Rust ones, and Rust results and panics into C results.

use core::any::Any;
use core::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ash::vk;

use crate::Result;

/// An entry point that unpacks its arguments for the function of the same name in `api`.
macro_rules! entry {
    ($name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)?; $first:expr $(, $argument:expr)*) => {
        unsafe extern "system" fn $name($($parameter: $type),*) $(-> $result)? {
            use $crate::boundary::{Unpack, guard};
            #[allow(unused_imports, reason = "which of them a call needs depends on its arguments")]
            use $crate::ownership::{HoldsHandles as _, HoldsNone as _};
            $(
                // SAFETY: valid usage.
                if unsafe { (&$argument).is_foreign_to($first) } {
                    $crate::ownership::report(stringify!($name));
                    return $crate::boundary::Failing::FAILED;
                }
            )*
            // SAFETY: valid usage.
            guard(|| unsafe { $crate::api::$name(Unpack::unpack($first) $(, Unpack::unpack($argument))*) })
        }
    };
}

/// Fills any structure whose members all stand in a core version's summary.
macro_rules! promoted_properties {
    ($($structure:ident { $($field:ident = $version:ident.$source:ident),* })*) => {
        /// # Safety
        /// `out` must be a structure of the type that it names.
        pub unsafe fn fill(out: *mut ash::vk::BaseOutStructure, from: &$crate::api::Summaries) {
            // SAFETY: as the caller promises.
            unsafe {
                ash::match_out_struct!(match out {
                    $(out @ ash::vk::$structure => { $(out.$field = from.$version.$source;)* })*
                })
            }
        }
    };
}

/// Where a call stores a result.
pub type Out<'a, T> = &'a mut MaybeUninit<T>;

pub trait Unpack<Raw> {
    /// # Safety
    /// Pointers and handles must be null or valid for the length of the call.
    unsafe fn unpack(raw: Raw) -> Self;
}

impl<T> Unpack<T> for T {
    unsafe fn unpack(raw: T) -> T {
        raw
    }
}

impl<T> Unpack<*const T> for Option<&T> {
    unsafe fn unpack(raw: *const T) -> Self {
        // SAFETY: as the caller promises.
        unsafe { raw.as_ref() }
    }
}

impl<T> Unpack<*const T> for &T {
    unsafe fn unpack(raw: *const T) -> Self {
        // SAFETY: as the caller promises.
        unsafe { raw.as_ref() }.expect("a required pointer is null")
    }
}

impl<T> Unpack<*mut T> for &mut T {
    unsafe fn unpack(raw: *mut T) -> Self {
        // SAFETY: as the caller promises.
        unsafe { raw.as_mut() }.expect("a required pointer is null")
    }
}

impl<T> Unpack<*mut T> for Out<'_, T> {
    unsafe fn unpack(raw: *mut T) -> Self {
        // SAFETY: as the caller promises.
        unsafe { Unpack::unpack(raw.cast::<MaybeUninit<T>>()) }
    }
}

impl<T, N: TryInto<usize>> Unpack<(*const T, N)> for &[T] {
    unsafe fn unpack((start, len): (*const T, N)) -> Self {
        // SAFETY: as the caller promises.
        unsafe { slice(start, len) }
    }
}

impl<T, N: TryInto<usize>> Unpack<(*mut T, N)> for &mut [MaybeUninit<T>] {
    unsafe fn unpack((start, len): (*mut T, N)) -> Self {
        // SAFETY: as the caller promises.
        unsafe { slice_mut(start, len) }
    }
}

/// # Safety
/// `start` must be null, which gives an empty slice, or point to `len` items.
pub unsafe fn slice<'a, T>(start: *const T, len: impl TryInto<usize>) -> &'a [T] {
    match len.try_into() {
        // SAFETY: as the caller promises.
        Ok(len @ 1..) if !start.is_null() => unsafe { core::slice::from_raw_parts(start, len) },
        _ => &[],
    }
}

/// # Safety
/// `start` must be null, which gives an empty slice, or point to room for `len` items.
pub unsafe fn slice_mut<'a, T>(start: *mut T, len: impl TryInto<usize>) -> &'a mut [MaybeUninit<T>] {
    match len.try_into() {
        // SAFETY: as the caller promises.
        Ok(len @ 1..) if !start.is_null() => unsafe { core::slice::from_raw_parts_mut(start.cast(), len) },
        _ => &mut [],
    }
}

/// The count and array of a call that lists things. With no array, it asks how many there are.
pub struct Listing<'a, T> {
    count: Out<'a, u32>,
    room: Option<&'a mut [MaybeUninit<T>]>,
}

impl<T> Unpack<(*mut T, *mut u32)> for Listing<'_, T> {
    unsafe fn unpack((items, count): (*mut T, *mut u32)) -> Self {
        // SAFETY: as the caller promises. Where there is an array, the count is its length.
        unsafe { Self { room: (!items.is_null()).then(|| slice_mut(items, *count)), count: Unpack::unpack(count) } }
    }
}

impl<T> Listing<'_, T> {
    pub fn fill(self, items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>) -> Result {
        self.fill_with(items, |out, item| _ = out.write(item))
    }

    /// For structures whose header the application has set.
    ///
    /// # Safety
    /// The array's items must be initialised.
    pub unsafe fn update<I>(
        self,
        items: impl IntoIterator<Item = I, IntoIter: ExactSizeIterator>,
        set: impl Fn(&mut T, I),
    ) -> Result {
        // SAFETY: as the caller promises.
        self.fill_with(items, |out, item| set(unsafe { out.assume_init_mut() }, item))
    }

    pub fn leave_empty(self) {
        self.count.write(0);
    }

    fn fill_with<I>(
        self,
        items: impl IntoIterator<Item = I, IntoIter: ExactSizeIterator>,
        set: impl Fn(Out<T>, I),
    ) -> Result {
        let items = items.into_iter();
        let all = items.len();
        let listed = self.room.map_or(all, |room| room.iter_mut().zip(items).map(|(out, item)| set(out, item)).count());
        self.count.write(listed as u32);
        if listed == all { Ok(()) } else { Err(vk::Result::INCOMPLETE) }
    }
}

/// The structures of a `pNext` chain.
///
/// # Safety
/// `first` must be null or start a chain that outlives the iterator.
pub unsafe fn chain<'a, T>(first: *const T) -> impl Iterator<Item = *mut vk::BaseOutStructure<'a>> {
    let present = |link: *mut vk::BaseOutStructure<'a>| (!link.is_null()).then_some(link);
    // SAFETY: as the caller promises.
    core::iter::successors(present(first.cast_mut().cast()), move |&link| present(unsafe { (*link).p_next }))
}

/// The chained structure of type `S`, or null.
///
/// # Safety
/// As for [`chain`].
pub unsafe fn chained<S: vk::TaggedStructure>(first: *const core::ffi::c_void) -> *mut S {
    // SAFETY: as the caller promises.
    unsafe { chain(first).find(|&link| (*link).s_type == S::STRUCTURE_TYPE) }
        .map_or(core::ptr::null_mut(), <*mut _>::cast)
}

/// What an entry point returns if its function panicked, or was not called.
pub trait Failing {
    const FAILED: Self;
}

impl Failing for vk::Result {
    const FAILED: Self = Self::ERROR_UNKNOWN;
}

/// What an entry point returns, given what its function did.
pub trait Pack<Returned>: Failing {
    fn pack(returned: Returned) -> Self;
}

impl Pack<Result> for vk::Result {
    fn pack(returned: Result) -> Self {
        returned.err().unwrap_or(Self::SUCCESS)
    }
}

macro_rules! pack_as_is {
    ($($type:ty = $failed:expr),*) => {$(
        impl Failing for $type {
            const FAILED: Self = $failed;
        }

        impl Pack<$type> for $type {
            fn pack(returned: Self) -> Self {
                returned
            }
        }
    )*};
}

pack_as_is!(() = (), u32 = 0, u64 = 0, vk::PFN_vkVoidFunction = None);

#[inline]
pub fn guard<Returned, Packed: Pack<Returned>>(call: impl FnOnce() -> Returned) -> Packed {
    catch_unwind(AssertUnwindSafe(call)).map_err(discard).map_or(Packed::FAILED, Packed::pack)
}

/// Out of line, or every entry point would save registers for it.
#[cold]
#[inline(never)]
fn discard(panic: Box<dyn Any + Send>) {
    drop(panic);
}

/// Logs why a call fails.
pub fn refuse<T>(code: vk::Result, cause: impl core::fmt::Display) -> Result<T> {
    log::error!("{cause}");
    Err(code)
}
