//! Reads text into a builder.
//!
//! The builder trusts its caller, so each line is checked for all that could upset it: types, terminators, the
//! targets of jumps and the parameters of blocks. The validator then judges the whole.

use core::fmt;

use super::line::{self, Fault};
use super::usual_stored;
use crate::ir::rules::{Place, Verdict, check_place, check_types, require};
use crate::ir::{Access, Builder, Inst, Interface, Invalid, Op, Scoping, Space, Type, Value, validate};
use crate::storage::{Arena, Exhausted, List};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ParseError {
    /// Lines count from 1.
    Text {
        line: u32,
        word: Word,
        problem: &'static str,
    },
    Exhausted(Exhausted),
}

/// The start of a word of the text, padded with spaces.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Word([u8; 28]);

impl Word {
    fn new(word: &str) -> Self {
        let mut bytes = [b' '; _];
        let len = word.floor_char_boundary(bytes.len());
        bytes[..len].copy_from_slice(&word.as_bytes()[..len]);
        Self(bytes)
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default().trim_end()
    }
}

impl fmt::Debug for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl ParseError {
    fn at(line: u32, (word, problem): Fault) -> Self {
        Self::Text { line, word: Word::new(word), problem }
    }
}

impl From<Exhausted> for ParseError {
    fn from(what: Exhausted) -> Self {
        Self::Exhausted(what)
    }
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text { line, word, problem } => write!(f, "line {line}: {word:?}: {problem}"),
            Self::Exhausted(what) => what.fmt(f),
        }
    }
}

impl core::error::Error for ParseError {}

/// Writes the module that `text` spells into a new builder. On success it is valid, with loose scoping.
pub fn parse(text: &str, out: &Builder, mut arena: Arena) -> Result<(), ParseError> {
    let mut arena = arena.scope();
    let lines = (1..).zip(text.trim_start_matches('\u{feff}').lines());
    let count = lines.clone().count();
    let mut names = arena.list(count, "names")?;
    for (line, text) in lines.clone() {
        if let (Some(name), _) = line::split(text) {
            names.push(Name { name, line, meaning: None })?;
        }
    }
    names.sort_unstable_by_key(|entry| (entry.name, entry.line));
    if let Some([_, again]) = names.array_windows().find(|[first, second]| first.name == second.name) {
        return Err(ParseError::at(again.line, (again.name, "is defined twice")));
    }
    let mut parser = Parser {
        out,
        names: &mut names,
        open: arena.list(count, "nested constructs")?,
        arg_types: arena.list(count, "arguments")?,
        first_pending_arg: 0,
        expected_params: Params::None,
        terminated: false,
    };
    // The line of each instruction. One line makes at most one.
    let mut origins = arena.list(count, "instructions")?;
    for (line, text) in lines {
        let outcome = parser.read(text);
        out.status()?;
        outcome.map_err(|fault| ParseError::at(line, fault))?;
        origins.resize(out.inspect(|module| module.insts().len()), line)?;
    }
    let at_end = |problem| ParseError::at(count as u32, ("end of text", problem));
    require(parser.open.is_empty(), "a construct is still open").map_err(at_end)?;
    out.inspect(|module| validate(module, Scoping::Loose, arena)).map_err(|invalid| match invalid {
        Invalid::Inst { at, op, rule } => ParseError::at(origins[at.index()], (op.name(), rule)),
        Invalid::Module(rule) => at_end(rule),
        Invalid::Exhausted(what) => what.into(),
    })
}

#[derive(Clone, Copy)]
struct Name<'t> {
    name: &'t str,
    line: u32,
    meaning: Option<Meaning>,
}

#[derive(Clone, Copy)]
enum Meaning {
    Value(Value),
    /// A block that is open at this depth.
    Label(Value, usize),
}

/// A stretch of `Parser::arg_types`.
#[derive(Clone, Copy)]
struct Signature {
    start: usize,
    end: usize,
}

/// A construct as the text has it, even if the builder dropped it.
#[derive(Clone, Copy)]
struct Open {
    op: Op,
    /// Its place among the names.
    name: Option<usize>,
    /// The arguments of the first jump to it.
    signature: Option<Signature>,
}

#[derive(Clone, Copy)]
enum Params {
    None,
    Any,
    Exactly(Signature),
}

struct Parser<'a, 't, 'w> {
    out: &'a Builder<'w>,
    /// Sorted.
    names: &'a mut [Name<'t>],
    /// This and the next have room for an entry from every line.
    open: List<'a, Open>,
    arg_types: List<'a, Type>,
    first_pending_arg: usize,
    expected_params: Params,
    terminated: bool,
}

impl<'t> Parser<'_, 't, '_> {
    fn read(&mut self, text: &'t str) -> Result<(), Fault<'t>> {
        let (name, mut words) = line::split(text);
        match (name, words.next()) {
            (None, None) => Ok(()),
            (Some(name), None) => Err((name, "has no operation")),
            (None, Some(word @ ("group_size" | "shared_bytes"))) => self.read_interface(word, words),
            (None, Some("table")) => words.try_for_each(|word| self.read_table(word)),
            (_, Some(word)) => self.read_inst(name, word, words),
        }
    }

    fn read_interface(&self, key: &'t str, mut words: impl Iterator<Item = &'t str>) -> Result<(), Fault<'t>> {
        let mut interface: Interface = self.out.inspect(|module| module.interface);
        let fields = match key {
            "group_size" => &mut interface.group_size[..],
            _ => core::slice::from_mut(&mut interface.shared_bytes),
        };
        for field in fields {
            *field = line::number(words.next().ok_or((key, "needs more numbers"))?)?;
        }
        let invocations = interface.group_size.into_iter().try_fold(1, u32::checked_mul);
        require(invocations.is_some_and(|count| count != 0), "is empty or too large").map_err(|rule| (key, rule))?;
        self.out.set_interface(interface);
        words.next().map_or(Ok(()), |word| Err((word, "is one word too many")))
    }

    fn read_table(&self, word: &'t str) -> Result<(), Fault<'t>> {
        for start in (0..word.len()).step_by(2) {
            let pair = word.get(start..start + 2).filter(|pair| !pair.starts_with('+'));
            let byte = pair.and_then(|pair| u8::from_str_radix(pair, 16).ok());
            self.out.add_table(&[byte.ok_or((word, "is not bytes in hexadecimal"))?]);
        }
        Ok(())
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.names.binary_search_by_key(&name, |entry| entry.name).ok()
    }

    fn read_inst(
        &mut self,
        name: Option<&'t str>,
        op_word: &'t str,
        words: impl Iterator<Item = &'t str>,
    ) -> Result<(), Fault<'t>> {
        let mut inst = Inst::new(line::op_named(op_word)?, Type::Void, []);
        if inst.is_access() {
            inst = inst.with_access(Access::new(Space::Buffer, Value::NONE, Value::NONE));
        }
        let wanted = if inst.op == Op::End { 0 } else { inst.op.operand_count() };
        let (mut given, mut target_depth) = (0, None);
        for word in words {
            let operand = match self.operand(word, inst.op == Op::Jump)? {
                None => {
                    line::set_field(&mut inst, word)?;
                    continue;
                }
                Some(Meaning::Value(value)) => value,
                Some(Meaning::Label(label, depth)) => {
                    target_depth = Some(depth);
                    label
                }
            };
            *inst.args[..wanted].get_mut(given).ok_or((word, "is one operand too many"))? = operand;
            given += 1;
        }
        let name = name.and_then(|name| self.position(name));
        let complete = require(given == wanted, "needs more operands");
        complete.and_then(|()| self.append(inst, name, target_depth)).map_err(|rule| (op_word, rule))
    }

    /// What a word means as an operand, if it is one.
    fn operand(&self, word: &'t str, wants_label: bool) -> Result<Option<Meaning>, Fault<'t>> {
        if !word.starts_with('%') {
            return Ok(line::constant(word, self.out)?.map(Meaning::Value));
        }
        match self.position(word).and_then(|position| self.names[position].meaning) {
            None => Err((word, "is not an earlier value or an enclosing block")),
            Some(Meaning::Label(..)) if !wants_label => Err((word, "is a block, not a value")),
            meaning => Ok(meaning),
        }
    }

    fn append(&mut self, mut inst: Inst, name: Option<usize>, target_depth: Option<usize>) -> Verdict {
        let types = inst.args.map(|arg| self.out.ty(arg));
        if inst.stored == Type::Void {
            inst.stored = usual_stored(&inst, types[2]);
        }
        require(name.is_none() || inst.ty != Type::Void || inst.op == Op::Block, "has a name but no type")?;
        check_types(&inst, types)?;
        check_place(inst.op, self.place())?;
        self.check_param(&inst)?;
        self.follow_structure(&inst, name, target_depth)?;
        let value = self.out.append(inst);
        if let Some(name) = name {
            let is_label = inst.op == Op::Block;
            self.names[name].meaning =
                Some(if is_label { Meaning::Label(value, self.open.len() - 1) } else { Meaning::Value(value) });
        }
        Ok(())
    }

    fn place(&self) -> Place {
        Place {
            in_function: !self.open.is_empty(),
            after_terminator: self.terminated,
            after_args: self.first_pending_arg != self.arg_types.len(),
            takes_params: !matches!(self.expected_params, Params::None),
        }
    }

    fn check_param(&mut self, inst: &Inst) -> Verdict {
        if let Params::Exactly(rest) = &mut self.expected_params {
            let wanted = self.arg_types[rest.start..rest.end].first().copied();
            let given = (inst.op == Op::Param).then_some(inst.ty);
            require(wanted == given, "the block's parameters differ from the arguments of its jumps")?;
            rest.start += 1;
        }
        match inst.op {
            Op::Param => {}
            Op::Function | Op::Loop | Op::Call | Op::CallIndirect => self.expected_params = Params::Any,
            _ => self.expected_params = Params::None,
        }
        Ok(())
    }

    fn follow_structure(&mut self, inst: &Inst, name: Option<usize>, target_depth: Option<usize>) -> Verdict {
        if inst.op == Op::Arg {
            return self.arg_types.push(self.out.ty(inst.args[0])).map_err(|_| "has no room");
        }
        let args = Signature { start: self.first_pending_arg, end: self.arg_types.len() };
        self.first_pending_arg = args.end;
        match inst.op {
            op if op.opens_construct() => {
                self.open.push(Open { op, name, signature: None }).map_err(|_| "has no room")?
            }
            Op::End => {
                let closed = self.open.pop().ok_or("closes nothing")?;
                self.terminated = closed.op == Op::Loop;
                if let Some(name) = closed.name {
                    self.names[name].meaning = None;
                }
                if closed.op == Op::Block {
                    self.expected_params = closed.signature.map_or(Params::Any, Params::Exactly);
                }
            }
            Op::Jump => {
                let first = *self.open[target_depth.ok_or("its target is not a block")?].signature.get_or_insert(args);
                let same = self.arg_types[first.start..first.end] == self.arg_types[args.start..];
                require(same, "its arguments differ from those of an earlier jump to the block")?;
                self.terminated = true;
            }
            Op::Repeat | Op::Return => self.terminated = true,
            _ => {}
        }
        Ok(())
    }
}
