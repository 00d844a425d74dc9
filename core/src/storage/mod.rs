//! Containers over bytes that the caller lends.

mod arena;
mod list;

pub use arena::Arena;
pub use list::List;

/// Lent storage ran out. Names what was being stored; lending more may help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exhausted(pub &'static str);

impl core::fmt::Display for Exhausted {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        write!(f, "no room left for {}", self.0)
    }
}

impl core::error::Error for Exhausted {}
