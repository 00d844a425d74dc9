//! A module on its way through the passes.

use core::fmt::Write;
use core::mem::MaybeUninit;

use super::bounds::{IR_BYTES_PER_INST, Phase};
use super::{Debug, Error, Request, Source};
use crate::ir::text::{self, ParseError};
use crate::ir::{Builder, Invalid, Module, Op, Scoping, validate};
use crate::kernels::raster::Linkage;
use crate::spirv;
use crate::storage::{Arena, Exhausted, List};

pub struct Program<'a, 'w> {
    pub module: Module<'w>,
    /// What the two modules leave of the workspace.
    arena: Arena<'w>,
    pub debug: Debug,
    /// Whether it has been put into SSA form, and its functions inlined.
    pub is_joined: bool,
    pub linkage: Linkage,
    listing: &'a mut dyn Write,
    builder: Builder<'w>,
    capacity: usize,
    /// Of the current phase, under [`Debug::BOUNDS`].
    bound: usize,
}

impl<'a, 'w> Program<'a, 'w> {
    /// Workspace for each instruction of capacity: two modules, and the tables of the hungriest phase.
    pub const BYTES_PER_INST: usize = IR_BYTES_PER_INST + 800;

    pub fn read(
        request: &Request,
        workspace: &'w mut [MaybeUninit<u8>],
        listing: &'a mut dyn Write,
    ) -> Result<Self, Error> {
        let capacity = workspace.len() / Self::BYTES_PER_INST;
        let mut arena = Arena::new(workspace);
        let mut program = Self {
            module: Module::new(&mut arena, capacity)?,
            builder: Builder::new(&mut arena, capacity)?,
            arena,
            debug: request.debug,
            is_joined: false,
            linkage: Linkage::NONE,
            listing,
            capacity,
            bound: usize::MAX,
        };
        program.declare(Phase::Reading, request.source.words());
        let (builder, mut arena) = (&program.builder, program.arena.scope().at_most(program.bound));
        match request.source {
            Source::Spirv { words, options } | Source::Stage { shader: Some((words, options)), .. } => {
                spirv::translate(words, &options, request.isa.subgroup_size(), builder, arena.scope()).map_err(
                    |error| match error {
                        spirv::Error::Exhausted(what) => Error::Workspace(what),
                        error => Error::Spirv(error),
                    },
                )?;
            }
            Source::IrText(text) => text::parse(text, builder, arena.scope()).map_err(|error| match error {
                ParseError::Exhausted(what) => Error::Workspace(what),
                error => Error::Text(error),
            })?,
            Source::Raster(kernel) => kernel.build(builder, request.isa.subgroup_size()),
            Source::Stage { shader: None, .. } => {
                builder.begin_function(0);
                builder.ret();
                builder.end();
            }
            Source::Transfer(transfer) => transfer.build(builder),
            Source::KnownAnswers(answers) => answers.build(builder),
            Source::ImageTransfer(transfer) => transfer.build(builder),
            Source::RowCopy(kernel) => kernel.build(builder),
        }
        builder.finish(&mut program.module)?;
        program.list(Debug::PASSES, "reading");
        if request.debug.contains(Debug::VALIDATE) {
            program.validate("reading", Scoping::Loose)?;
        }
        Ok(program)
    }

    pub fn begin(&mut self, phase: Phase) {
        self.declare(phase, self.module.insts().len());
    }

    pub fn declare(&mut self, phase: Phase, size: usize) {
        if self.debug.contains(Debug::BOUNDS) {
            self.bound = phase.declare(size);
            _ = writeln!(self.listing, "; {phase:?} declares {} bytes", self.bound);
        }
    }

    /// What the bound leaves beside the IR.
    fn table_bytes(&self) -> usize {
        self.bound.saturating_sub(self.module.insts().len() * IR_BYTES_PER_INST)
    }

    /// The module, room for tables until the next pass, and the listing.
    pub fn parts(&mut self) -> (&Module<'w>, Arena<'_>, &mut dyn Write) {
        let bytes = self.table_bytes();
        (&self.module, self.arena.scope().at_most(bytes), self.listing)
    }

    /// The module, and room for its code and the tables that make it.
    pub fn finish(self) -> (Module<'w>, Arena<'w>) {
        let bytes = self.table_bytes();
        (self.module, self.arena.at_most(bytes))
    }

    /// Room for code that several rounds of passes take turns to write.
    pub fn code_list(&mut self) -> Result<List<'w, u8>, Exhausted> {
        self.arena.list(self.arena.remaining() / 8, "machine code")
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
        let bytes = self.table_bytes();
        if !pass(&self.module, &self.builder, self.arena.scope().at_most(bytes))? {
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
