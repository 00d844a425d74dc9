//! From IR to code that can be run.

use std::mem::MaybeUninit;

use scoria_core::abi::{Isa, KernelInfo};
use scoria_core::ir::text::{ParseError, parse};
use scoria_core::ir::{Builder, Module, interpreter};
use scoria_core::pipeline::{self, Debug, Kernel, Request, Source, Stats};
use scoria_core::storage::Arena;

use crate::{Decoded, spirv};

const MAX_INSTRUCTIONS: usize = 1 << 17;
const ARENA_BYTES: usize = 32 << 20;

/// A kernel, copied out of its workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Compiled {
    pub isa: Isa,
    pub code: Vec<u8>,
    pub info: KernelInfo,
    pub stats: Stats,
}

impl Compiled {
    pub fn new(kernel: &Kernel, isa: Isa) -> Self {
        Self { isa, code: kernel.code.to_vec(), info: kernel.info, stats: kernel.stats }
    }

    /// The interpreter's code is all data, so it has no instructions.
    pub fn decode(&self) -> Result<Decoded, String> {
        Decoded::new(&self.code, self.stats.code_bytes, self.isa)
    }

    /// Compiles IR text, validating after every pass, and lending more workspace for as long as that may help.
    pub fn from_text(text: &str, isa: Isa) -> Result<Self, pipeline::Error> {
        Self::from_source(Source::IrText(text), isa)
    }

    /// As `from_text`, for a module whose bindings number the buffers of a [`crate::Dispatch`].
    pub fn from_spirv(words: &[u32], isa: Isa) -> Result<Self, pipeline::Error> {
        Self::from_source(spirv::source(words), isa)
    }

    pub fn from_source(source: Source, isa: Isa) -> Result<Self, pipeline::Error> {
        let request = request(source, isa);
        let mut bytes = request.workspace_bytes();
        loop {
            match Self::compile(&request, bytes) {
                Ok(compiled) => return Ok(compiled),
                Err(error) => bytes = error.larger_workspace(bytes).ok_or(error)?,
            }
        }
    }

    /// Compiles IR text in a workspace of exactly this size.
    pub fn within(text: &str, isa: Isa, workspace_bytes: usize) -> Result<Self, pipeline::Error> {
        Self::compile(&request(Source::IrText(text), isa), workspace_bytes)
    }

    fn compile(request: &Request, workspace_bytes: usize) -> Result<Self, pipeline::Error> {
        let mut workspace = Box::new_uninit_slice(workspace_bytes);
        pipeline::compile(request, &mut workspace, &mut String::new()).map(|kernel| Self::new(&kernel, request.isa))
    }

    /// The interpreter's code for IR text that no pass has touched.
    pub fn referee(text: &str, subgroup_size: u32) -> Self {
        let prepared = with_parsed(text, |module, mut arena| {
            let (code, info) = interpreter::prepare(module, subgroup_size, &mut arena).expect("the arena is ample");
            Self { isa: Isa::Interpreter { subgroup_size }, code: code.to_vec(), info, stats: Stats::default() }
        });
        prepared.unwrap_or_else(|error| panic!("{error}"))
    }
}

fn request(source: Source, isa: Isa) -> Request {
    Request { source, isa, debug: Debug::VALIDATE, is_memory_padded: true }
}

/// Lends `write` a new builder and an arena.
pub fn build<R>(write: impl FnOnce(&Builder, Arena) -> R) -> R {
    let mut bytes: Box<[MaybeUninit<u8>]> = Box::new_uninit_slice(ARENA_BYTES);
    let mut arena = Arena::new(&mut bytes);
    write(&Builder::new(&mut arena, MAX_INSTRUCTIONS).expect("the arena is ample"), arena)
}

/// Lends `look` the module that `text` spells, and an arena.
pub fn with_parsed<R>(text: &str, look: impl FnOnce(&Module, Arena) -> R) -> Result<R, ParseError> {
    build(|builder, mut arena| {
        parse(text, builder, arena.scope())?;
        Ok(builder.inspect(|module| look(module, arena)))
    })
}
