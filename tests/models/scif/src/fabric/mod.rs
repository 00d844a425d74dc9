//! The thread that does the work of every node's kernel. It sleeps unless a request comes or something falls due.

mod cards;
mod connections;
mod dma;
mod messages;
mod readiness;
mod windows;

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd};
use std::thread::JoinHandle;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{self, RecvFlags};
use serde::Serialize;

use self::cards::Cards;
use self::connections::Endpoint;
use self::dma::Dma;
use self::windows::Memory;
use crate::protocol::{self, Call, EndpointId, Envelope, MESSAGE_BYTES, Request};
use crate::{Config, Counters, Errno, HOST, Link, Report, Result};

/// Dropping it ends every process on the cards.
pub struct Fabric {
    link: Link,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Fabric {
    pub fn start(config: Config) -> std::io::Result<Self> {
        let link = Link::new(config.flavour);
        let (socket, address) = link.socket()?;
        net::bind(&socket, &address)?;
        let cards = Cards::new(&config)?;
        let serve = move || {
            let (endpoints, memory, dma, counters) = Default::default();
            let random = fastrand::Rng::with_seed(config.seed);
            Kernel { random, cards, endpoints, last_id: 0, memory, dma, counters }.serve(&socket, link.key)
        };
        Ok(Self { link, thread: Some(std::thread::Builder::new().name("fabric".into()).spawn(serve)?) })
    }

    pub fn link(&self) -> Link {
        self.link
    }

    /// Gives the cards' clients a moment to end by themselves, kills what is left, and reports.
    pub fn stop(&mut self) -> Result<Report> {
        let report = self.link.ask(Request::Stop);
        self.thread.take().ok_or(Errno::NODEV)?.join().map_err(|_| Errno::IO)??;
        report
    }
}

impl Drop for Fabric {
    fn drop(&mut self) {
        _ = self.stop();
    }
}

struct Kernel {
    random: fastrand::Rng,
    cards: Cards,
    endpoints: BTreeMap<EndpointId, Endpoint>,
    last_id: EndpointId,
    memory: Memory,
    dma: Dma,
    counters: Counters,
}

/// A request that has no answer yet. It is tried again after each event.
struct Pending {
    answers: OwnedFd,
    caller: Caller,
    request: Request,
}

struct Caller {
    process: i32,
    thread: i32,
    files: Vec<OwnedFd>,
    /// Whether an earlier try began the work, so that only waiting is left.
    begun: bool,
}

enum Answer {
    Wait,
    Ready(Vec<u8>, Vec<OwnedFd>),
}

impl Answer {
    fn of(value: impl Serialize) -> Self {
        Self::with_files(value, Vec::new())
    }

    fn with_files(value: impl Serialize, files: Vec<OwnedFd>) -> Self {
        Self::Ready(protocol::encode(&Ok::<_, i32>(value)), files)
    }
}

#[derive(Clone, Copy)]
enum Event {
    Closed(EndpointId),
    Died(i32),
    Copied(u64),
    Interrupted(usize),
    Requested,
}

impl Kernel {
    fn serve(mut self, socket: &OwnedFd, key: u64) -> Result<()> {
        let mut pending: Vec<Pending> = Vec::new();
        loop {
            for event in self.wait(socket, &pending)? {
                match event {
                    Event::Closed(id) => self.close(id),
                    Event::Died(process) => self.cards.died(process),
                    Event::Copied(sequence) => self.dma.copied(sequence),
                    Event::Interrupted(index) => self.interrupt(pending.remove(index)),
                    Event::Requested => pending.extend(accept(socket, key)),
                }
            }
            loop {
                self.run_clocks();
                let before = pending.len();
                // A request that must wait may still have freed an earlier one, as a connection frees an accept.
                let any_new = pending.iter().any(|request| !request.caller.begun);
                let mut stopped = false;
                pending.retain_mut(|request| {
                    let result = self.attempt(request);
                    let waits = matches!(result, Ok(Answer::Wait));
                    stopped |= !waits && matches!(request.request, Request::Stop);
                    reply(request, result);
                    waits
                });
                if stopped {
                    return Ok(());
                } else if pending.is_empty() || (pending.len() == before && !any_new) {
                    break;
                }
            }
        }
    }

    fn wait(&self, socket: &OwnedFd, pending: &[Pending]) -> Result<Vec<Event>> {
        // Hang-ups come first, so that a request never overtakes a `close` that was made before it. Interruptions go
        // from last to first, so that each index is still right when its turn comes.
        let hang_up = PollFlags::empty();
        let handles = self.endpoints.iter().filter_map(|(&id, endpoint)| Some((id, endpoint.handle.as_ref()?)));
        let waiting = pending.iter().enumerate().rev();
        let (events, mut files): (Vec<_>, Vec<_>) = (handles
            .map(|(id, end)| (Event::Closed(id), end.as_fd(), hang_up)))
        .chain(self.cards.lifelines().map(|(process, pipe)| (Event::Died(process), pipe, hang_up)))
        .chain(self.dma.turns().map(|(sequence, turn)| (Event::Copied(sequence), turn, hang_up)))
        .chain(waiting.map(|(index, call)| (Event::Interrupted(index), call.answers.as_fd(), PollFlags::IN)))
        .chain([(Event::Requested, socket.as_fd(), PollFlags::IN)])
        .map(|(event, file, flags)| (event, PollFd::from_borrowed_fd(file, flags)))
        .unzip();
        let due = [self.dma.next_due(), self.cards.next_due(), self.next_connect_timeout()].into_iter().flatten().min();
        let timeout = due.and_then(|due| Timespec::try_from(due.saturating_duration_since(Instant::now())).ok());
        match poll(&mut files, timeout.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => return Err(error),
        }
        Ok(events
            .into_iter()
            .zip(files)
            .filter(|(_, file)| !file.revents().is_empty())
            .map(|(event, _)| event)
            .collect())
    }

    fn run_clocks(&mut self) {
        let now = Instant::now();
        self.dma.run(now);
        self.time_out_connects(now);
        for (card, action) in self.cards.due(now) {
            self.act(card, action);
        }
    }

    /// A signal reached the caller, or it died.
    fn interrupt(&mut self, mut pending: Pending) {
        let mut result = self.attempt(&mut pending);
        if matches!(result, Ok(Answer::Wait)) {
            if let Request::Endpoint(id, Call::Connect(_)) = pending.request {
                self.abandon_connect(id);
            }
            result = Err(Errno::INTR);
        }
        reply(&mut pending, result);
    }

    fn attempt(&mut self, Pending { caller, request, .. }: &mut Pending) -> Result<Answer> {
        let answer = match *request {
            Request::Open { node } => self.open(node),
            Request::Endpoint(id, ref call) => {
                let answer = self.call(id, call, caller);
                self.show(id, caller.files.first().map(AsFd::as_fd));
                answer
            }
            Request::Settle(id) => Ok(if self.is_connecting(id) { Answer::Wait } else { Answer::of(()) }),
            Request::Reopen { inode } => Ok(Answer::with_files((), vec![self.memory.reopen(inode)?])),
            Request::Nodes => Ok(Answer::of([HOST].into_iter().chain(self.cards.online()).collect::<Vec<_>>())),
            Request::Attach { card, boot, user } => self.cards.attach(caller.process, card, boot, user),
            Request::Note(ref note) => {
                self.cards.note(caller.process, note);
                Ok(Answer::of(()))
            }
            Request::Occupied { card } => Ok(Answer::of(self.cards.get(card)?.occupied)),
            Request::Act { card, action } => {
                if !caller.begun {
                    self.cards.get(card)?;
                    self.act(card, action);
                }
                Ok(if self.cards.any_dying() { Answer::Wait } else { Answer::of(()) })
            }
            Request::Report => Ok(Answer::of(self.report())),
            Request::Stop => Ok(if self.cards.wind_down() { Answer::of(self.report()) } else { Answer::Wait }),
        };
        caller.begun = true;
        answer
    }

    fn call(&mut self, id: EndpointId, call: &Call, caller: &mut Caller) -> Result<Answer> {
        match *call {
            Call::Bind { port } => self.bind(id, port, caller).map(Answer::of),
            Call::Listen { backlog } => self.listen(id, backlog, caller).map(Answer::of),
            Call::Connect(address) => self.connect(id, address, caller),
            Call::Accept { blocks } => self.accept(id, blocks),
            Call::Adopt { cookie } => self.adopt(id, cookie).map(Answer::of),
            Call::Send { ref bytes, blocks } => self.send(id, bytes, blocks, caller),
            Call::Receive { length, blocks } => self.receive(id, length, blocks, caller),
            Call::Register(window, ref extents) => self.register(id, window, extents, caller).map(Answer::of),
            Call::Unregister { offset, length } => self.unregister(id, offset, length).map(Answer::of),
            Call::Map { offset, length, protection } => self.map(id, offset, length, protection, caller),
            Call::Transfer { transfer, outward } => self.transfer(id, transfer, outward).map(Answer::of),
            Call::VirtualTransfer { transfer, outward } => self.virtual_transfer(id, transfer, outward, caller),
            Call::FenceMark { flags } => self.fence_mark(id, flags).map(Answer::of),
            Call::FenceWait { mark } => self.fence_wait(id, mark, caller),
            Call::FenceSignal(signal) => self.fence_signal(id, signal).map(Answer::of),
        }
    }

    fn report(&self) -> Report {
        let windows = self.endpoints.values().map(|endpoint| endpoint.windows.count()).sum();
        Report { counters: self.counters, windows, ..self.cards.report() }
    }
}

/// Takes one request. What lacks the key, or cannot be read, gets no answer.
fn accept(socket: &OwnedFd, key: u64) -> Option<Pending> {
    let (envelope, files) = protocol::receive::<Envelope>(socket, MESSAGE_BYTES, RecvFlags::DONTWAIT).ok()?;
    let Envelope { process, thread, request, .. } = Some(envelope).filter(|envelope| envelope.key == key)?;
    let mut files = files.into_iter();
    let answers = files.next()?;
    let caller = Caller { process, thread, files: files.collect(), begun: false };
    Some(Pending { answers, caller, request })
}

fn reply(pending: &mut Pending, result: Result<Answer>) {
    let (bytes, files) = match result {
        Ok(Answer::Wait) => return,
        Ok(Answer::Ready(bytes, files)) => (bytes, files),
        Err(error) => (protocol::encode(&Err::<(), _>(error.raw_os_error())), Vec::new()),
    };
    // Our copy of the endpoint's descriptor must not outlast the call.
    pending.caller.files.clear();
    // A caller that has died needs no answer.
    _ = protocol::send(&pending.answers, &bytes, &files.iter().map(AsFd::as_fd).collect::<Vec<_>>());
}
