//! SPIR-V to IR.
//!
//! One pass reads the declarations, `survey` learns how the functions under the entry point use variables, and
//! `flow` translates each function that is called, handing its instructions to the file for their family.
//! Code that specialisation makes unreachable is never translated.

mod arithmetic;
mod atomics;
mod composites;
mod constants;
mod conversions;
mod cooperative;
mod declarations;
mod decorations;
mod dispatch;
mod error;
mod flow;
mod fragments;
mod functions;
mod glsl;
mod ids;
mod images;
mod inputs;
mod interface;
mod layout;
mod linear;
mod math;
mod memory;
mod origin;
mod outputs;
mod pointers;
mod reader;
mod subgroups;
mod survey;
mod switches;
mod translator;
mod types;
mod values;
mod variables;
mod watch;

pub use error::{Cause, Error};
pub use origin::{Origins, Text};
pub use spirv::ExecutionModel;

use crate::abi::BufferBinding;
use crate::abi::watch::Watch;
use crate::ir::Builder;
use crate::kernels::image::{ImageBinding, KnownStates};
use crate::storage::Arena;

/// All that a translation needs besides the module.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// Compute, vertex or fragment.
    pub model: ExecutionModel,
    pub entry_point: &'a [u8],
    /// The bytes that the application gives for a `SpecId`, if any.
    pub specialization: &'a dyn Fn(u32) -> Option<&'a [u8]>,
    /// Where the buffers of a set and binding are, if the pipeline layout has buffers there.
    /// Asked only about those that the entry point uses.
    pub binding: &'a dyn Fn(u32, u32) -> Option<BufferBinding>,
    /// The same for images, texel buffers and samplers.
    pub image_binding: &'a dyn Fn(u32, u32) -> Option<ImageBinding>,
    pub image_states: KnownStates<'a>,
    pub accepts: &'a dyn Fn(spirv::Capability) -> bool,
    pub max_group_size: [u32; 3],
    pub max_invocations: u32,
    pub max_shared_bytes: u32,
    /// Without it nothing is checked, and prints are left out.
    pub watch: Option<Watch>,
}

/// The stage of the entry point with this name, in a module that has the host's byte order. Of several, the one that
/// computes, or else the first.
pub fn model_of(words: &[u32], name: &[u8]) -> Option<ExecutionModel> {
    let instructions = Origins(words).instructions().map(|(_, instruction)| instruction);
    let entry_points = instructions.filter(|instruction| instruction.op == spirv::Op::EntryPoint);
    let named = entry_points
        .filter_map(|entry| entry.operands.split().ok())
        .filter(|(_, rest)| rest.string().eq(name.iter().copied()));
    named
        .filter_map(|([model, _], _)| ExecutionModel::from_u32(model))
        .min_by_key(|&model| model != ExecutionModel::GLCompute)
}

/// Writes one entry point of a module, in either byte order, to a fresh builder.
///
/// After an error the builder holds nothing of use.
pub fn translate(
    words: &[u32],
    options: &Options,
    subgroup_size: u32,
    out: &Builder,
    mut arena: Arena,
) -> Result<(), Error> {
    let mut arena = arena.scope();
    let binary = reader::Binary::new(words, &mut arena)?;
    let mut translator = translator::Translator::new(binary, options, subgroup_size, out, &mut arena)?;
    let outcome = translator.translate();
    // A builder that is full gives values of no type, which look like faults of the module.
    out.status()?;
    outcome.map_err(|error| error.at(translator.position))
}
