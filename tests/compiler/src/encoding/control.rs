//! The moves that allocation inserts, and the jumps that constructs become.

use arbitrary::Unstructured;
use scoria_core::ir::Type;
use scoria_core::simd::Target;
use scoria_core::simd::machine::{Condition, File, Inst, Location, Move, Opcode, Physical, RESULT};

use super::Verdict;
use super::draw::{self, Place};
use super::kernel::{Kernel, structural};
use super::notation::register;

/// Machine code in words, what it must decode as, and what must follow the functions. `work` is a stretch of any
/// length, so that jumps are short and long; `jump` leaves the innermost block.
const CONSTRUCTS: &[[&str; 3]] = &[
    ["block if jump end work jump end", "j$cc #out; $work; out:", ""],
    ["block if work jump end work jump end", "j$ncc #else; $work; jmp #out; else: $work; out:", ""],
    ["block if move jump end work jump end", "j$cc #arm; $work; out:", "arm: $move; jmp #out"],
    ["block cold work jump end move work jump end", "j$cc #arm; $move; $work; out:", "arm: $work; jmp #out"],
    ["block loop work if jump end move repeat end end", "head: $work; j$cc #out; $move; jmp #head; out:", ""],
    ["block loop work if jump end repeat end end", "head: $work; j$ncc #head", ""],
    [
        "block loop if work jump end work repeat end end",
        "head: j$cc #arm; $work; jmp #head; out:",
        "arm: $work; jmp #out",
    ],
    [
        "block move loop if jump end work repeat end end work",
        "$move; head: j$cc #out; $work; jmp #head; out: $work",
        "",
    ],
    [
        "block cold block cold move jump end work jump end jump end work jump end",
        "j$cc #outer; $work; out:",
        "outer: j$cc #inner; $work; back: jmp #out; inner: $move; jmp #back",
    ],
];

pub fn check_jumps(target: Target, u: &mut Unstructured) -> Verdict {
    let [words, body, cold] = draw::one_of(u, CONSTRUCTS);
    let (condition, length) = (Condition(draw::number(u, 0..=15) as u8), draw::number(u, 1..=32));
    let mut kernel = Kernel::new(target, Type::B32, u);
    let [rcx, rsi] = [1, 6].map(Physical);
    let mut work = Inst::new(Opcode::Constant, Type::B32, &[]);
    (work.operands[RESULT], work.places[RESULT]) = (kernel.reg(File::General, Place::In(rcx), u), rcx);
    kernel.terms.condition(condition);
    kernel.terms.text("work", (0..length).map(|number| format!("mov ecx, {number};")).collect::<String>());
    kernel.terms.text("move", "mov rsi, rcx");

    let mut open: Vec<usize> = Vec::new();
    for word in words.split(' ') {
        let (insts, here) = (&kernel.insts, kernel.insts.len());
        let innermost = |opcode| *open.iter().rfind(|&&start| insts[start].opcode == opcode).expect("one is open");
        match word {
            "work" => kernel.insts.extend((0..length).map(|number| work.with_imm(number))),
            "move" => kernel.moves.push(Move { before: here as u32, from: Location::In(rcx), to: Location::In(rsi) }),
            "jump" => kernel.insts.push(structural(Opcode::Jump, innermost(Opcode::Block))),
            "repeat" => kernel.insts.push(structural(Opcode::Repeat, innermost(Opcode::Loop))),
            "end" => {
                let start = open.pop().expect("a construct is open");
                kernel.insts[start].imm = here as i64;
                kernel.insts.push(structural(Opcode::End, start));
            }
            _ => {
                let opcode = match word {
                    "block" => Opcode::Block,
                    "loop" => Opcode::Loop,
                    _ => Opcode::If { condition, cold: word == "cold" },
                };
                open.push(here);
                kernel.insts.push(structural(opcode, 0));
            }
        }
    }
    kernel.judge(&[body.into()], cold).map_err(|difference| format!("{target:?} `{words}`: {difference}"))
}

pub fn check_move(target: Target, u: &mut Unstructured) -> Verdict {
    let file = draw::one_of(u, &File::ALL[..2 + usize::from(target.has_mask_registers())]);
    let mut kernel = Kernel::new(target, Type::B64, u);
    let bits = kernel.bits(file);
    let mut registers: Vec<_> = draw::registers(target, file).collect();
    let [(from, source), (to, destination)] = [draw::homes(file), &[Place::Slot]].map(|homes| {
        let choices = draw::one_of(u, &[&registers[..], homes]);
        let place = draw::one_of(u, choices);
        registers.retain(|&other| other != place);
        if let Place::In(physical) = place {
            return (Location::In(physical), register(physical, bits));
        }
        let reg = kernel.reg(file, place, u);
        (Location::HomeOf(reg), format!("m{bits}[{}]", kernel.home(reg, 0)))
    });
    let body = if let (Location::HomeOf(_), Location::HomeOf(_)) = (from, to) {
        let spare = ["rax", "<ymm15,zmm31>", "k0"][file as usize];
        [kernel.copy(file, spare, &source), kernel.copy(file, &destination, spare)].join("; ")
    } else {
        kernel.copy(file, &destination, &source)
    };
    kernel.moves.push(Move { before: kernel.insts.len() as u32, from, to });
    kernel.judge(&[body], "").map_err(|difference| format!("{target:?} move from {from:?} to {to:?}: {difference}"))
}
