//! Expands the notation that `forms` describes.

use std::collections::HashMap;

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use scoria_core::simd::Target;
use scoria_core::simd::machine::{Condition, File, Physical};

use crate::decode::{self, Decoded};

/// The suffixes of `Jcc`, in the order of their opcodes.
const CONDITIONS: [&str; 16] = ["o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g"];

/// What a `$name` stands for. The numbers are widths in bits, for where the text gives none.
#[derive(Clone)]
pub enum Term {
    Register(Physical, u32),
    Memory(String, u32),
    Text(String),
}

pub struct Terms {
    target: Target,
    wide: bool,
    terms: HashMap<String, Term>,
}

impl Terms {
    pub fn new(target: Target, wide: bool) -> Self {
        Self { target, wide, terms: HashMap::new() }
    }

    pub fn set(&mut self, name: &str, term: Term) {
        self.terms.insert(name.into(), term);
    }

    pub fn text(&mut self, name: &str, text: impl ToString) {
        self.set(name, Term::Text(text.to_string()));
    }

    pub fn condition(&mut self, condition: Condition) {
        self.text("cc", CONDITIONS[usize::from(condition.0)]);
        self.text("ncc", CONDITIONS[usize::from(condition.0 ^ 1)]);
    }

    pub fn expand(&self, text: &str) -> String {
        let text = pick(&pick(text, ['{', '}'], self.wide), ['<', '>'], self.target != Target::Avx2);
        let mut pieces = text.split('$');
        let mut expanded = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let (word, rest) = split_where(piece, |c| !c.is_alphanumeric() && !"./".contains(c));
            let (name, width) = split_where(word, |c| "./".contains(c));
            let bits = width.split_at_checked(1).map(|(kind, number)| {
                let number: u32 = number.parse().expect("a width is a number");
                if kind == "." { number } else { 8 * self.target.vector_bytes() / number }
            });
            expanded += &match &self.terms[name] {
                Term::Register(place, usual) => register(*place, bits.unwrap_or(*usual)),
                Term::Memory(address, usual) => decode::memory(bits.unwrap_or(*usual), address),
                Term::Text(text) => text.clone(),
            };
            expanded += rest;
        }
        expanded
    }
}

fn split_where(text: &str, found: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(found).unwrap_or(text.len()))
}

/// Keeps one of the two choices within each pair of brackets.
fn pick(text: &str, brackets: [char; 2], second: bool) -> String {
    let choose = |(index, piece)| match str::split_once(piece, ',') {
        Some((x, y)) if index % 2 == 1 => [x, y][usize::from(second)],
        _ => piece,
    };
    text.split(brackets).enumerate().map(choose).collect()
}

pub fn register(place: Physical, bits: u32) -> String {
    let number = u32::from(place.number());
    decode::name(match (place.file(), bits) {
        (File::Mask, _) => Register::K0 + number,
        (File::General, 8) if number >= 4 => Register::SPL + (number - 4),
        (File::General, 8) => Register::AL + number,
        (File::General, 16) => Register::AX + number,
        (File::General, 32) => Register::EAX + number,
        (File::General, _) => Register::RAX + number,
        (File::Vector, 512) => Register::ZMM0 + number,
        (File::Vector, 256) => Register::YMM0 + number,
        (File::Vector, _) => Register::XMM0 + number,
    })
}

/// One line for each instruction, with labels turned into numbers. A formula stands for `formula_length` of them.
pub fn lines(text: &str, formula_length: usize) -> Vec<String> {
    let (mut lines, mut labels, mut count) = (Vec::new(), HashMap::new(), 0);
    for statement in text.split(';') {
        let mut parts = statement.rsplit(':').map(str::trim);
        let line = parts.next().unwrap_or_default();
        labels.extend(parts.map(|label| (label, count)));
        let is_idle = line.strip_prefix("copy ").and_then(|pair| pair.split_once(", ")).is_some_and(|(x, y)| x == y);
        if !line.is_empty() && !is_idle {
            lines.push(line.replace("copy ", "mov "));
            count += if is_formula(line) { formula_length } else { 1 };
        }
    }
    let resolve = |line: &str| match line.split_once('#') {
        Some((before, after)) => {
            let (label, rest) = split_where(after, |c| c == ']');
            format!("{before}#{}{rest}", labels[label])
        }
        None => line.to_owned(),
    };
    lines.iter().map(|line| resolve(line)).collect()
}

pub fn is_formula(line: &str) -> bool {
    line.contains(" = ")
}

/// What instructions leave in registers other than `rax` and `zmm31`, looking through copies.
pub fn formula(decoded: &Decoded, instructions: &[Instruction]) -> String {
    let mut factory = InstructionInfoFactory::new();
    let mut written: Vec<(Register, String)> = Vec::new();
    for instruction in instructions {
        let read = |index: u32| {
            let text = decoded.bare_operand(instruction, index);
            let overlaps = |register: Register, other: Register| register.full_register() == other.full_register();
            let (operand, is_memory) = (instruction.op_register(index), instruction.op_kind(index) == OpKind::Memory);
            let used = if is_memory { [instruction.memory_base(), instruction.memory_index()] } else { [operand; 2] };
            let value = match written.iter().find(|(register, _)| used.iter().any(|&used| overlaps(*register, used))) {
                Some((register, value)) if *register == operand => value.clone(),
                Some(_) => format!("overwritten {text}"),
                None => text,
            };
            value + &decode::conversion(instruction, index)
        };
        // `sub x, x` and its like count as mere writes, yet have two arguments like any other.
        let is_classic = matches!(
            instruction.mnemonic(),
            Mnemonic::Sub | Mnemonic::Xor | Mnemonic::Kxor | Mnemonic::Kandn | Mnemonic::Kandnr
        );
        let only_writes = factory.info(instruction).op0_access() == OpAccess::Write && !is_classic;
        let arguments = (u32::from(only_writes)..instruction.op_count()).map(read).collect::<Vec<_>>().join(", ");
        let value = match decode::mnemonic(instruction).as_str() {
            "mov" | "kmov" | "vmovups" | "vmovaps" if !instruction.has_op_mask() => arguments,
            mnemonic => format!("{mnemonic}{}({arguments})", decode::mask(instruction)),
        };
        let destination = instruction.op0_register();
        written.retain(|(register, _)| register.full_register() != destination.full_register());
        written.push((destination, value));
    }
    written.retain(|(register, _)| ![Register::RAX, Register::ZMM31].contains(&register.full_register()));
    let assignments = written.iter().map(|(register, value)| format!("{} = {value}", decode::name(*register)));
    assignments.collect::<Vec<_>>().join(" and ")
}
