//! Shaders to code for one target.

use core::mem::MaybeUninit;

use crate::abi::{Isa, KernelInfo};
use crate::spirv;
use crate::storage::Exhausted;

/// What to compile.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Spirv { words: &'a [u32], options: spirv::Options<'a> },
    IrText(&'a str),
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Debug: u32 {
        /// Check the IR after every pass, and the register allocation.
        const VALIDATE = 1;
        /// Write the IR after every pass to the listing.
        const PASSES = 2;
        /// Write the optimised IR to the listing.
        const IR = 4;
        /// Write the machine instructions to the listing.
        const ASM = 8;
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub source: Source<'a>,
    pub isa: Isa,
    pub debug: Debug,
}

/// A compiled shader, still in the workspace. The code does not depend on its address.
pub struct Kernel<'w> {
    pub code: &'w [u8],
    pub info: KernelInfo,
    pub stats: Stats,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stats {
    pub ir_instructions: u32,
    pub machine_instructions: u32,
    /// Invocations that run together.
    pub lanes: u32,
    pub spills: u32,
    pub reloads: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The workspace was too small. A larger one gives the code that any other would.
    Workspace(Exhausted),
    Spirv(spirv::Error),
}

impl core::fmt::Display for Error {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        match self {
            Self::Workspace(what) => what.fmt(f),
            Self::Spirv(error) => error.fmt(f),
        }
    }
}

/// No compile needs a larger workspace: past it, the shader is refused.
pub const MAX_WORKSPACE_BYTES: usize = 8 << 30;

impl Request<'_> {
    /// The workspace to try first. Little of it is touched, so it is best mapped lazily.
    pub fn workspace_bytes(&self) -> usize {
        32 << 20
    }
}

/// Compiles a compute shader. `listing` takes what `request.debug` asks to be written.
pub fn compile<'w>(
    _request: &Request,
    _workspace: &'w mut [MaybeUninit<u8>],
    _listing: &mut dyn core::fmt::Write,
) -> Result<Kernel<'w>, Error> {
    Err(Error::Workspace(Exhausted("a back end")))
}
