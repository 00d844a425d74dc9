//! Requests to the fabric. Each is one datagram, and brings a socket of its own for the answer.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::cmsg_space;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::abi::{Address, FenceSignal, Register, Transfer};
use crate::{Action, Errno, Note, Result};

/// Room for any message but a report.
pub const MESSAGE_BYTES: usize = 8 << 10;
/// The most descriptors that Linux passes in one message.
const MAX_FILES: usize = 253;

pub type EndpointId = u64;

#[derive(Serialize, Deserialize)]
pub struct Envelope {
    /// Anyone can write to an abstract socket, but only the machine's own user can learn this.
    pub key: u64,
    pub process: i32,
    pub thread: i32,
    pub request: Request,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    Open {
        node: u16,
    },
    /// Comes with the endpoint's descriptor, so that closing it does not end a call in progress.
    Endpoint(EndpointId, Call),
    /// Waits for the end of a connection attempt, as `close` does.
    Settle(EndpointId),
    /// Asks for the file behind pages that some window still pins.
    Reopen {
        inode: u64,
    },
    Nodes,
    Attach {
        card: u16,
        boot: Option<u64>,
        user: u32,
    },
    Note(Note),
    Occupied {
        card: u16,
    },
    Act {
        card: u16,
        action: Action,
    },
    Report,
    Stop,
}

#[derive(Serialize, Deserialize)]
pub enum Call {
    Bind {
        port: u16,
    },
    Listen {
        backlog: i32,
    },
    Connect(Address),
    Accept {
        blocks: bool,
    },
    Adopt {
        cookie: EndpointId,
    },
    Send {
        bytes: Vec<u8>,
        blocks: bool,
    },
    Receive {
        length: usize,
        blocks: bool,
    },
    /// Comes with a file for each extent.
    Register(Register, Vec<Extent>),
    Unregister {
        offset: u64,
        length: u64,
    },
    Transfer {
        transfer: Transfer,
        outward: bool,
    },
    /// The caller copies, since only it can reach its memory. If it sends a socket, it waits there for its turn.
    VirtualTransfer {
        transfer: Transfer,
        outward: bool,
    },
    FenceMark {
        flags: i32,
    },
    FenceWait {
        mark: i32,
    },
    FenceSignal(FenceSignal),
    Map {
        offset: u64,
        length: u64,
        protection: i32,
    },
}

/// Part of a file that travels with the message.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Extent {
    pub start: u64,
    pub length: u64,
}

/// What one send or receive moved, and whether the system call ends here even if it was to block.
#[derive(Serialize, Deserialize)]
pub struct Moved<T> {
    pub what: T,
    pub cut_short: bool,
}

pub fn socket_pair(kind: SocketType) -> Result<(OwnedFd, OwnedFd)> {
    net::socketpair(AddressFamily::UNIX, kind, SocketFlags::CLOEXEC, None)
}

pub fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("every message can be encoded")
}

pub fn send(socket: impl AsFd, bytes: &[u8], files: &[BorrowedFd]) -> Result<()> {
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(MAX_FILES))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !files.is_empty() && !control.push(SendAncillaryMessage::ScmRights(files)) {
        return Err(Errno::NOMEM);
    }
    rustix::io::retry_on_intr(|| net::sendmsg(&socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

/// Fails with `ENODEV` when the other side has gone.
pub fn receive<T: DeserializeOwned>(socket: impl AsFd, room: usize, flags: RecvFlags) -> Result<(T, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(MAX_FILES))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut bytes = vec![0; room];
    let received =
        net::recvmsg(socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, flags | RecvFlags::CMSG_CLOEXEC)?;
    let mut files = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(passed) = message {
            files.extend(passed);
        }
    }
    if received.flags.contains(ReturnFlags::CTRUNC) {
        return Err(Errno::MFILE);
    }
    Ok((postcard::from_bytes(&bytes[..received.bytes]).map_err(|_| Errno::NODEV)?, files))
}
