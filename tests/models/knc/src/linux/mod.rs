//! User mode of the card's Linux 2.6.38.8. Guest threads are host threads, and a guest fork is a host fork.

mod machine;

use std::convert::Infallible;
use std::sync::Arc;

pub use machine::{Counters, DeviceFile, Errno, Launch, Machine, Readiness};

/// Turns this process into the static k1om executable `elf`, as `execve` would: the process ends when and how the
/// guest does. Returns only to say why the kernel would not load it.
pub fn execute(_elf: &[u8], _launch: &Launch, _machine: Arc<dyn Machine>) -> Result<Infallible, String> {
    Err("the model has no loader".into())
}
