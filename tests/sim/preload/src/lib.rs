//! Stands between a program and libc, and shows it the files and devices of the machine that `scoria-sim` made.
//!
//! Virtual files are real files in another place, so only their paths change. A device is an empty file there; opening
//! it calls a model, which then gets that descriptor's `ioctl` and `mmap` calls. Whatever a model asks of libc goes
//! straight through. System calls made without libc are not seen.
//!
//! The variadic functions are declared with their optional argument, which x86-64 passes in the same register.

mod descriptors;
pub mod drivers;
mod exec;
mod i915;
mod interpose;
mod paths;
mod scif;
mod status;
mod tree;

/// Runs before the program can change its environment, start threads or register fork handlers.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        tree::Tree::get();
        descriptors::follow_forks();
    }
    at_load
};
