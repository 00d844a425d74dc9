//! All that stands outside functions.

use spirv::{Capability, ExecutionMode, ExecutionModel, Op};

use super::error::{Cause, Result, require};
use super::ids::{Definition, InstructionSet};
use super::origin::PRINTF;
use super::reader::{HEADER_WORDS, Instruction, Operands};
use super::translator::Translator;

/// What the module says about the entry point that was asked for.
#[derive(Default)]
pub(super) struct EntryPoint {
    function: Option<u32>,
    /// Where its `OpEntryPoint` is.
    position: usize,
    /// Where its `LocalSize` or `LocalSizeId` is.
    size_mode: Option<usize>,
    /// The constant decorated as `WorkgroupSize`, which overrides that.
    pub size_constant: Option<u32>,
    pub group_size: [u32; 3],
    /// Whether no float operation may be rearranged.
    pub is_exact: bool,
    /// Whether 32-bit denormals must be kept.
    pub keeps_denormals: bool,
    /// Whether it declares `FloatControls2`.
    pub has_fast_math_modes: bool,
    pub tests_early: bool,
    pub may_lay_out_shared: bool,
    /// How much of shared memory starts as zero.
    pub cleared_shared_bytes: u32,
}

/// Whether the instruction can be skipped wherever it stands.
pub(super) fn is_ignored(op: Op) -> bool {
    use Op::*;
    matches!(op, Nop | Line | NoLine | Source | SourceContinued | SourceExtension | Name | MemberName | String)
        || matches!(op, ModuleProcessed | Extension | MemoryModel | ExtInstWithForwardRefsKHR | DecorationGroup)
        || matches!(op, DecorateId | DecorateString | MemberDecorateString | AssumeTrueKHR)
}

impl<'a> Translator<'a, '_, '_> {
    pub(super) fn read_declarations(&mut self) -> Result {
        let mut cursor = HEADER_WORDS;
        while cursor < self.binary.words.len() {
            let instruction = self.read(&mut cursor)?;
            if instruction.op == Op::Function {
                self.declare_function(instruction.operands, cursor)?;
                while self.read(&mut cursor)?.op != Op::FunctionEnd {}
            } else {
                self.declare(instruction)?;
            }
        }
        Ok(())
    }

    fn declare(&mut self, instruction: Instruction) -> Result {
        use Op::*;
        let operands = instruction.operands;
        match instruction.op {
            Capability => self.declare_capability(operands),
            ExtInstImport => self.import(operands),
            EntryPoint => self.declare_entry_point(operands),
            ExecutionMode | ExecutionModeId => self.declare_mode(operands),
            Decorate | MemberDecorate | GroupDecorate | GroupMemberDecorate => self.annotate(instruction),
            TypeVoid
            | TypeBool
            | TypeInt
            | TypeFloat
            | TypeVector
            | TypeMatrix
            | TypeCooperativeMatrixKHR
            | TypeArray
            | TypeRuntimeArray
            | TypeStruct
            | TypePointer
            | TypeForwardPointer
            | TypeFunction
            | TypeImage
            | TypeSampler
            | TypeSampledImage
            | TypeAccelerationStructureKHR
            | TypeRayQueryKHR => self.declare_type(instruction),
            Variable => self.declare_variable(operands),
            ExtInst if self.is_ignored_extension(operands)? => Ok(()),
            op if is_ignored(op) => Ok(()),
            _ => self.declare_constant(instruction),
        }
    }

    pub(super) fn is_ignored_extension(&self, operands: Operands) -> Result<bool> {
        let [_, _, set] = operands.take()?;
        match self.ids.get(set) {
            Definition::Import(InstructionSet::Ignored | InstructionSet::Printf) => Ok(true),
            Definition::Import(InstructionSet::Glsl) => Ok(false),
            _ => Cause::Id(set, "GLSL.std.450 or a non-semantic instruction set").into(),
        }
    }

    fn declare_capability(&mut self, operands: Operands) -> Result {
        let [number] = operands.take()?;
        let capability = Capability::from_u32(number).ok_or(Cause::Unknown("capability", number))?;
        self.entry.has_fast_math_modes |= capability == Capability::FloatControls2;
        self.entry.may_lay_out_shared |= matches!(
            capability,
            Capability::WorkgroupMemoryExplicitLayoutKHR
                | Capability::WorkgroupMemoryExplicitLayout8BitAccessKHR
                | Capability::WorkgroupMemoryExplicitLayout16BitAccessKHR
        );
        self.discards.forbids_lingering |= capability == Capability::PhysicalStorageBufferAddresses;
        if (self.options.accepts)(capability) { Ok(()) } else { Cause::Capability(capability).into() }
    }

    fn import(&mut self, operands: Operands) -> Result {
        let ([id], name) = operands.split()?;
        let set = if name.string().eq(*b"GLSL.std.450") {
            InstructionSet::Glsl
        } else if name.string().eq(*PRINTF) {
            InstructionSet::Printf
        } else if ["NonSemantic.", "DebugInfo", "OpenCL.DebugInfo."].iter().any(|start| name.string_starts_with(start))
        {
            InstructionSet::Ignored
        } else {
            InstructionSet::Unknown
        };
        self.ids.define(id, Definition::Import(set))
    }

    fn declare_entry_point(&mut self, operands: Operands) -> Result {
        let ([model, function], name) = operands.split()?;
        let is_wanted =
            model == self.options.model as u32 && name.string().eq(self.options.entry_point.iter().copied());
        if is_wanted && self.entry.function.is_none() {
            (self.entry.function, self.entry.position) = (Some(function), self.position);
        }
        Ok(())
    }

    /// The ids of the variables that the entry point lists.
    pub(super) fn listed_variables(&self) -> Result<&'a [u32]> {
        let name = self.binary.read(&mut { self.entry.position })?.operands.split::<2>()?.1;
        Ok(name.0.get(name.string().count() / 4 + 1..).unwrap_or_default())
    }

    fn declare_mode(&mut self, operands: Operands) -> Result {
        use ExecutionMode::*;
        let [function, mode] = operands.take()?;
        match ExecutionMode::from_u32(mode).filter(|_| self.entry.function == Some(function)) {
            Some(LocalSize | LocalSizeId) => self.entry.size_mode = Some(self.position),
            Some(SignedZeroInfNanPreserve | ContractionOff | FPFastMathDefault) => self.entry.is_exact = true,
            Some(DenormPreserve) => self.entry.keeps_denormals |= operands.take()? == [32],
            Some(EarlyFragmentTests) => self.entry.tests_early = true,
            Some(mode @ (DenormFlushToZero | RoundingModeRTZ | OriginLowerLeft | PixelCenterInteger)) => {
                return Cause::ExecutionMode(mode).into();
            }
            _ => {}
        }
        Ok(())
    }

    /// Settles the group's size, and gives the index of the entry point's function.
    pub(super) fn resolve_entry_point(&mut self) -> Result<u32> {
        self.position = HEADER_WORDS;
        let function = self.function(self.entry.function.ok_or(Cause::NoEntryPoint)?)?;
        let size = self.group_size()?;
        require(!size.contains(&0), "the workgroup size is zero")?;
        if let Some((_, most)) = size.into_iter().zip(self.options.max_group_size).find(|(size, most)| size > most) {
            return Cause::Limit("a side of the workgroup", most).into();
        }
        if size.into_iter().map(u128::from).product::<u128>() > self.options.max_invocations.into() {
            return Cause::Limit("the number of invocations in a workgroup", self.options.max_invocations).into();
        }
        self.entry.group_size = size;
        Ok(function)
    }

    pub(super) fn is_compute(&self) -> bool {
        self.options.model == ExecutionModel::GLCompute
    }

    fn group_size(&mut self) -> Result<[u32; 3]> {
        if !self.is_compute() {
            return Ok([1; 3]);
        }
        if let Some(constant) = self.entry.size_constant {
            let sides = self.integers(constant)?;
            require(sides.len() == 3, "WorkgroupSize does not have three components")?;
            return Ok([0, 1, 2].map(|axis| self.b.as_constant(sides[axis]).unwrap_or(0) as u32));
        }
        let mut cursor = self.entry.size_mode.ok_or(Cause::Invalid("the entry point has no workgroup size"))?;
        let [_, mode, x, y, z] = self.read(&mut cursor)?.operands.take()?;
        if mode == ExecutionMode::LocalSize as u32 {
            return Ok([x, y, z]);
        }
        Ok([self.constant_u32(x)?, self.constant_u32(y)?, self.constant_u32(z)?])
    }
}
