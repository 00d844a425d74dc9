//! Instructions as Intel's assembler spells them.

use core::fmt::{self, Display, Formatter, Write};

use super::native::{Form, Native, Region, Send, Special, Spot, Storage};
use crate::eu::machine::{GRF, Label, Ty};

/// The name of a variant, in lower case.
struct Name<T>(T);

impl<T: fmt::Debug> Display for Name<T> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut name = heapless::String::<8>::new();
        write!(name, "{:?}", self.0)?;
        name.make_ascii_lowercase();
        f.write_str(&name)
    }
}

impl Display for Label {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(f, "L{}", self.0)
    }
}

fn place(f: &mut Formatter<'_>, region: &Region) -> fmt::Result {
    match region.storage {
        Storage::General(byte) => write!(f, "r{}.{}", byte / GRF, byte % GRF / region.ty.bytes()),
        Storage::Immediate(bits) if region.ty == Ty::D => write!(f, "{}", bits as i32),
        Storage::Immediate(bits) if region.ty == Ty::W => write!(f, "{}", bits as i16),
        Storage::Immediate(bits) => write!(f, "{bits:#x}"),
        Storage::Indirect(_) => f.write_str("r[a0.0]"),
        Storage::Special(register) => f.write_str(match register {
            Special::Null => "null",
            Special::Address => "a0.0",
            Special::Accumulator => "acc0.0",
            Special::Flag0 => "f0.0",
            Special::Flag1 => "f1.0",
            Special::Control => "cr0.0",
            Special::Notification => "n0.0",
        }),
    }
}

fn whole_register(f: &mut Formatter<'_>, region: &Region) -> fmt::Result {
    if let Storage::General(byte) = region.storage { write!(f, " r{}", byte / GRF) } else { f.write_str(" null") }
}

impl Native {
    fn write_destination(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if let Some((condition, flag)) = self.condition {
            write!(f, " ({})f{flag}.0", Name(condition))?;
        }
        f.write_str(if self.saturate { " (sat)" } else { " " })?;
        place(f, &self.dst)?;
        write!(f, "<{}>:{}", self.dst.horizontal.max(1), Name(self.dst.ty))
    }

    fn write_sources(&self, f: &mut Formatter<'_>, has_swizzles: bool) -> fmt::Result {
        for (position, source) in self.sources().iter().enumerate() {
            write!(f, " {}{}", if source.negate { "-" } else { "" }, if source.absolute { "(abs)" } else { "" })?;
            place(f, source)?;
            let Region { vertical, width, horizontal, .. } = *source;
            match (source.storage, self.form) {
                (Storage::Immediate(_), _) => {}
                (Storage::Indirect(true), _) => f.write_str("<1,0>")?,
                (_, Form::Alu(op)) if op.has_three_sources() && position == 2 => write!(f, "<{horizontal}>")?,
                (_, Form::Alu(op)) if op.has_three_sources() => {
                    write!(f, "<{};{horizontal}>", horizontal * if has_swizzles { 2 } else { 8 })?
                }
                _ => write!(f, "<{vertical};{width},{horizontal}>")?,
            }
            write!(f, ":{}", Name(source.ty))?;
        }
        Ok(())
    }

    fn write_message(&self, f: &mut Formatter<'_>, send: Send) -> fmt::Result {
        whole_register(f, &self.dst)?;
        f.write_str(":uw")?;
        self.sources[..1 + usize::from(send.is_split())].iter().try_for_each(|source| whole_register(f, source))?;
        write!(f, " {:#x}", u32::from(send.second_length) << 6 | u32::from(send.ends_thread) << 5 | send.unit as u32)?;
        match send.descriptor {
            Some(descriptor) => write!(f, " {descriptor:#010x}{}", if send.ends_thread { " {EOT}" } else { "" }),
            None => f.write_str(" a0.0"),
        }
    }
}

/// An instruction, and whether its part has the three-source form with swizzles.
pub(super) struct Line<'a>(pub &'a Native, pub bool);

impl Display for Line<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(inst, has_swizzles) = *self;
        let mut guard = heapless::String::<12>::new();
        match inst.predicate {
            Some(predicate) => {
                let (unmasked, inverted) =
                    (if inst.is_masked { "" } else { "W&" }, if predicate.inverted { "~" } else { "" });
                write!(guard, "({unmasked}{inverted}f{}.0)", predicate.flag)?;
            }
            None if !inst.is_masked => guard.write_str("(W)")?,
            None => {}
        }
        write!(f, "{guard:10}")?;
        match inst.form {
            Form::Alu(op) => Name(op).fmt(f)?,
            Form::Math(function) => write!(f, "math.{}", Name(function))?,
            Form::Send(send) => f.write_str(if send.is_split() { "sends" } else { "send" })?,
            Form::Goto { is_backward, .. } => f.write_str(if is_backward { "goto.b" } else { "goto" })?,
            Form::Join(_) => f.write_str("join")?,
            Form::Distance { .. } => f.write_str("mov")?,
            Form::Jump(Some(label)) => return write!(f, "jmpi {label}"),
            Form::Jump(None) => return f.write_str("jmpi").and_then(|()| inst.write_sources(f, false)),
            Form::Wait => return f.write_str("wait n0.0<0;1,0>:ud"),
        }
        write!(f, " ({}|M{})", inst.lanes, inst.first_lane)?;
        match inst.form {
            Form::Send(send) => return inst.write_message(f, send),
            Form::Goto { join, target, .. } => return write!(f, " {join} {target}"),
            Form::Join(Spot::Label(label)) => return write!(f, " {label}"),
            Form::Join(Spot::Next) => return f.write_str(" 16"),
            _ => {}
        }
        inst.write_destination(f)?;
        inst.write_sources(f, has_swizzles)?;
        match inst.form {
            Form::Distance { from, to } => write!(f, " 0:d // {to} - {from}"),
            _ if inst.writes_accumulator => f.write_str(" {AccWrEn}"),
            _ if inst.switches => f.write_str(" {Switch}"),
            _ => Ok(()),
        }
    }
}
