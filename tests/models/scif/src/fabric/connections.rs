//! The life of an endpoint: ports, listening, connecting and closing.

use std::collections::VecDeque;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::fs::{OFlags, fcntl_getfl};

use super::messages::Inbox;
use super::readiness::Handle;
use super::windows::Windows;
use super::{Answer, Caller, Kernel};
use crate::abi::Address;
use crate::protocol::EndpointId;
use crate::{Errno, HOST, Result};

const FIRST_UNPRIVILEGED_PORT: u16 = 1024;
const FIRST_AUTOMATIC_PORT: u16 = 1088;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub enum State {
    #[default]
    Idle,
    Listening {
        backlog: i32,
        waiting: VecDeque<EndpointId>,
    },
    Connecting {
        listener: EndpointId,
        deadline: Instant,
    },
    Connected {
        peer: EndpointId,
    },
    /// The error is what the next call gets, once the inbox is empty. Later ones get `ECONNRESET`.
    Disconnected(Errno),
}

#[derive(Default)]
pub struct Endpoint {
    pub node: u16,
    /// Zero until it is bound. An accepted endpoint does not own its listener's port, and keeps zero.
    port: u16,
    pub state: State,
    /// Missing between the two halves of an accept, and after a disconnection.
    pub handle: Option<Handle>,
    /// The listener, between the two halves of an accept.
    accepted_by: Option<EndpointId>,
    /// How a connection attempt ended, until `CONNECT` has said so.
    outcome: Option<Result<()>>,
    pub inbox: Inbox,
    pub windows: Windows,
}

impl Kernel {
    /// The fabric cannot see a disconnected endpoint close, so it forgets one that has nothing left to say.
    pub(super) fn endpoint(&mut self, id: EndpointId) -> Result<&mut Endpoint> {
        self.endpoints.get_mut(&id).ok_or(Errno::CONNRESET)
    }

    /// The peer of a connected endpoint, or the error of a call that needs one.
    pub(super) fn peer(&mut self, id: EndpointId) -> Result<EndpointId> {
        match &mut self.endpoint(id)?.state {
            State::Connected { peer } => Ok(*peer),
            State::Disconnected(error) => Err(std::mem::replace(error, Errno::CONNRESET)),
            _ => Err(Errno::NOTCONN),
        }
    }

    /// Brings what `poll` says up to date.
    pub(super) fn show(&mut self, id: EndpointId, theirs: Option<BorrowedFd>) {
        let Some(endpoint) = self.endpoints.get(&id) else { return };
        let (readable, writable) = match &endpoint.state {
            State::Idle => (false, true),
            State::Listening { waiting, .. } => (!waiting.is_empty(), false),
            State::Connecting { .. } => (false, false),
            State::Connected { peer } => (!endpoint.inbox.is_empty(), self.endpoints[peer].inbox.room() > 0),
            State::Disconnected(error) => {
                let is_spent = *error == Errno::CONNRESET && endpoint.inbox.is_empty() && endpoint.outcome.is_none();
                if is_spent && endpoint.accepted_by.is_none() {
                    self.endpoints.remove(&id);
                }
                return;
            }
        };
        if let Some(handle) = self.endpoints.get_mut(&id).and_then(|endpoint| endpoint.handle.as_mut()) {
            handle.show(readable, writable, theirs);
        }
    }

    fn insert(&mut self, endpoint: Endpoint) -> EndpointId {
        self.last_id += 1;
        self.endpoints.insert(self.last_id, endpoint);
        self.last_id
    }

    pub(super) fn open(&mut self, node: u16) -> Result<Answer> {
        self.cards.check_reachable(node)?;
        let (handle, theirs) = Handle::new()?;
        let id = self.insert(Endpoint { node, handle: Some(handle), ..Endpoint::default() });
        Ok(Answer::with_files(id, vec![theirs]))
    }

    fn owner(&self, address: Address) -> Option<EndpointId> {
        let mut endpoints = self.endpoints.iter();
        endpoints
            .find(|(_, endpoint)| (endpoint.node, endpoint.port) == (address.node, address.port))
            .map(|(&id, _)| id)
    }

    pub(super) fn bind(&mut self, id: EndpointId, port: u16, caller: &Caller) -> Result<u16> {
        if (1..FIRST_UNPRIVILEGED_PORT).contains(&port) && !self.cards.is_privileged(caller.process) {
            return Err(Errno::ACCESS);
        }
        let node = match self.endpoints.get(&id) {
            Some(Endpoint { state: State::Idle, port: 0, node, .. }) => *node,
            Some(Endpoint { state: State::Idle, .. }) => return Err(Errno::INVAL),
            _ => return Err(Errno::ISCONN),
        };
        let is_free = |&port: &u16| self.owner(Address { node, port }).is_none();
        let port = match port {
            0 => (FIRST_AUTOMATIC_PORT..=u16::MAX).find(is_free).ok_or(Errno::NOSPC)?,
            _ => Some(port).filter(is_free).ok_or(Errno::INVAL)?,
        };
        self.endpoint(id)?.port = port;
        Ok(port)
    }

    pub(super) fn listen(&mut self, id: EndpointId, backlog: i32, caller: &Caller) -> Result<()> {
        let endpoint = self.endpoints.get_mut(&id).ok_or(Errno::INVAL)?;
        match endpoint.state {
            State::Idle if endpoint.port != 0 => {
                endpoint.state = State::Listening { backlog, waiting: VecDeque::new() }
            }
            State::Idle | State::Disconnected(_) => return Err(Errno::INVAL),
            _ => return Err(Errno::ISCONN),
        }
        self.cards.listens(caller.process, endpoint.port);
        Ok(())
    }

    pub(super) fn is_connecting(&self, id: EndpointId) -> bool {
        matches!(self.endpoints.get(&id), Some(Endpoint { state: State::Connecting { .. }, .. }))
    }

    pub(super) fn connect(&mut self, id: EndpointId, address: Address, caller: &Caller) -> Result<Answer> {
        let endpoint = self.endpoints.get_mut(&id).ok_or(Errno::INVAL)?;
        if let Some(outcome) = endpoint.outcome.take() {
            return outcome.map(|()| Answer::of(Address { node: endpoint.node, port: endpoint.port }));
        }
        let blocks = !fcntl_getfl(&caller.files[0])?.contains(OFlags::NONBLOCK);
        match endpoint.state {
            State::Idle => self.begin_connect(id, address, caller)?,
            State::Connecting { .. } if caller.begun || !blocks => {}
            State::Connecting { .. } | State::Connected { .. } => return Err(Errno::ISCONN),
            State::Listening { .. } => return Err(Errno::OPNOTSUPP),
            State::Disconnected(_) => return Err(Errno::INVAL),
        }
        if blocks { Ok(Answer::Wait) } else { Err(Errno::INPROGRESS) }
    }

    fn begin_connect(&mut self, id: EndpointId, address: Address, caller: &Caller) -> Result<()> {
        self.cards.check_reachable(address.node)?;
        if self.endpoint(id)?.port == 0 {
            self.bind(id, 0, caller)?;
        }
        if let Some(listener) = self.owner(address)
            && let State::Listening { backlog, waiting } = &mut self.endpoint(listener)?.state
            && (waiting.len() as i32) < *backlog
        {
            waiting.push_back(id);
            self.endpoint(id)?.state = State::Connecting { listener, deadline: Instant::now() + CONNECT_TIMEOUT };
            self.show(listener, None);
        } else {
            self.endpoint(id)?.outcome = Some(Err(Errno::CONNREFUSED));
        }
        Ok(())
    }

    /// Takes an endpoint out of its listener's queue.
    pub(super) fn abandon_connect(&mut self, id: EndpointId) {
        let Some(endpoint) = self.endpoints.get_mut(&id) else { return };
        let State::Connecting { listener, .. } = endpoint.state else { return };
        endpoint.state = State::Idle;
        if let Some(Endpoint { state: State::Listening { waiting, .. }, .. }) = self.endpoints.get_mut(&listener) {
            waiting.retain(|&other| other != id);
        }
    }

    fn fail_connect(&mut self, id: EndpointId, error: Errno) {
        self.abandon_connect(id);
        if let Ok(endpoint) = self.endpoint(id) {
            endpoint.outcome = Some(Err(error));
        }
        self.show(id, None);
    }

    fn connect_deadlines(&self) -> impl Iterator<Item = (EndpointId, Instant)> {
        self.endpoints.iter().filter_map(|(&id, endpoint)| match endpoint.state {
            State::Connecting { deadline, .. } => Some((id, deadline)),
            _ => None,
        })
    }

    pub(super) fn next_connect_timeout(&self) -> Option<Instant> {
        self.connect_deadlines().map(|(_, deadline)| deadline).min()
    }

    pub(super) fn time_out_connects(&mut self, now: Instant) {
        let late: Vec<_> = self.connect_deadlines().filter(|&(_, deadline)| deadline <= now).collect();
        late.into_iter().for_each(|(id, _)| self.fail_connect(id, Errno::NODEV));
    }

    pub(super) fn accept(&mut self, id: EndpointId, blocks: bool) -> Result<Answer> {
        let Some(Endpoint { state: State::Listening { waiting, .. }, node, .. }) = self.endpoints.get_mut(&id) else {
            return Err(Errno::INVAL);
        };
        let Some(peer) = waiting.pop_front() else { return if blocks { Ok(Answer::Wait) } else { Err(Errno::AGAIN) } };
        let (node, peer_node) = (*node, self.endpoints[&peer].node);
        let inbox = Inbox::corrupt_at(self.cards.corruption(peer_node, node));
        let state = State::Connected { peer };
        let cookie = self.insert(Endpoint { node, state, accepted_by: Some(id), inbox, ..Endpoint::default() });

        let inbox = Inbox::corrupt_at(self.cards.corruption(node, peer_node));
        let endpoint = self.endpoint(peer)?;
        (endpoint.state, endpoint.outcome, endpoint.inbox) = (State::Connected { peer: cookie }, Some(Ok(())), inbox);
        let address = Address { node: peer_node, port: endpoint.port };
        self.show(peer, None);
        Ok(Answer::of((address, cookie)))
    }

    /// The second half of an accept: the descriptor of `id` takes the accepted endpoint for its own.
    pub(super) fn adopt(&mut self, id: EndpointId, cookie: EndpointId) -> Result<()> {
        self.endpoints.get_mut(&cookie).and_then(|accepted| accepted.accepted_by.take()).ok_or(Errno::NOENT)?;
        let handle = self.endpoint(id)?.handle.take();
        self.close(id);
        let mut accepted = self.endpoints.remove(&cookie).ok_or(Errno::NOENT)?;
        if let State::Connected { peer } = accepted.state {
            self.endpoint(peer)?.state = State::Connected { peer: id };
            accepted.handle = handle;
        }
        self.endpoints.insert(id, accepted);
        Ok(())
    }

    pub(super) fn close(&mut self, id: EndpointId) {
        self.end(id, Errno::CONNREFUSED, Errno::CONNRESET);
    }

    /// Removes an endpoint. Those that wait to connect to it get `refusal`, and its peer gets `loss`.
    fn end(&mut self, id: EndpointId, refusal: Errno, loss: Errno) {
        self.abandon_connect(id);
        match self.endpoints.remove(&id).map(|endpoint| endpoint.state) {
            Some(State::Connected { peer }) => {
                // The kernel drains DMA before the peer hears of the end.
                self.dma.drain(&[id, peer]);
                if let Ok(endpoint) = self.endpoint(peer) {
                    (endpoint.state, endpoint.handle) = (State::Disconnected(loss), None);
                    (endpoint.port, endpoint.windows) = (0, Windows::default());
                }
                self.show(peer, None);
            }
            Some(State::Listening { waiting, .. }) => {
                waiting.into_iter().for_each(|other| self.fail_connect(other, refusal));
                for dangling in self.matching(|endpoint| endpoint.accepted_by == Some(id)) {
                    self.end(dangling, refusal, loss);
                }
            }
            _ => {}
        }
    }

    fn matching(&self, test: impl Fn(&Endpoint) -> bool) -> Vec<EndpointId> {
        self.endpoints.iter().filter(|(_, endpoint)| test(endpoint)).map(|(&id, _)| id).collect()
    }

    /// A call that races with the loss of a card gets `ENODEV`, and one just after it `ECONNRESET`.
    pub(super) fn lose_node(&mut self, node: u16) {
        debug_assert_ne!(node, HOST);
        self.dma.lose_node(node);
        self.memory.kill_host_processes_that_map(node);
        for id in self.matching(|endpoint| endpoint.node == node) {
            let loss = if self.random.bool() { Errno::NODEV } else { Errno::CONNRESET };
            self.end(id, Errno::NODEV, loss);
        }
    }
}
