//! A process on a card: the emulated processor and kernel, joined to the link.

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::ops::{Deref, Range};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, panic, process};

use anyhow::{Context, Result, anyhow};
use memmap2::MmapRaw;
use scoria_model_knc::linux::{self, Counters, DeviceFile, Errno, Launch, Readiness};
use scoria_model_knc::{Access, AddressSpace, Fault};
use scoria_model_scif::{Endpoint, Link, Note, UserMemory};

use super::files::Facts;
use super::own_root;

const OWNER: u32 = 1000;

#[repr(C)]
pub struct Tally {
    pub executed: Counters,
    /// How often the emulator itself has crashed, which to the host would look like any other loss of a process.
    pub crashes: AtomicU32,
}

/// The tally of every process on every card.
pub struct SharedTally(MmapRaw);

impl SharedTally {
    pub fn open(machine_folder: &Path) -> Result<Self> {
        let path = machine_folder.join("tally");
        let file = File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        file.set_len(size_of::<Tally>() as u64)?;
        Ok(Self(MmapRaw::map_raw(&file)?))
    }
}

impl Deref for SharedTally {
    type Target = Tally;

    fn deref(&self) -> &Tally {
        // SAFETY: the mapping is aligned and large enough, and holds only atomics, for which any bits are valid.
        unsafe { &*self.0.as_ptr().cast() }
    }
}

static TALLY: OnceLock<SharedTally> = OnceLock::new();

/// A guest's own fault restores the default action before it raises its signal, and so is not counted.
fn count_crashes() {
    extern "C" fn crashed(signal: i32) {
        TALLY.get().inspect(|tally| _ = tally.crashes.fetch_add(1, Relaxed));
        // SAFETY: both may be called in a handler.
        unsafe {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
        // SAFETY: the handler takes no lock and allocates nothing.
        unsafe { libc::signal(signal, crashed as extern "C" fn(i32) as libc::sighandler_t) };
    }
}

/// The arguments are the executable's path, and then the program's own.
pub fn run(arguments: impl Iterator<Item = OsString>) -> Result<u8> {
    let link = Link::of_this_machine()?;
    panic::set_hook(Box::new(move |panic| {
        _ = link.note(Note::Fault(format!("the emulator {panic}")));
        process::abort();
    }));
    let Err(error) = execute(link, arguments);
    _ = link.note(Note::Fault(format!("{error:#}")));
    Err(error)
}

fn execute(link: Link, mut arguments: impl Iterator<Item = OsString>) -> Result<Infallible> {
    let root = own_root()?;
    let facts = Facts::read(&root)?;
    let path = arguments.next().context("no executable")?;
    let user = if env::var_os("USER").is_some_and(|user| user == "root") { 0 } else { OWNER };
    let (boot, lifeline) = link.attach(facts.card, None, user)?;

    let is_for_guest = |(name, _): &(OsString, OsString)| name != "LD_PRELOAD" && name != "SCORIA_SIM_ROOT";
    let launch = Launch {
        arguments: arguments.collect(),
        environment: env::vars_os()
            .filter(is_for_guest)
            .map(|pair| <[_; 2]>::from(pair).join(OsStr::new("=")))
            .collect(),
        folder: Path::new("/").join(env::current_dir()?.strip_prefix(&root).unwrap_or(Path::new(""))),
        cpus: facts.cpus,
        uid: user,
        gid: user,
        root: root.clone(),
    };
    let tally = SharedTally::open(root.parent().context("a card has a machine")?)?;
    let counters = &TALLY.get_or_init(|| tally).executed;
    count_crashes();
    let card = Card { link, facts, boot, user: user.into(), lifeline: lifeline.into(), counters };
    linux::execute(&fs::read(&path)?, &launch, Arc::new(card))
        .map_err(|reason| anyhow!("cannot load {}: {reason}", path.display()))
}

struct Card {
    link: Link,
    facts: Facts,
    boot: u64,
    user: AtomicU32,
    lifeline: Mutex<OwnedFd>,
    counters: &'static Counters,
}

impl linux::Machine for Card {
    fn counters(&self) -> &Counters {
        self.counters
    }

    fn memory_bytes(&self) -> u64 {
        self.facts.memory_bytes.saturating_sub(self.link.occupied(self.facts.card).unwrap_or(0))
    }

    fn open_device(&self, path: &Path, flags: i32) -> Option<Result<Arc<dyn DeviceFile>, Errno>> {
        (path == Path::new(self.link.flavour.device_path())).then(|| {
            let (descriptor, endpoint) = Endpoint::open(self.link, self.facts.card + 1, flags).map_err(errno)?;
            Ok(Arc::new(Scif { endpoint, descriptor }) as _)
        })
    }

    fn fork(&self, fork: &mut dyn FnMut() -> i32) -> i32 {
        let mut lifeline = self.lifeline.lock().expect("a panic ends the process");
        let child = fork();
        if child == 0 {
            match self.link.attach(self.facts.card, Some(self.boot), self.user.load(Relaxed)) {
                Ok((_, own)) => *lifeline = own,
                // The card was lost during the fork.
                Err(_) => process::exit(1),
            }
        }
        child
    }

    fn pinned(&self, thread: i32, cpus: &[usize]) {
        _ = self.link.note(Note::Pinned { thread, cpus: cpus.into() });
    }

    fn credentials(&self, user: u32, _group: u32) {
        self.user.store(user, Relaxed);
        _ = self.link.note(Note::User(user));
    }

    fn faulted(&self, fault: &Fault) {
        _ = self.link.note(Note::Fault(fault.to_string()));
    }
}

fn errno(error: scoria_model_scif::Errno) -> Errno {
    Errno(error.raw_os_error())
}

struct Guest<'a>(&'a AddressSpace);

// SAFETY: a guest's address is this process's, and no Rust value lives in a guest's memory.
unsafe impl UserMemory for Guest<'_> {
    fn allows(&self, range: Range<u64>, write: bool) -> bool {
        self.0.allows(range, if write { Access::WRITE } else { Access::READ })
    }
}

struct Scif {
    endpoint: Endpoint,
    descriptor: OwnedFd,
}

impl DeviceFile for Scif {
    fn ioctl(&self, memory: &Arc<AddressSpace>, request: u32, argument: u64) -> Result<u64, Errno> {
        let result = self.endpoint.ioctl(self.descriptor.as_fd(), &Guest(memory), request, argument);
        result.map(|value| value as u64).map_err(errno)
    }

    fn mmap(&self, pages: Range<u64>, protection: i32, offset: u64) -> Result<(), Errno> {
        // SAFETY: the emulator has reserved these pages for this mapping.
        unsafe { self.endpoint.map(self.descriptor.as_fd(), pages, protection, offset) }.map_err(errno)
    }

    fn poll(&self, events: i16) -> Readiness {
        let descriptor = self.descriptor.as_raw_fd();
        let mut file = libc::pollfd { fd: descriptor, events, revents: 0 };
        // SAFETY: the list has the one entry that the count says.
        match unsafe { libc::poll(&raw mut file, 1, 0) } {
            1 => Readiness::Ready(file.revents),
            _ => Readiness::Wait { descriptor, events },
        }
    }
}
