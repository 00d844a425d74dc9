//! What must hold for anything at all that is offered as SPIR-V or as IR text.

use std::mem::MaybeUninit;

use scoria_core::abi::gen9::Target;
use scoria_core::abi::{BufferBinding, DescriptorTable, Isa, MAX_DESCRIPTOR_SETS};
use scoria_core::caps::CPU;
use scoria_core::kernels::image::{ImageBinding, ImageDescriptor};
use scoria_core::pipeline::{self, Debug, Error, Request, Source};
use scoria_core::spirv::Options;

use crate::gen9::PARTS;
use crate::{Decoded, descriptor_offset, with_parsed};

const BINDINGS: u32 = 64;

/// For a module whose bindings number the buffers of a [`crate::Dispatch`].
pub fn source(words: &[u32]) -> Source<'_> {
    let options = Options {
        model: scoria_core::spirv::ExecutionModel::GLCompute,
        entry_point: b"main",
        specialization: &|_| None,
        binding: &|set, binding| {
            let table = DescriptorTable::Set(set as u8);
            let exists = (set as usize) < MAX_DESCRIPTOR_SETS && binding < BINDINGS;
            exists.then(|| BufferBinding { table, offset: descriptor_offset(table, binding as usize), count: 4 })
        },
        image_binding: &|set, binding| {
            let exists = (set as usize) < MAX_DESCRIPTOR_SETS && binding < BINDINGS;
            exists.then(|| ImageBinding {
                set: set as u8,
                offset: binding * size_of::<ImageDescriptor>() as u32,
                count: 4,
            })
        },
        image_states: &|_, _| Default::default(),
        accepts: &|capability| CPU.accepts(capability),
        max_group_size: CPU.max_group_size,
        max_invocations: CPU.max_invocations,
        max_shared_bytes: CPU.max_shared_bytes,
        watch: None,
    };
    Source::Spirv { words, options }
}

/// Compiles for every target. A refusal is no error; code that does not decode is, and so is all that
/// `Debug::VALIDATE` catches.
pub fn check_spirv(words: &[u32], workspace: &mut [MaybeUninit<u8>]) -> Result<(), String> {
    check_source(source(words), workspace)
}

/// Text that parses also prints as text that does, and compiles as a module must.
pub fn check_text(text: &str, workspace: &mut [MaybeUninit<u8>]) -> Result<(), String> {
    let reprint = |text: &str| with_parsed(text, |module, _| module.to_string());
    let Ok(printed) = reprint(text) else { return Ok(()) };
    reprint(&printed).map_err(|error| format!("its printed form is refused: {error}"))?;
    check_source(Source::IrText(text), workspace)
}

fn check_source(source: Source, workspace: &mut [MaybeUninit<u8>]) -> Result<(), String> {
    for isa in [Isa::Avx2, Isa::Avx512, Isa::Imci] {
        let request = Request { source, isa, debug: Debug::VALIDATE, is_memory_padded: true };
        match pipeline::compile(&request, workspace, &mut String::new()) {
            Ok(kernel) => drop(Decoded::new(kernel.code, kernel.stats.code_bytes, isa)?),
            Err(Error::Spirv(_) | Error::Workspace(_)) => return Ok(()),
            Err(Error::Invalid { after: "reading", .. }) if source.shader().is_none() => return Ok(()),
            Err(fault) => return Err(format!("{isa:?}: {fault}")),
        }
    }
    for part in PARTS {
        let request =
            Request { source, isa: Isa::Gen9(Target::new(part)), debug: Debug::VALIDATE, is_memory_padded: true };
        match pipeline::compile(&request, workspace, &mut String::new()) {
            Ok(_) | Err(Error::Workspace(_) | Error::Refused(_)) => {}
            Err(fault) => return Err(format!("{part:?}: {fault}")),
        }
    }
    Ok(())
}
