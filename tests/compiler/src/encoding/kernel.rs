//! A small kernel around what is being judged: an empty function, and then the entry point.

use std::mem::offset_of;

use arbitrary::Unstructured;
use scoria_core::abi::Isa;
use scoria_core::ir::Type;
use scoria_core::simd::frame::Header;
use scoria_core::simd::machine::{Code, File, Home, Inst, Move, Opcode, Reg, RegInfo};
use scoria_core::simd::{Target, x86};
use scoria_core::storage::Arena;

use super::Verdict;
use super::draw::{self, POOL_VECTORS, Place};
use super::notation::{self, Term, Terms};
use crate::Decoded;

const ARENA_BYTES: usize = 120 << 10;
const TABLES: &[u8] = b"the tables";

/// System V passes the arguments in `rdi`, `rsi` and `rdx`. 8064 is the MXCSR that a processor starts with.
const PROLOGUE: &str = "push rbx; push rbp; push r12; push r13; push r14; push r15; lea rbx, [rdx+$slots];
    mov m64[rbx+$arguments], rdi; mov m64[rbx+$run], rsi; mov m64[rbx+$stack], rsp;
    stmxcsr m32[rbx+$callers]; $set; ldmxcsr m32[rbx+$mode]";
const SET_MODE: &str = "mov m32[rbx+$mode], 8064";
/// The card must keep all but the bits for rounding and flushing, which are 0xe040.
const SET_MODE_ON_THE_CARD: &str = "mov eax, m32[rbx+$callers]; and eax, -57409; mov m32[rbx+$mode], eax";
const EPILOGUE: &str = "exit: mov rsp, m64[rbx+$stack]; ldmxcsr m32[rbx+$callers];
    pop r15; pop r14; pop r13; pop r12; pop rbp; pop rbx; $clean; ret; callee: ret";

pub struct Kernel {
    pub target: Target,
    pub insts: Vec<Inst>,
    pub moves: Vec<Move>,
    pub terms: Terms,
    regs: Vec<RegInfo>,
    slot_bytes: u32,
}

impl Kernel {
    pub fn new(target: Target, size: Type, u: &mut Unstructured) -> Self {
        let mut terms = Terms::new(target, size == Type::B64);
        let slot_bytes = 64 * draw::edgy(u, 0..=1 << 24) as u32;
        terms.text("slots", slot_bytes);
        terms.text("arguments", offset_of!(Header, arguments));
        terms.text("run", offset_of!(Header, run));
        terms.text("stack", offset_of!(Header, stack_pointer));
        terms.text("callers", offset_of!(Header, callers_float_mode));
        terms.text("mode", offset_of!(Header, float_mode));
        terms.text("tables", format!("data+{}", POOL_VECTORS * target.vector_bytes()));
        terms.set("t", Term::Memory(format!("rbx+{}", offset_of!(Header, transit)), 512));
        terms.text("set", terms.expand(if target == Target::Imci { SET_MODE_ON_THE_CARD } else { SET_MODE }));
        terms.text("clean", if target == Target::Imci { "" } else { "vzeroupper" });
        let mut insts =
            vec![structural(Opcode::Function, 2), structural(Opcode::Return, 0), structural(Opcode::End, 0)];
        insts.push(Inst::new(Opcode::Function, Type::Bool, &[]));
        Self { target, insts, moves: Vec::new(), terms, regs: Vec::new(), slot_bytes }
    }

    /// A new virtual register, which has a home unless `place` is a real one.
    pub fn reg(&mut self, file: File, place: Place, u: &mut Unstructured) -> Reg {
        let bytes = if file == File::Vector { self.target.vector_bytes() } else { 8 };
        let home = match place {
            Place::In(_) | Place::Fetched => Home::Nowhere,
            Place::Slot => Home::Slot(draw::edgy(u, -(1 << 30)..=-64) as i32 & -(bytes as i32)),
            Place::Pool => Home::Constant(draw::number(u, 0..=i64::from(POOL_VECTORS) - 1) as u32 * bytes),
        };
        self.regs.push(RegInfo { file, home, depth: 0 });
        Reg(self.regs.len() as u32 - 1)
    }

    /// The address this many bytes into a register's home.
    pub fn home(&self, reg: Reg, bytes: i64) -> String {
        match self.regs[reg.0 as usize].home {
            Home::Slot(displacement) => format!("rbx+{}", i64::from(displacement) + bytes),
            Home::Constant(offset) => format!("data+{}", i64::from(offset) + bytes),
            Home::Nowhere => unreachable!("only a register that is in memory has an address"),
        }
    }

    /// Of a whole register of this file, in its home.
    pub fn bits(&self, file: File) -> u32 {
        match file {
            File::General => 64,
            File::Vector => 8 * self.target.vector_bytes(),
            File::Mask if self.target == Target::Imci => 32,
            File::Mask => 16,
        }
    }

    /// What copies a whole register of this file. At most one side is memory.
    pub fn copy(&self, file: File, to: &str, from: &str) -> String {
        let name = match (file, self.target) {
            (File::Mask, Target::Imci) if to.starts_with('m') => return format!("kmov eax, {from}; mov {to}, eax"),
            (File::Mask, Target::Imci) if from.starts_with('m') => return format!("mov eax, {from}; kmov {to}, eax"),
            (File::Mask, Target::Imci) => "kmov",
            (File::Mask, _) => "kmovw",
            (File::Vector, Target::Imci) => "vmovaps",
            (File::Vector, _) => "vmovups",
            (File::General, _) => "mov",
        };
        format!("{name} {to}, {from}")
    }

    /// Ends the entry point, whose body must decode as one of `bodies`. `cold` must follow the functions.
    pub fn judge(mut self, bodies: &[String], cold: &str) -> Verdict {
        let entry = self.insts.iter().rposition(|inst| inst.opcode == Opcode::Function).expect("there is an entry");
        self.insts.extend([structural(Opcode::Return, 0), structural(Opcode::End, entry)]);
        self.insts[entry].imm = self.insts.len() as i64 - 1;
        let decoded = self.decode()?;
        let mut differences = String::new();
        for body in bodies {
            let text = self.terms.expand(&format!("{PROLOGUE}; {body}; {EPILOGUE}; {cold}"));
            let (mut expected, mut got) = (notation::lines(&text, 1), decoded.lines());
            let formula = expected.iter().position(|line| notation::is_formula(line));
            if let (Some(start), Some(extra)) = (formula, got.len().checked_sub(expected.len())) {
                expected = notation::lines(&text, extra + 1);
                got.splice(
                    start..=start + extra,
                    [notation::formula(&decoded, &decoded.instructions[start..][..=extra])],
                );
            }
            if got == expected {
                return Ok(());
            }
            let same = got.iter().zip(&expected).take_while(|(got, expected)| got == expected).count();
            let from_there = |lines: &[String]| lines[same..lines.len().min(same + 4)].join("; ");
            differences += &format!("\n  at #{same}, got {}\n    expected {}", from_there(&got), from_there(&expected));
        }
        Err(differences)
    }

    fn decode(&self) -> Result<Decoded, String> {
        let mut bytes = Box::new_uninit_slice(ARENA_BYTES);
        let arena = &mut Arena::new(&mut bytes);
        let constants: Vec<_> = (0..POOL_VECTORS * self.target.vector_bytes()).map(|index| index as u8).collect();
        let code = Code {
            target: self.target,
            insts: lend(arena, &self.insts),
            regs: lend(arena, &self.regs),
            constants: lend(arena, &constants),
            moves: lend(arena, &self.moves),
            slot_bytes: self.slot_bytes,
        };
        let encoded = x86::encode(&code, TABLES, arena).expect("the arena is ample");
        let isa = match self.target {
            Target::Avx2 => Isa::Avx2,
            Target::Avx512 => Isa::Avx512,
            Target::Imci => Isa::Imci,
        };
        let decoded = Decoded::new(encoded.bytes, encoded.code_bytes, isa)?;
        if !encoded.bytes[decoded.data_start() as usize..].starts_with(&[&constants, TABLES].concat()) {
            return Err("the constants and the tables do not follow the code".into());
        }
        if encoded.instructions as usize != decoded.instructions.len() {
            return Err(format!("{} instructions are counted as {}", decoded.instructions.len(), encoded.instructions));
        }
        Ok(decoded)
    }
}

pub fn structural(opcode: Opcode, link: usize) -> Inst {
    Inst::new(opcode, Type::Void, &[]).with_imm(link as i64)
}

fn lend<'a, T: Copy>(arena: &mut Arena<'a>, items: &[T]) -> scoria_core::storage::List<'a, T> {
    let mut list = arena.list(items.len(), "the test").expect("the arena is ample");
    list.extend_from_slice(items).expect("the list has room");
    list
}
