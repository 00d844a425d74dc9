//! What a test can ask of the model, and learn from it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::Flavour;

pub struct Config {
    pub flavour: Flavour,
    pub seed: u64,
    /// For each card, the file that sysfs shows as its `state`, if there is one.
    pub cards: Vec<Option<PathBuf>>,
}

/// A fault whose moment or place comes from the seed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
pub enum Fault {
    /// Nearly every send and receive is cut short or interrupted
    ShortCounts,
    /// The listening process is killed
    KillDaemon,
    /// The other processes on the card are killed
    KillClients,
    /// The card is reset
    Reset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
pub enum Side {
    Host,
    Card,
}

/// Something that happens to one card.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, Subcommand)]
pub enum Action {
    /// Kill each process that listens on a port
    KillDaemon,
    /// Kill each process that does not
    KillClients,
    /// Lose the card, with its processes, its connections and the transfers in flight
    Reset,
    /// Bring a lost card back
    Boot,
    /// Stop every process
    Freeze,
    /// Let them go on
    Thaw,
    /// Invert one byte of what that side sends, in each connection that is made from now on
    Corrupt { sender: Side, position: u64 },
    /// Take that much of the card's memory away from its processes
    Occupy { bytes: u64 },
    /// Let a fault happen from now on
    Arm { fault: Fault },
}

/// What a process on a card, or its ssh, tells the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Note {
    User(u32),
    Pinned {
        thread: i32,
        cpus: Vec<usize>,
    },
    Fault(String),
    /// The destination that ssh was given.
    Login(String),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct CardProcess {
    pub card: u16,
    pub user: u32,
    /// Where it listens, if it does.
    pub port: Option<u16>,
    /// The threads that were tied to a single CPU.
    pub pinned: BTreeMap<i32, usize>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Counters {
    /// Sends that moved at least a byte, in both directions.
    pub messages: u64,
    /// How often a host thread received after it had sent, or changed a window, which the peer must acknowledge.
    pub round_trips: u64,
    /// How often a host thread waited for DMA.
    pub transfer_waits: u64,
    pub transfers: u64,
    pub dma_bytes: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub counters: Counters,
    pub processes: Vec<CardProcess>,
    /// How many windows pin pages, on both sides.
    pub windows: usize,
    pub faults: Vec<String>,
    pub logins: Vec<String>,
}
