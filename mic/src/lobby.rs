//! Connections that have yet to prove the secret.
//!
//! Anyone can connect. So a stranger costs no process and keeps nobody waiting, and its place is taken back soon.

use heapless::Vec;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{self, Errno};
use scoria_core::platform::FOREVER;
use scoria_core::wire::Channel;
use scoria_core::wire::handshake::{Examination, Hello, Proof, Purpose, Secret};
use scoria_os_linux::base;
use scoria_os_linux::scif::Endpoint;

pub const CAPACITY: usize = 64;
/// For the whole handshake.
const PATIENCE_NANOSECONDS: u64 = 5_000_000_000;
/// The daemon's messages together fit the link's empty buffer, so no peer can make a send wait.
const SEND_NANOSECONDS: u64 = 1_000_000_000;

/// Sends a message of the handshake, and says whether that worked.
pub fn send(endpoint: &Endpoint, message: &[u8]) -> bool {
    Channel::send(endpoint, message, base::now() + SEND_NANOSECONDS).is_ok()
}

struct Stranger {
    endpoint: Endpoint,
    deadline: u64,
    /// Once it has said hello.
    examination: Option<Examination>,
    message: [u8; size_of::<Hello>()],
    received: usize,
}

enum Progress {
    Unfinished,
    Proved(Purpose),
}

impl Stranger {
    /// Takes what has arrived. `None` if the stranger is to be sent away.
    fn advance(&mut self, secret: &Secret, challenges: &mut u64) -> Option<Progress> {
        let expected = if self.examination.is_some() { size_of::<Proof>() } else { size_of::<Hello>() };
        let message = &mut self.message[..expected];
        self.received += self.endpoint.try_receive(&mut message[self.received..]).ok()?;
        if self.received < expected {
            return Some(Progress::Unfinished);
        }
        if let Some(examination) = &self.examination {
            return examination.judge(secret, message).map(Progress::Proved);
        }
        *challenges += 1;
        self.received = 0;
        let examination = Examination::begin(secret, message, secret.nonce([*challenges, base::now()]))?;
        send(&self.endpoint, self.examination.insert(examination).challenge()).then_some(Progress::Unfinished)
    }
}

pub struct Lobby {
    listener: Endpoint,
    secret: Secret,
    /// Oldest first.
    strangers: Vec<Stranger, CAPACITY>,
    challenges: u64,
}

impl Lobby {
    pub fn new(listener: Endpoint, secret: Secret) -> Self {
        Self { listener, secret, strangers: Vec::new(), challenges: 0 }
    }

    /// Waits for news until `deadline` at most, and gives a connection if one has now proved itself.
    pub fn admit(&mut self, deadline: u64) -> io::Result<Option<(Endpoint, Purpose)>> {
        let now = base::now();
        self.strangers.retain(|stranger| stranger.deadline > now);
        let deadline = self.strangers.first().map_or(deadline, |oldest| oldest.deadline.min(deadline));
        let mut events = self.poll((deadline != FOREVER).then(|| deadline.saturating_sub(now)))?;
        let at_listener = events.pop().unwrap_or(PollFlags::empty());
        if at_listener.intersects(PollFlags::ERR | PollFlags::HUP | PollFlags::NVAL) {
            return Err(Errno::NODEV);
        }
        for index in (0..events.len()).rev().filter(|&index| !events[index].is_empty()) {
            match self.strangers[index].advance(&self.secret, &mut self.challenges) {
                Some(Progress::Unfinished) => {}
                Some(Progress::Proved(purpose)) => return Ok(Some((self.strangers.remove(index).endpoint, purpose))),
                None => _ = self.strangers.remove(index),
            }
        }
        if !at_listener.is_empty() {
            self.accept();
        }
        Ok(None)
    }

    /// What has happened to each stranger, and last to the listener.
    fn poll(&self, nanoseconds: Option<u64>) -> io::Result<Vec<PollFlags, { CAPACITY + 1 }>> {
        let endpoints = self.strangers.iter().map(|stranger| &stranger.endpoint).chain([&self.listener]);
        let mut watched: Vec<_, { CAPACITY + 1 }> =
            endpoints.map(|endpoint| PollFd::new(endpoint, PollFlags::IN)).collect();
        io::retry_on_intr(|| poll(&mut watched, nanoseconds.map(base::timespec).as_ref()))?;
        Ok(watched.iter().map(PollFd::revents).collect())
    }

    fn accept(&mut self) {
        // The peer may have given up already.
        let Ok((endpoint, _)) = self.listener.accept(0) else { return };
        if self.strangers.is_full() {
            let is_silent = |stranger: &Stranger| stranger.examination.is_none();
            // A client says hello at once, so the older half's silence shows who is not one.
            self.strangers.remove(self.strangers[..CAPACITY / 2].iter().position(is_silent).unwrap_or(0));
        }
        let deadline = base::now() + PATIENCE_NANOSECONDS;
        _ = self.strangers.push(Stranger { endpoint, deadline, examination: None, message: [0; _], received: 0 });
    }
}
