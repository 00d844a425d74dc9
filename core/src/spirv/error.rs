//! Why a module is refused.

use core::fmt;

use crate::storage::Exhausted;

pub(super) type Result<T = ()> = core::result::Result<T, Error>;

/// Why a translation failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// Lent storage ran out. More may help.
    Exhausted(Exhausted),
    /// `word` is the offset of the instruction at fault.
    Refused { cause: Cause, word: usize },
}

/// What is wrong with a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Invalid(&'static str),
    Unsupported(&'static str),
    /// What there is too much of, and the most that there may be.
    Limit(&'static str, u32),
    /// An id, and what should have stood in its place.
    Id(u32, &'static str),
    /// A number that SPIR-V does not define, and what it should have named.
    Unknown(&'static str, u32),
    Capability(spirv::Capability),
    Instruction(spirv::Op),
    BuiltIn(spirv::BuiltIn),
    ExecutionMode(spirv::ExecutionMode),
    NoEntryPoint,
    NoBinding {
        set: u32,
        binding: u32,
        wanted: &'static str,
    },
}

impl Error {
    pub(super) fn at(self, word: usize) -> Self {
        match self {
            Self::Refused { cause, .. } => Self::Refused { cause, word },
            exhausted => exhausted,
        }
    }
}

pub(super) fn require(holds: bool, otherwise: &'static str) -> Result {
    if holds { Ok(()) } else { Cause::Invalid(otherwise).into() }
}

impl From<Exhausted> for Error {
    fn from(what: Exhausted) -> Self {
        Self::Exhausted(what)
    }
}

impl From<Cause> for Error {
    fn from(cause: Cause) -> Self {
        Self::Refused { cause, word: 0 }
    }
}

impl<T> From<Cause> for Result<T> {
    fn from(cause: Cause) -> Self {
        Err(cause.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exhausted(what) => what.fmt(f),
            Self::Refused { cause, word } => write!(f, "SPIR-V word {word}: {cause}"),
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(what) => f.write_str(what),
            Self::Unsupported(what) => write!(f, "{what} is not supported"),
            Self::Limit(what, most) => write!(f, "{what} exceeds the limit of {most}"),
            Self::Id(id, expected) => write!(f, "id %{id} is not {expected}"),
            Self::Unknown(what, number) => write!(f, "unknown {what} {number}"),
            Self::Capability(capability) => write!(f, "the device lacks capability {capability:?}"),
            Self::Instruction(op) => write!(f, "Op{op:?} is not supported here"),
            Self::BuiltIn(input) => write!(f, "built-in {input:?} is not supported here"),
            Self::ExecutionMode(mode) => write!(f, "execution mode {mode:?} is not supported"),
            Self::NoEntryPoint => f.write_str("no entry point of this stage has the name asked for"),
            Self::NoBinding { set, binding, wanted } => {
                write!(f, "the pipeline layout has no {wanted} at set {set}, binding {binding}")
            }
        }
    }
}

impl core::error::Error for Error {}
