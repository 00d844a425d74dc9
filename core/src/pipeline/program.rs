//! A module on its way through the passes.

use core::fmt::Write;
use core::mem::MaybeUninit;

use super::{Debug, Error, Request, Source};
use crate::ir::text::{self, ParseError};
use crate::ir::{Builder, Invalid, Module, Op, Scoping, validate};
use crate::kernels::raster::Linkage;
use crate::spirv;
use crate::storage::{Arena, Exhausted};

pub struct Program<'a, 'w> {
    pub module: Module<'w>,
    /// What the two modules leave of the workspace. Each pass has all of it.
    pub arena: Arena<'w>,
    pub debug: Debug,
    /// Whether it has been put into SSA form, and its functions inlined.
    pub is_joined: bool,
    pub linkage: Linkage,
    pub listing: &'a mut dyn Write,
    builder: Builder<'w>,
    capacity: usize,
}

impl<'a, 'w> Program<'a, 'w> {
    /// Workspace for each instruction of capacity: two modules, and the tables of the hungriest stage.
    pub const BYTES_PER_INST: usize = Module::BYTES_PER_INST + Builder::BYTES_PER_INST + 800;

    pub fn read(
        request: &Request,
        workspace: &'w mut [MaybeUninit<u8>],
        listing: &'a mut dyn Write,
    ) -> Result<Self, Error> {
        let capacity = workspace.len() / Self::BYTES_PER_INST;
        let mut arena = Arena::new(workspace);
        let (mut module, builder) = (Module::new(&mut arena, capacity)?, Builder::new(&mut arena, capacity)?);
        match request.source {
            Source::Spirv { words, options } | Source::Stage { shader: Some((words, options)), .. } => {
                spirv::translate(words, &options, request.isa.subgroup_size(), &builder, arena.scope()).map_err(
                    |error| match error {
                        spirv::Error::Exhausted(what) => Error::Workspace(what),
                        error => Error::Spirv(error),
                    },
                )?;
            }
            Source::IrText(text) => text::parse(text, &builder, arena.scope()).map_err(|error| match error {
                ParseError::Exhausted(what) => Error::Workspace(what),
                error => Error::Text(error),
            })?,
            Source::Raster(kernel) => kernel.build(&builder, request.isa.subgroup_size()),
            Source::Stage { shader: None, .. } => {
                builder.begin_function(0);
                builder.ret();
                builder.end();
            }
            Source::Transfer(transfer) => transfer.build(&builder),
            Source::KnownAnswers(answers) => answers.build(&builder),
            Source::ImageTransfer(transfer) => transfer.build(&builder),
            Source::RowCopy(kernel) => kernel.build(&builder),
        }
        builder.finish(&mut module)?;
        let mut program = Self {
            module,
            arena,
            debug: request.debug,
            is_joined: false,
            linkage: Linkage::NONE,
            listing,
            builder,
            capacity,
        };
        program.list(Debug::PASSES, "reading");
        if request.debug.contains(Debug::VALIDATE) {
            program.validate("reading", Scoping::Loose)?;
        }
        Ok(program)
    }

    /// Takes the module out of the way of the passes, so that they can start from it more than once.
    pub fn set_aside(&mut self) -> Result<Module<'w>, Exhausted> {
        Ok(core::mem::replace(&mut self.module, Module::new(&mut self.arena, self.capacity)?))
    }

    pub fn has(&self, op: Op) -> bool {
        self.module.contains(|inst| inst.op == op)
    }

    pub fn run(
        &mut self,
        name: &'static str,
        pass: impl FnOnce(&Module<'w>, &Builder<'w>, Arena) -> Result<(), Exhausted>,
    ) -> Result<(), Error> {
        self.try_run(name, |source, out, arena| pass(source, out, arena).map(|()| true)).map(drop)
    }

    /// Runs a pass that tells whether it built anything.
    pub fn try_run(
        &mut self,
        name: &'static str,
        pass: impl FnOnce(&Module<'w>, &Builder<'w>, Arena) -> Result<bool, Exhausted>,
    ) -> Result<bool, Error> {
        if !pass(&self.module, &self.builder, self.arena.scope())? {
            return Ok(false);
        }
        self.builder.finish(&mut self.module)?;
        self.list(Debug::PASSES, name);
        if self.debug.contains(Debug::VALIDATE) {
            self.validate(name, Scoping::Strict)?;
        }
        Ok(true)
    }

    pub fn list(&mut self, when: Debug, after: &str) {
        if self.debug.contains(when) {
            // A listing that cannot be written is no reason to fail a compile.
            _ = write!(self.listing, "; after {after}\n{}", self.module);
        }
    }

    fn validate(&mut self, after: &'static str, scoping: Scoping) -> Result<(), Error> {
        validate(&self.module, scoping, self.arena.scope()).map_err(|fault| match fault {
            Invalid::Exhausted(what) => Error::Workspace(what),
            fault => Error::Invalid { after, fault },
        })
    }
}
