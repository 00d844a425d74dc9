//! Instructions, for the tools that judge them without running them.

use std::path::Path;
use std::{fs, io};

use scoria_core::abi::Isa;
use scoria_core::abi::gen9::{Part, Target};
use scoria_core::pipeline::{self, Debug, Error, Request, Source};

use super::WIDTHS;
use crate::spirv;

/// A kernel's instructions, and the compiler's listing of them.
pub struct Listed {
    pub code: Vec<u8>,
    pub listing: String,
}

impl Listed {
    pub fn from_text(text: &str, target: Target) -> Result<Self, Error> {
        Self::new(Source::IrText(text), target)
    }

    pub fn from_spirv(words: &[u32], target: Target) -> Result<Self, Error> {
        Self::new(spirv::source(words), target)
    }

    fn new(source: Source, target: Target) -> Result<Self, Error> {
        let request = Request { source, isa: Isa::Gen9(target), debug: Debug::ASSEMBLY, is_memory_padded: true };
        let mut bytes = request.workspace_bytes();
        loop {
            let mut listing = String::new();
            match pipeline::compile(&request, &mut Box::new_uninit_slice(bytes), &mut listing) {
                Ok(kernel) => {
                    return Ok(Self { code: kernel.code[..kernel.stats.code_bytes as usize].to_vec(), listing });
                }
                Err(error) => bytes = error.larger_workspace(bytes).ok_or(error)?,
            }
        }
    }
}

/// The shaders that tests have left in their cache and that compile as they are, each at one width.
pub fn cached_shaders(part: Part) -> io::Result<impl Iterator<Item = Listed>> {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/shader-cache"))?;
    Ok(files.filter_map(move |file| {
        let bytes = fs::read(file.ok()?.path()).ok()?;
        let words: Vec<_> = bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        Listed::from_spirv(&words, Target { subgroup_size: WIDTHS[words.len() % WIDTHS.len()], ..Target::new(part) })
            .ok()
    }))
}

/// Splits code into its native and compacted instructions.
pub fn instructions(mut code: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let is_compact = code.get(3)? & 0x20 != 0;
        code.split_off(..if is_compact { 8 } else { 16 })
    })
}
