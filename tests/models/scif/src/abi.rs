//! The requests and structures of `scif_ioctl.h`.

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub const PAGE: u64 = 4096;
/// A ring of 4 KiB keeps one byte free.
pub const RING_BYTES: usize = 4095;

/// The flag of `ACCEPTREQ`, `SEND` and `RECV`.
pub const BLOCK: i32 = 1;
pub const PROT_READ: i32 = 1;
pub const PROT_WRITE: i32 = 2;
pub const MAP_FIXED: i32 = 0x10;
pub const RMA_USECPU: i32 = 1;
pub const RMA_SYNC: i32 = 4;
pub const RMA_ORDERED: i32 = 8;
pub const RMA_ALL: i32 = 15;
pub const FENCE_SELF: i32 = 1;
pub const FENCE_PEER: i32 = 2;
pub const SIGNAL_LOCAL: i32 = 0x10;
pub const SIGNAL_REMOTE: i32 = 0x20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
pub enum Flavour {
    /// Intel's MPSS 3
    Mpss3,
    /// Linux before 5.10, and MPSS 4
    Mainline,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Bind,
    Listen,
    Connect,
    AcceptRequest,
    AcceptRegister,
    Send,
    Receive,
    Register,
    Unregister,
    ReadFrom,
    WriteTo,
    VirtualReadFrom,
    VirtualWriteTo,
    NodeIds,
    FenceMark,
    FenceWait,
    FenceSignal,
    Version,
}

impl Flavour {
    pub fn device_path(self) -> &'static str {
        match self {
            Self::Mpss3 => "/dev/mic/scif",
            Self::Mainline => "/dev/scif",
        }
    }

    /// The kernel compares all 32 bits, so the other flavour's numbers mean nothing to it.
    pub(crate) fn command(self, request: u32) -> Option<Command> {
        let (command, size) = match (request, request & 0xff) {
            (0x4004_7302, _) => return Some(Command::Listen),
            (0xc004_7310, _) => return Some(Command::FenceWait),
            (0x7317, _) if self == Self::Mpss3 => return Some(Command::Version),
            (_, 1) => (Command::Bind, 8),
            (_, 3) => (Command::Connect, size_of::<Connect>()),
            (_, 4) => (Command::AcceptRequest, size_of::<Accept>()),
            (_, 5) => (Command::AcceptRegister, 8),
            (_, 6) => (Command::Send, size_of::<Message>()),
            (_, 7) => (Command::Receive, size_of::<Message>()),
            (_, 8) => (Command::Register, size_of::<Register>()),
            (_, 9) => (Command::Unregister, 16),
            (_, 10) => (Command::ReadFrom, size_of::<Transfer>()),
            (_, 11) => (Command::WriteTo, size_of::<Transfer>()),
            (_, 12) => (Command::VirtualReadFrom, size_of::<Transfer>()),
            (_, 13) => (Command::VirtualWriteTo, size_of::<Transfer>()),
            (_, 14) => (Command::NodeIds, 24),
            (_, 15) => (Command::FenceMark, size_of::<FenceMark>()),
            (_, 17) => (Command::FenceSignal, size_of::<FenceSignal>()),
            _ => return None,
        };
        // MPSS 3 declares every argument as a pointer.
        let size = if self == Self::Mpss3 { 8 } else { size as u32 };
        (request & !0xff == 0xc000_7300 + (size << 16)).then_some(command)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, Serialize, Deserialize)]
#[repr(C)]
pub struct Address {
    pub node: u16,
    pub port: u16,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Connect {
    pub own: Address,
    pub peer: Address,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Accept {
    pub flags: i32,
    pub peer: Address,
    pub cookie: u64,
}

#[derive(FromBytes)]
#[repr(C)]
pub struct Message {
    pub address: u64,
    pub length: i32,
    pub flags: i32,
    pub done: i32,
}

#[derive(Clone, Copy, FromBytes, Serialize, Deserialize)]
#[repr(C)]
pub struct Register {
    pub address: u64,
    pub length: u64,
    pub offset: u64,
    pub protection: i32,
    pub flags: i32,
    pub chosen_offset: u64,
}

#[derive(Clone, Copy, FromBytes, Serialize, Deserialize)]
#[repr(C)]
pub struct Transfer {
    pub local: u64,
    pub length: u64,
    pub remote: u64,
    pub address: u64,
    pub flags: i32,
}

#[derive(FromBytes)]
#[repr(C)]
pub struct FenceMark {
    pub flags: i32,
    pub mark_address: u64,
}

#[derive(Clone, Copy, FromBytes, Serialize, Deserialize)]
#[repr(C)]
pub struct FenceSignal {
    pub local: u64,
    pub local_value: u64,
    pub remote: u64,
    pub remote_value: u64,
    pub flags: i32,
}
