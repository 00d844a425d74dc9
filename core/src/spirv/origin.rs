//! What a module's debug information says of an instruction, for reports. Each question reads the module anew.

use core::fmt::{self, Write};

use spirv::Op;

use super::dispatch::{is_atomic, within};
use super::reader::{Binary, HEADER_WORDS, Instruction, Operands};

pub(super) const PRINTF: &[u8; 23] = b"NonSemantic.DebugPrintf";
const DEBUG_INFO: &[u8; 32] = b"NonSemantic.Shader.DebugInfo.100";
/// Its instruction that gives a line.
const DEBUG_LINE: u32 = 103;
/// How many definitions are followed from a pointer to its variable.
const MAX_STEPS: usize = 32;

/// A module, in the host's byte order.
#[derive(Clone, Copy)]
pub struct Origins<'a>(pub &'a [u32]);

/// A string of the module.
#[derive(Clone, Copy)]
pub struct Text<'a>(Operands<'a>);

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bytes = &zerocopy::IntoBytes::as_bytes(self.0.0)[..self.0.string().count()];
        bytes.utf8_chunks().try_for_each(|chunk| {
            f.write_str(chunk.valid())?;
            chunk.invalid().iter().try_for_each(|_| f.write_char(char::REPLACEMENT_CHARACTER))
        })
    }
}

impl<'a> Origins<'a> {
    /// With their positions, up to the first that is broken.
    pub(super) fn instructions(self) -> impl Iterator<Item = (usize, Instruction<'a>)> {
        let (binary, mut cursor) = (Binary { words: self.0, id_bound: 0 }, HEADER_WORDS);
        core::iter::from_fn(move || Some((cursor, binary.read(&mut cursor).ok()?)))
    }

    fn at(self, position: usize) -> Option<Instruction<'a>> {
        Binary { words: self.0, id_bound: 0 }.read(&mut { position }).ok()
    }

    /// The rest of the first instruction of a kind whose operands start so.
    fn find(self, op: Op, start: &[u32]) -> Option<Operands<'a>> {
        let mut alike = self.instructions().filter(|(_, instruction)| instruction.op == op);
        alike.find_map(|(_, instruction)| instruction.operands.0.strip_prefix(start).map(Operands))
    }

    /// The instruction of one of these kinds that has this result, with its type and its later operands.
    fn value(self, id: u32, is_kind: impl Fn(Op) -> bool) -> Option<(Op, u32, &'a [u32])> {
        self.instructions().find_map(|(_, Instruction { op, operands })| match *operands.0 {
            [ty, result, ref rest @ ..] if result == id && is_kind(op) => Some((op, ty, rest)),
            _ => None,
        })
    }

    fn constant(self, id: u32) -> Option<u32> {
        self.value(id, |op| op == Op::Constant)?.2.first().copied()
    }

    fn text(self, op: Op, start: &[u32]) -> Option<Text<'a>> {
        self.find(op, start).filter(|text| text.string().next().is_some()).map(Text)
    }

    fn import(self, name: &[u8]) -> Option<u32> {
        let heading = self.instructions().take_while(|(_, instruction)| instruction.op != Op::MemoryModel);
        let imports = heading.filter(|(_, instruction)| instruction.op == Op::ExtInstImport);
        let mut named = imports.filter_map(|(_, import)| import.operands.split().ok());
        named.find(|(_, rest)| rest.string().eq(name.iter().copied())).map(|([id], _)| id)
    }

    /// Whether it may use `debugPrintfEXT`.
    pub fn prints(self) -> bool {
        self.import(PRINTF).is_some()
    }

    pub fn format_of_print(self, position: usize) -> Option<Text<'a>> {
        self.text(Op::String, self.at(position)?.operands.0.get(4..5)?)
    }

    /// The file, if it has a name, and the line.
    pub fn line(self, position: usize) -> Option<(Option<Text<'a>>, u32)> {
        let debug_info = self.import(DEBUG_INFO);
        let is_line = |&(_, Instruction { op, operands }): &(usize, Instruction)| match (op, operands.0) {
            (Op::ExtInst, &[_, _, set, number, ..]) => Some(set) == debug_info && number == DEBUG_LINE,
            _ => matches!(op, Op::Line | Op::NoLine | Op::FunctionEnd),
        };
        let (_, last) = self.instructions().take_while(|&(at, _)| at < position).filter(is_line).last()?;
        let (file, line) = match (last.op, last.operands.0) {
            (Op::Line, &[file, line, ..]) => (file, line),
            (Op::ExtInst, &[_, _, _, _, source, line, ..]) => {
                (*self.value(source, |op| op == Op::ExtInst)?.2.get(2)?, self.constant(line)?)
            }
            _ => return None,
        };
        Some((self.text(Op::String, &[file]), line))
    }

    /// Whether the instruction may write memory, rather than only read it.
    pub fn writes(self, position: usize) -> bool {
        self.at(position).is_some_and(|Instruction { op, .. }| {
            matches!(op, Op::Store | Op::ImageWrite | Op::CooperativeMatrixStoreKHR | Op::ImageTexelPointer)
                || (is_atomic(op) && op != Op::AtomicLoad)
        })
    }

    /// Whether the instruction reaches a texel.
    pub fn uses_image(self, position: usize) -> bool {
        let wanted = [Op::ImageFetch, Op::ImageRead, Op::ImageWrite, Op::ImageTexelPointer];
        self.at(position).is_some_and(|instruction| wanted.contains(&instruction.op))
    }

    /// The id of the variable that the instruction reaches, and the names of that and of the member in it.
    pub fn variable(self, position: usize) -> Option<(u32, [Option<Text<'a>>; 2])> {
        let Instruction { op, operands } = self.at(position)?;
        let has_no_result =
            matches!(op, Op::Store | Op::CopyMemory | Op::ImageWrite | Op::AtomicStore | Op::CooperativeMatrixStoreKHR);
        let (mut id, mut member) = (*operands.0.get(if has_no_result { 0 } else { 2 })?, None);
        let leads_back = |op| {
            within(op, Op::ImageTexelPointer, Op::Load)
                || within(op, Op::AccessChain, Op::PtrAccessChain)
                || matches!(op, Op::Image | Op::SampledImage | Op::CopyObject)
        };
        for _ in 0..MAX_STEPS {
            let Some((op, _, &[base, ref indices @ ..])) = self.value(id, leads_back) else { break };
            member = indices.first().filter(|_| op == Op::AccessChain).and_then(|&index| self.constant(index));
            id = base;
        }
        let pointer = self.value(id, |op| op == Op::Variable).and_then(|(_, ty, _)| self.find(Op::TypePointer, &[ty]));
        let member = member.zip(pointer.and_then(|pointer| pointer.0.get(1)));
        Some((
            id,
            [self.text(Op::Name, &[id]), member.and_then(|(member, &ty)| self.text(Op::MemberName, &[ty, member]))],
        ))
    }
}
