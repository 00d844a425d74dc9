//! What the user chooses about the modelled machine.

use std::num::ParseIntError;
use std::ops::RangeInclusive;
use std::str::FromStr;

use clap::{Args, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::Part;

#[derive(Args, Clone, Serialize, Deserialize)]
pub struct Config {
    /// The graphics part
    #[arg(long, default_value = "skylake")]
    pub part: Part,
    /// Report this PCI device id, in hexadecimal, in place of the part's
    #[arg(long, value_name = "ID", value_parser = hexadecimal)]
    pub pci_id: Option<u16>,
    /// The kernel driver's name. Any other than i915 only tells its name
    #[arg(long, value_name = "NAME", default_value = "i915")]
    pub driver: String,
    /// Refuse pinned addresses, so that batches need relocations
    #[arg(long)]
    pub no_softpin: bool,
    /// Make each batch keep the flush rules by itself, without help from the kernel's flushes around it
    #[arg(long)]
    pub strict: bool,
    /// Act as if no PIPE_CONTROL had this bit
    #[arg(long, value_name = "KIND")]
    pub ignore_flush: Vec<Flush>,
    /// Let this bit of a batch's PIPE_CONTROLs satisfy the flush rules, but do nothing
    #[arg(long, value_name = "KIND")]
    pub ineffective_flush: Vec<Flush>,
    /// Decides which objects move, which calls are interrupted, and the order of walkers that no stall separates
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Reset the GPU when one walker takes longer than this, in modelled time
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 640.0)]
    pub watchdog: f64,
    /// Cancel a request that is still there this long after its submission, in modelled time
    #[arg(long, value_name = "MILLISECONDS", default_value_t = 20_000.0)]
    pub request_limit: f64,
    /// Refuse, with ENOMEM, to let the objects of one open device grow past this
    #[arg(long, value_name = "MEBIBYTES")]
    pub memory_limit: Option<u64>,
    /// End a third of all ioctls with EINTR or EAGAIN
    #[arg(long)]
    pub interrupt: bool,
    /// Strike call N, counted from 1 on each open device, or with "N.." all from there on. KIND is hang, cancel, ban or
    /// execbuffer-enomem, which count execbuffers; or create-enomem or mmap-enomem, which count those calls
    #[arg(long = "fault", value_name = "KIND:N")]
    pub faults: Vec<Fault>,
}

fn hexadecimal(text: &str) -> Result<u16, ParseIntError> {
    u16::from_str_radix(text.trim_start_matches("0x"), 16)
}

impl Config {
    pub fn device_id(&self) -> u16 {
        self.pci_id.unwrap_or(self.part.facts().device_id)
    }

    pub(crate) fn strikes(&self, kind: FaultKind, call: u64) -> bool {
        self.faults.iter().any(|fault| fault.kind == kind && fault.calls.contains(&call))
    }
}

/// A bit of PIPE_CONTROL.
#[derive(Clone, Copy, Serialize, Deserialize, ValueEnum)]
pub enum Flush {
    Stall,
    Data,
    RenderTarget,
    Depth,
    Constant,
    State,
    Instruction,
    Texture,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ValueEnum)]
pub enum FaultKind {
    /// The request hangs the GPU before it has done anything.
    Hang,
    /// The request is dropped. Its fences signal, and the reset statistics do not change.
    Cancel,
    /// The context is banned just before the call.
    Ban,
    ExecbufferEnomem,
    CreateEnomem,
    MmapEnomem,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Fault {
    kind: FaultKind,
    calls: RangeInclusive<u64>,
}

impl FromStr for Fault {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, calls) = text.split_once(':').ok_or("expected KIND:N or KIND:N..")?;
        let first = calls.trim_end_matches("..").parse().map_err(|error| format!("{calls}: {error}"))?;
        let last = if calls.ends_with("..") { u64::MAX } else { first };
        Ok(Self { kind: ValueEnum::from_str(kind, false)?, calls: first..=last })
    }
}
