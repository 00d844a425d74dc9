//! A process for each client.

use rustix::io::retry_on_intr;
use rustix::process::{
    Pid, Signal, WaitOptions, getpid, getppid, kill_process, set_parent_process_death_signal, wait, waitpid,
};
use scoria_core::abi::Isa;
use scoria_core::engine::{CALLER_PLACE, Engine};
use scoria_core::{caps, wire};
use scoria_os_linux::card::{self, Card, processors};
use scoria_os_linux::scif::Endpoint;

/// Each can have a thread on every processor, and Linux has 32,768 ids for threads.
const MAX_CLIENTS: usize = 128;
/// Clients' first threads start this many cores apart, so that small work of several runs side by side.
const CORES_APART: usize = 7;

pub struct Clients([Option<Pid>; MAX_CLIENTS]);

/// Which process [`Clients::fork`] has returned in.
pub enum Side {
    Daemon,
    /// No other running client has the same `slot`.
    Client {
        slot: usize,
    },
}

impl Default for Clients {
    fn default() -> Self {
        Self([None; _])
    }
}

impl Clients {
    pub fn count(&self) -> usize {
        self.0.iter().flatten().count()
    }

    /// `None` if there is no room for another process.
    ///
    /// # Safety
    /// As for [`card::fork`].
    pub unsafe fn fork(&mut self) -> Option<Side> {
        let (daemon, slot) = (getpid(), self.0.iter().position(Option::is_none)?);
        // SAFETY: the caller's promises are the same.
        self.0[slot] = unsafe { card::fork() }.ok()?;
        if self.0[slot].is_some() {
            return Some(Side::Daemon);
        }
        // The daemon may have died before the signal was asked for.
        if set_parent_process_death_signal(Some(Signal::KILL)).is_err() || getppid() != Some(daemon) {
            card::exit(1);
        }
        Some(Side::Client { slot })
    }

    pub fn reap(&mut self) {
        while let Ok(Some((ended, status))) = wait(WaitOptions::NOHANG) {
            if let Some(signal) = status.terminating_signal() {
                log::error!("a client's process was ended by signal {signal}");
            }
            self.0.iter_mut().for_each(|slot| _ = slot.take_if(|client| *client == ended));
        }
    }

    pub fn end_all(self) {
        // An id cannot pass to another process before it is waited for.
        self.0.iter().flatten().for_each(|&client| _ = kill_process(client, Signal::KILL));
        self.0.iter().flatten().for_each(|&client| _ = retry_on_intr(|| waitpid(Some(client), WaitOptions::empty())));
    }
}

/// The life of a client's process. `answer` tells the client whether it is served, and says whether that arrived.
pub fn serve(endpoint: &Endpoint, slot: usize, answer: impl FnOnce(bool) -> bool) -> ! {
    let threads = processors::survey(slot * CORES_APART);
    processors::pin(CALLER_PLACE);
    // SAFETY: the engine stays here until the process ends, and the card runs IMCI.
    let engine = unsafe { Engine::<Card>::new(&caps::PHI, Isa::Imci, threads) };
    if let (true, Ok(engine)) = (answer(engine.is_ok()), &engine) {
        // SAFETY: the engine is new, the client has proved the secret, and this process exists to run its code.
        unsafe { wire::serve(engine, endpoint) };
    }
    card::exit(0)
}
