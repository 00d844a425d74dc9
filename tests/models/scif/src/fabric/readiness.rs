//! Makes `poll` tell the truth about an endpoint. Its descriptor is one end of a socket that carries no data.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{RecvFlags, SendFlags, SocketType, recv, send, sockopt};

use crate::Result;
use crate::protocol::socket_pair;

/// Over a quarter of the smallest send buffer, which is where a socket stops being writable.
const PLUG_BYTES: usize = 2048;

/// The fabric's end. Dropping it gives the program `POLLHUP`.
pub struct Handle {
    ours: OwnedFd,
    readable: bool,
    writable: bool,
}

impl Handle {
    pub fn new() -> Result<(Self, OwnedFd)> {
        let (ours, theirs) = socket_pair(SocketType::STREAM)?;
        sockopt::set_socket_send_buffer_size(&theirs, 0)?;
        Ok((Self { ours, readable: false, writable: true }, theirs))
    }

    /// Taking readiness away needs the program's end, which comes with each of its calls.
    pub fn show(&mut self, readable: bool, writable: bool, theirs: Option<BorrowedFd>) {
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        match (self.readable, readable, theirs) {
            (false, true, _) => self.readable = send(&self.ours, &[0], flags).is_ok(),
            (true, false, Some(theirs)) => self.readable = recv(theirs, &mut [0], RecvFlags::DONTWAIT).is_err(),
            _ => {}
        }
        match (self.writable, writable, theirs) {
            (false, true, _) => self.writable = recv(&self.ours, &mut [0; PLUG_BYTES], RecvFlags::DONTWAIT).is_ok(),
            (true, false, Some(theirs)) => self.writable = send(theirs, &[0; PLUG_BYTES], flags).is_err(),
            _ => {}
        }
    }
}

impl AsFd for Handle {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ours.as_fd()
    }
}

impl Drop for Handle {
    /// Closing a socket with unread bytes would add `POLLERR`.
    fn drop(&mut self) {
        self.show(self.readable, true, None);
    }
}
