//! The back end for Intel's Gen9 and Gen11 execution units: one invocation to a channel of a thread.

pub mod allocate;
mod branches;
mod coalesce;
mod dead;
pub mod encode;
mod hoist;
mod layout;
pub mod lower;
mod machine;
mod schedule;
mod select;
mod width;

pub use branches::simplify_branches;
pub use coalesce::coalesce;
pub use dead::remove_dead_code;
pub use hoist::hoist;
pub use layout::Layout;
pub use machine::Code;
pub use schedule::schedule;
pub use select::select;
pub use width::{Width, widths};

use core::fmt;

/// Why a part cannot run a shader.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    Doubles,
    WideAtomics,
    Addresses,
    Buffers,
    Group,
    Scratch,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Doubles => "this GPU has no 64-bit floats",
            Self::WideAtomics => "this GPU has no 64-bit atomics",
            Self::Addresses => "device addresses need a kernel driver that pins memory",
            Self::Buffers => "the shader's buffers do not fit a binding table, and memory is not pinned",
            Self::Group => "the group has more subgroups of this size than a subslice has threads",
            Self::Scratch => "the private variables and spills of one thread take more than 2 MiB",
        })
    }
}
