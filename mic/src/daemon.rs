//! The daemon's life, from reading its secret to being stopped.

use core::convert::Infallible;
use core::fmt::Write;

use rustix::io::{self, Errno};
use rustix::process::{DumpableBehavior, Gid, Uid, geteuid, set_dumpable_behavior, setsid};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};
use rustix::{pipe, stdio};
use scoria_core::platform::FOREVER;
use scoria_core::wire::handshake::{PORT_REPORT, Purpose, Secret, Verdict};
use scoria_os_linux::scif::Endpoint;
use scoria_os_linux::{base, card};
use zerocopy::IntoBytes;

use crate::clients::{self, Clients, Side};
use crate::console::{self, ERRORS, INPUT, OUTPUT};
use crate::lobby::{self, Lobby};

/// The user and group that own nothing.
const NOBODY: u32 = 65534;
/// How long a process that has ended may go unreaped. Its memory is free already.
const REAP_NANOSECONDS: u64 = 1_000_000_000;

/// What could not be done, and the kernel's reason.
struct Failure(&'static str, Errno);

fn attempt<T>(what: &'static str, result: io::Result<T>) -> Result<T, Failure> {
    result.map_err(|error| Failure(what, error))
}

/// Reads the secret from standard input, starts the daemon and prints its port. Standard error becomes its log.
///
/// # Safety
/// The process must have one thread, and no C library.
pub unsafe fn main() -> ! {
    console::start_log();
    // SAFETY: the caller's promises are the same.
    let Err(Failure(what, error)) = unsafe { run() };
    log::error!("cannot {what} (error {})", error.raw_os_error());
    card::exit(1)
}

unsafe fn run() -> Result<Infallible, Failure> {
    let secret = attempt("read a secret of 64 hexadecimal digits from standard input", read_secret())?;
    attempt("give up root's privileges", drop_privileges())?;
    let (has_started, announce_start) = attempt("make a pipe", pipe::pipe())?;
    // SCIF stops listening when the process that opened an endpoint ends, so the daemon opens its own.
    // SAFETY: there is one thread.
    if attempt("fork", unsafe { card::fork() })?.is_some() {
        drop(announce_start);
        card::exit(u8::from(io::retry_on_intr(|| io::read(&has_started, &mut [0])) != Ok(1)));
    }
    attempt("start a session", setsid())?;
    let listener = attempt("open SCIF", Endpoint::open())?;
    let port = attempt("bind a SCIF port", listener.bind(0))?;
    attempt("listen on SCIF", listener.listen(lobby::CAPACITY as u16))?;
    attempt("report the port", writeln!({ OUTPUT }, "{PORT_REPORT}{port}").map_err(|_| Errno::IO))?;
    // ssh returns once nothing holds its streams.
    attempt("detach", stdio::dup2_stdin(ERRORS.0).and(stdio::dup2_stdout(ERRORS.0)))?;
    attempt("detach", io::write(&announce_start, &[1]))?;
    drop((has_started, announce_start));
    // SAFETY: there is still one thread.
    unsafe { serve(Lobby::new(listener, secret)) }
}

fn read_secret() -> io::Result<Secret> {
    str::from_utf8(INPUT.read_line(&mut [0; 128])?).ok().and_then(|text| text.parse().ok()).ok_or(Errno::INVAL)
}

fn drop_privileges() -> io::Result<()> {
    if geteuid().is_root() {
        let (user, group) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
        set_thread_groups(&[])?;
        set_thread_res_gid(group, group, group)?;
        set_thread_res_uid(user, user, user)?;
    }
    // Other daemons may run as the same user. This keeps them out of this one's memory, and its clients'.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)
}

/// # Safety
/// As for [`main`].
unsafe fn serve(mut lobby: Lobby) -> Result<Infallible, Failure> {
    let (threads, memory_bytes) = (card::processors::survey(0) as u32, base::memory_bytes());
    let mut clients = Clients::default();
    loop {
        let deadline = if clients.count() == 0 { FOREVER } else { base::now() + REAP_NANOSECONDS };
        let admitted = attempt("wait for clients", lobby.admit(deadline))?;
        clients.reap();
        let Some((endpoint, purpose)) = admitted else { continue };
        let verdict = Verdict { is_granted: 1, clients: clients.count() as u16, threads, memory_bytes };
        let answer = |verdict: Verdict| lobby::send(&endpoint, verdict.as_bytes());
        match purpose {
            Purpose::Status => _ = answer(verdict),
            Purpose::Stop => {
                drop(lobby);
                clients.end_all();
                answer(verdict);
                card::exit(0);
            }
            // SAFETY: only a client's process starts threads, and it never comes back here.
            Purpose::Session => match unsafe { clients.fork() } {
                Some(Side::Daemon) => {}
                Some(Side::Client { slot }) => {
                    drop(lobby);
                    clients::serve(&endpoint, slot, |is_ready| {
                        answer(Verdict { is_granted: is_ready.into(), ..verdict })
                    });
                }
                None => _ = answer(Verdict { is_granted: 0, ..verdict }),
            },
        }
    }
}
