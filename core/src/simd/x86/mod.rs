//! Encodes allocated machine code for AVX2, AVX-512 and IMCI.
//!
//! `rbx` points at the frame. `rax`, `rdx`, the last vector register, `k0` and `k7` are the encoder's own, and hold
//! nothing from one machine instruction to the next. Cold paths follow the code, and data follows them.

mod assembler;
mod imci;
mod linkage;
mod scalar;
mod vector;

use super::Target;
use super::machine::{BASE, Code, File, Home, INDEX, Inst, Location, Move, Opcode, Physical, RESULT, Reg};
use crate::abi::{KERNEL_ALIGNMENT, MEMORY_PADDING};
use crate::ir::Type;
use crate::storage::{Arena, Exhausted, List};
use assembler::{Assembler, Label, Operand};

const RAX: u8 = 0;
const RCX: u8 = 1;
const RDX: u8 = 2;
const RBX: u8 = 3;
const RSP: u8 = 4;
const RSI: u8 = 6;
const RDI: u8 = 7;
const LOOP_ALIGNMENT: usize = 32;
/// The most that one machine instruction or move becomes, with its cold path and its spill.
const MAX_INST_BYTES: usize = 96;

pub const FRAME: Physical = Physical(RBX);

/// The registers of a file that allocation may use, as bits.
pub fn allocatable(target: Target, file: File) -> u64 {
    match file {
        File::General => 0xffff & !(1 << RAX | 1 << RDX | 1 << RBX | 1 << RSP),
        File::Vector => (1 << (target.vector_registers() - 1)) - 1,
        File::Mask if target.has_mask_registers() => 0b0111_1110,
        File::Mask => 0,
    }
}

pub struct Encoded<'a> {
    pub bytes: &'a [u8],
    /// Where the data starts.
    pub code_bytes: u32,
    pub instructions: u32,
}

/// Code that was put off until after the usual paths.
#[derive(Clone, Copy)]
enum Cold {
    /// The sequence of the `If` at this position.
    Arm(usize),
    /// What the `Window` at this position does out of range.
    Window { position: usize, resume: Label },
}

/// The label of a machine instruction has its position as its number.
struct Encoder<'a, 's> {
    asm: Assembler<'a, 's>,
    code: &'s Code<'s>,
    target: Target,
    cold: List<'s, Cold>,
    constants: Label,
    tables: Label,
    exit: Label,
    copy_window: Label,
}

/// The entry point comes first, as `abi::KernelEntry`.
pub fn encode<'a>(code: &Code, tables: &[u8], arena: &mut Arena<'a>) -> Result<Encoded<'a>, Exhausted> {
    let len = code.insts.len();
    let room = (len + code.moves.len() + 16) * MAX_INST_BYTES + code.constants.len() + tables.len();
    let bytes = arena.list(room.min(arena.remaining() / 8), "machine code")?;
    let arena = &mut arena.scope();
    let mut asm = Assembler::new(bytes, len, arena)?;
    let [constants, tables_label, exit, copy_window] = [(); 4].map(|()| asm.new_label());
    let cold = arena.list(len, "cold paths")?;
    let mut encoder =
        Encoder { asm, code, target: code.target, cold, constants, tables: tables_label, exit, copy_window };

    let functions =
        core::iter::successors(Some(0), |&start| Some(code.insts[start].link() + 1).filter(|&next| next < len));
    for is_entry in [true, false] {
        for start in functions.clone().filter(|&start| (code.insts[start].size == Type::Bool) == is_entry) {
            encoder.function(start, is_entry)?;
        }
    }
    encoder.cold_paths()?;

    let mut asm = encoder.asm;
    let (code_bytes, instructions) = (asm.bytes.len() as u32, asm.instructions);
    asm.align(KERNEL_ALIGNMENT);
    asm.bind(constants);
    asm.raw(&code.constants);
    asm.bind(tables_label);
    if !tables.is_empty() {
        asm.raw(tables);
        asm.raw(&[0; MEMORY_PADDING]);
    }
    Ok(Encoded { bytes: asm.finish()?, code_bytes, instructions })
}

fn label(position: usize) -> Label {
    Label(position as u32)
}

impl Encoder<'_, '_> {
    fn function(&mut self, start: usize, is_entry: bool) -> Result<(), Exhausted> {
        self.asm.bind(label(start));
        if is_entry {
            self.prologue();
        }
        // Only a function's last instruction returns, so that is where control falls to.
        self.sequence(start, false)?;
        if is_entry {
            self.epilogue()
        } else {
            self.asm.op(&[0xc3])
        }
        Ok(())
    }

    fn cold_paths(&mut self) -> Result<(), Exhausted> {
        let mut copies_windows = false;
        while let Some(cold) = self.cold.pop() {
            match cold {
                Cold::Arm(branch) => {
                    self.asm.bind(label(branch));
                    self.sequence(branch, true)?;
                }
                Cold::Window { position, resume } => {
                    self.window_out_of_range(position, resume);
                    copies_windows = true;
                }
            }
        }
        if copies_windows {
            self.window_copier();
        }
        Ok(())
    }

    /// Whether a jump from `position` to `block` leaves the loop that the block holds at its end.
    fn leaves_loop(&self, block: usize, position: usize) -> bool {
        let last = &self.code.insts[self.code.insts[block].link() - 1];
        last.opcode == Opcode::End && self.code.insts[last.link()].opcode == Opcode::Loop && last.link() < position
    }

    /// The first instruction from `start` on that makes code, unless a move from `next_move` on comes before it.
    fn next_without_moves(&self, start: usize, next_move: usize) -> Option<usize> {
        let code = self.code;
        let found =
            (start..code.insts.len()).find(|&at| !matches!(code.insts[at].opcode, Opcode::Arg | Opcode::Dead))?;
        code.moves.get(next_move).is_none_or(|pending| pending.before as usize > found).then_some(found)
    }

    fn first_move_from(&self, position: usize) -> usize {
        self.code.moves.partition_point(|pending| (pending.before as usize) < position)
    }

    /// All that is inside a construct.
    fn sequence(&mut self, construct: usize, is_cold: bool) -> Result<(), Exhausted> {
        let code = self.code;
        let (mut position, mut next_move) = (construct + 1, self.first_move_from(construct));
        while position < code.insts[construct].link() {
            while let Some(pending) = code.moves.get(next_move).filter(|pending| pending.before as usize <= position) {
                self.make_move(pending);
                next_move += 1;
            }
            let inst = &code.insts[position];
            match inst.opcode {
                Opcode::If { condition, cold } => {
                    let (end, last) = (inst.link(), &code.insts[inst.link() - 1]);
                    let only_jumps = last.opcode == Opcode::Jump
                        && code.insts[position + 1..end - 1]
                            .iter()
                            .all(|inst| matches!(inst.opcode, Opcode::Arg | Opcode::Dead));
                    let has_moves = code.moves.get(next_move).is_some_and(|pending| (pending.before as usize) < end);
                    let then = self.next_without_moves(end + 1, next_move);
                    let falls_out = |&repeat: &usize| {
                        code.insts[repeat].opcode == Opcode::Repeat && code.insts[last.link()].link() == repeat + 2
                    };
                    if let Some(repeat) = then.filter(|_| only_jumps && !has_moves).filter(falls_out) {
                        self.asm.jump_if(condition.negated().0, label(code.insts[repeat].link()));
                        position = repeat;
                    } else if only_jumps && !has_moves {
                        self.asm.jump_if(condition.0, label(code.insts[last.link()].link()));
                        position = end;
                    } else if cold
                        || only_jumps
                        || (last.opcode == Opcode::Jump && self.leaves_loop(last.link(), position))
                    {
                        self.asm.jump_if(condition.0, label(position));
                        self.cold.push(Cold::Arm(position))?;
                        (position, next_move) = (end, self.first_move_from(end));
                    } else {
                        self.asm.jump_if(condition.negated().0, label(end));
                    }
                }
                Opcode::Loop => {
                    // An in-order core would spend longer on the padding than it saves.
                    if !is_cold && self.target != Target::Imci {
                        self.asm.align(LOOP_ALIGNMENT);
                    }
                    self.asm.bind(label(position));
                }
                Opcode::End if code.insts[inst.link()].opcode != Opcode::Loop => self.asm.bind(label(position)),
                Opcode::Jump => self.asm.jump(label(code.insts[inst.link()].link())),
                Opcode::Repeat => self.asm.jump(label(inst.link())),
                Opcode::Dead => {}
                _ => self.operation(position, inst)?,
            }
            position += 1;
        }
        Ok(())
    }

    fn operation(&mut self, position: usize, inst: &Inst) -> Result<(), Exhausted> {
        match inst.opcode {
            Opcode::Function | Opcode::Block | Opcode::End | Opcode::Arg | Opcode::Param | Opcode::Return => {}
            Opcode::Window => {
                let resume = self.window(position, inst);
                self.cold.push(Cold::Window { position, resume })?;
            }
            _ if self.scalar(inst).is_some() => {}
            _ if self.target == Target::Imci => self.imci(inst),
            _ => self.vector(inst),
        }
        let (result, place) = (inst.operands[RESULT], inst.places[RESULT]);
        if place != Physical::MEMORY && self.code.regs[result.0 as usize].home != Home::Nowhere {
            self.store_register(place, self.home(result));
        }
        Ok(())
    }

    fn home(&self, reg: Reg) -> Operand {
        match self.code.regs[reg.0 as usize].home {
            Home::Constant(offset) => Operand::Near(self.constants, offset as i32),
            Home::Slot(displacement) => Operand::at(RBX, displacement),
            Home::Nowhere => unreachable!("a value is read from a home that it does not have"),
        }
    }

    /// An operand that may be in memory.
    fn operand(&self, inst: &Inst, position: usize) -> Operand {
        match inst.places[position] {
            Physical::MEMORY if inst.operands[position] == Reg::FETCHED => self.address(inst),
            Physical::MEMORY => self.home(inst.operands[position]),
            place => Operand::Register(place.number()),
        }
    }

    fn address(&self, inst: &Inst) -> Operand {
        let index = (inst.operands[INDEX] != Reg::NONE).then(|| (inst.places[INDEX].number(), inst.shift));
        Operand::Memory { base: inst.places[BASE].number(), index, displacement: inst.displacement }
    }

    fn make_move(&mut self, &Move { from, to, .. }: &Move) {
        match (from, to) {
            (Location::In(from), Location::In(to)) => self.load_register(to, Operand::Register(from.number())),
            (Location::HomeOf(from), Location::In(to)) => self.load_register(to, self.home(from)),
            (Location::In(from), Location::HomeOf(to)) => self.store_register(from, self.home(to)),
            (Location::HomeOf(from), Location::HomeOf(to)) => {
                let via = match self.code.regs[to.0 as usize].file {
                    File::Vector => Physical(File::Vector.first() + self.spare_vector()),
                    file => Physical(file.first()),
                };
                self.load_register(via, self.home(from));
                self.store_register(via, self.home(to));
            }
        }
    }

    fn load_register(&mut self, to: Physical, from: Operand) {
        match to.file() {
            File::General => self.mov(true, to.number(), from),
            File::Vector => self.move_vector(to.number(), from),
            File::Mask => self.move_mask(to.number(), from),
        }
    }

    fn store_register(&mut self, from: Physical, to: Operand) {
        match from.file() {
            File::General => self.store(Type::B64, to, from.number()),
            File::Vector => self.store_vector(to, from.number(), self.target.vector_bytes(), 0),
            File::Mask => self.store_mask(to, from.number()),
        }
    }
}
