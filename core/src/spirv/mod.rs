//! SPIR-V to IR.

use crate::abi::BufferBinding;

/// All that a translation needs besides the module.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub entry_point: &'a [u8],
    /// The bytes that the application gives for a `SpecId`, if any.
    pub specialization: &'a dyn Fn(u32) -> Option<&'a [u8]>,
    /// Where the buffers of a set and binding are, if the pipeline layout has buffers there.
    pub binding: &'a dyn Fn(u32, u32) -> Option<BufferBinding>,
    pub accepts: &'a dyn Fn(spirv::Capability) -> bool,
    pub max_group_size: [u32; 3],
    pub max_invocations: u32,
    pub max_shared_bytes: u32,
}

/// Why a module was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    Exhausted(crate::storage::Exhausted),
}

impl core::fmt::Display for Error {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        match self {
            Self::Exhausted(what) => what.fmt(f),
        }
    }
}
