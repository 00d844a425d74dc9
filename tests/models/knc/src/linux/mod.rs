//! User mode of the card's Linux 2.6.38.8. Guest threads are host threads, and a guest fork is a host fork.
//!
//! A call or a flag that this kernel lacks ends the process with a fault, rather than return an error that a
//! program might shrug off. So does one that only the model lacks. A signal can be ignored, but not handled.

mod calls;
mod files;
mod loader;
mod machine;
mod mappings;
mod task;
mod waits;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};
use std::{io, thread};

pub use machine::{Counters, DeviceFile, Errno, Launch, Machine, Readiness};

use crate::{AddressSpace, BadAddress, Processor};
use files::Files;
use task::{Credentials, Task};

/// Turns this process into the static k1om executable `elf`, as `execve` would: the process ends when and how the
/// guest does. Returns only to say why the kernel would not load it.
pub fn execute(elf: &[u8], launch: &Launch, machine: Arc<dyn Machine>) -> Result<Infallible, String> {
    let space = AddressSpace::new(Processor::KnightsCorner);
    let (registers, image) = loader::load(elf, launch, &space)?;
    // SAFETY: no handler is installed. Rust's start-up code has chosen to ignore this signal.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    let affinities = BTreeMap::from([(task::id(), (0..launch.cpus).collect())]);
    let state = State { files: Files::standard(), folder: launch.folder.clone(), affinities, children: Vec::new() };
    let process = Process { space, machine, image, root: launch.root.clone(), cpus: launch.cpus, state: state.into() };
    Task::new(Arc::new(process), registers, Credentials { uid: launch.uid, gid: launch.gid }).run();
    loop {
        // Other guest threads are running, and the last of them ends the process.
        thread::park();
    }
}

struct Process {
    space: Arc<AddressSpace>,
    machine: Arc<dyn Machine>,
    image: Range<u64>,
    root: PathBuf,
    cpus: usize,
    state: Mutex<State>,
}

/// Its lock also keeps changes to the mappings apart.
struct State {
    files: Files,
    folder: PathBuf,
    /// The CPUs of every live thread, by its id.
    affinities: BTreeMap<i32, Vec<usize>>,
    /// Not yet waited for.
    children: Vec<i32>,
}

impl Process {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }
}

/// Why a system call gives no result.
enum Refusal {
    Error(Errno),
    /// With the cause of the fault.
    Fatal(String),
    ThreadEnded,
}

type Answer<T = u64> = Result<T, Refusal>;

impl From<Errno> for Refusal {
    fn from(errno: Errno) -> Self {
        Self::Error(errno)
    }
}

impl From<BadAddress> for Refusal {
    fn from(error: BadAddress) -> Self {
        Self::Error(error.into())
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        Self::Error(error.into())
    }
}

fn error<T>(number: i32) -> Answer<T> {
    Err(Errno(number).into())
}

fn unknown<T>(what: &str, value: u64) -> Answer<T> {
    Err(Refusal::Fatal(format!("the model of Linux 2.6.38 has no {what} {value:#x}")))
}

fn only_flags(what: &str, flags: u64, known: i32) -> Answer<()> {
    match flags as u32 & !(known as u32) {
        0 => Ok(()),
        others => unknown(what, others.into()),
    }
}

/// Makes a call of the host's. The card numbers its calls alike.
///
/// # Safety
///
/// The call touches only memory that it may, and breaks nothing that the model relies on.
unsafe fn host(number: i64, arguments: &[u64]) -> Answer {
    let at = |index: usize| arguments.get(index).copied().unwrap_or(0);
    // SAFETY: the caller vouches for the call.
    match unsafe { libc::syscall(number, at(0), at(1), at(2), at(3), at(4), at(5)) } {
        -1 => Err(io::Error::last_os_error().into()),
        result => Ok(result as u64),
    }
}
