//! One machine instruction, with its operands anywhere that allocation may put them.

use arbitrary::Unstructured;
use scoria_core::ir::Type;
use scoria_core::simd::machine::{BASE, File, INDEX, Inst, OPERANDS, Opcode, Physical, RESULT, Reg, SOURCES};
use scoria_core::simd::{Target, x86};

use super::draw::{self, Place};
use super::kernel::Kernel;
use super::notation::{self, Term};
use super::{FORMS, Form, Verdict};

const NAMES: [&str; OPERANDS] = ["r", "a", "b", "c", "base", "index", "mask"];

/// A form at one size, for one target.
#[derive(Clone, Copy)]
pub struct Shape {
    form: &'static Form,
    size: Type,
    target: Target,
}

impl Shape {
    pub fn all(target: Target) -> impl Iterator<Item = Self> {
        let forms = FORMS.iter().filter(move |form| form.targets.contains(&target));
        forms.flat_map(move |form| form.sizes.iter().map(move |&size| Self { form, size, target }))
    }

    /// The signature's letter for an operand, if there may be one.
    fn letter(self, position: usize) -> Option<char> {
        let (result, rest) = self.form.signature.split_once(':').expect("a signature has a colon");
        let (sources, address) = rest.split_once('+').unwrap_or((rest, ""));
        match position {
            RESULT => result.chars().next(),
            BASE => (!address.is_empty()).then_some('g'),
            INDEX => (address == "m").then_some('g'),
            source => sources.chars().nth(source - SOURCES[0]),
        }
    }

    fn file(self, position: usize) -> Option<File> {
        self.letter(position).map(|letter| match letter {
            'g' => File::General,
            'k' if self.target.has_mask_registers() => File::Mask,
            _ => File::Vector,
        })
    }

    /// Everywhere that an operand may be.
    pub fn places(self, position: usize) -> Vec<Place> {
        let Some(file) = self.file(position) else { return Vec::new() };
        if self.letter(position) == Some('V') {
            return draw::homes(file).to_vec();
        }
        let mut places: Vec<_> = draw::registers(self.target, file).collect();
        if file == File::General && position != RESULT {
            places.push(Place::In(x86::FRAME));
        }
        let sources = SOURCES.map(|source| self.file(source).map_or(Reg::NONE, |_| Reg(0)));
        if Inst::new(self.form.opcode, self.size, &sources).memory_operands(self.target) >> position & 1 != 0 {
            places.extend(draw::homes(file));
        }
        places
    }

    /// Operands often share a register, and at most one is in memory.
    fn draw_places(self, pinned: Option<(usize, Place)>, u: &mut Unstructured) -> [Option<Place>; OPERANDS] {
        let mut chosen = [None; OPERANDS];
        if let Some((position, place)) = pinned {
            chosen[position] = Some(place);
        }
        for position in 0..OPERANDS {
            let is_memory = |place: &Place| !matches!(place, Place::In(_));
            let mut places = self.places(position);
            if chosen[position].is_some() || places.is_empty() || (position == INDEX && draw::number(u, 0..=1) == 0) {
                continue;
            }
            if chosen.iter().flatten().any(is_memory) {
                places.retain(|place| !is_memory(place));
            }
            if self.form.opcode == Opcode::Gather {
                let others = if position == RESULT { &chosen[..] } else { &chosen[..=RESULT] };
                places.retain(|&place| !others.contains(&Some(place)));
            }
            let liking = draw::number(u, 0..=3);
            let is_liked = |place: &Place| match liking {
                0 => chosen.contains(&Some(*place)),
                1 => is_memory(place),
                _ => true,
            };
            let liked: Vec<_> = places.iter().copied().filter(is_liked).collect();
            chosen[position] = Some(draw::one_of(u, if liked.is_empty() { &places } else { &liked }));
        }
        chosen
    }

    /// `pinned` fixes the place of one operand; the bytes choose all else.
    pub fn check(self, pinned: Option<(usize, Place)>, u: &mut Unstructured) -> Verdict {
        let form = self.form;
        let mut inst = Inst::new(form.opcode, self.size, &[]).with_imm(draw::edgy(u, form.immediates.clone()));
        inst.displacement = draw::edgy(u, i32::MIN.into()..=i32::MAX.into()) as i32;
        inst.shift = draw::number(u, 0..=3) as u8;
        let (places, mut kernel) = (self.draw_places(pinned, u), Kernel::new(self.target, self.size, u));
        let mut spill = String::new();
        for (position, place) in places.into_iter().enumerate() {
            let (Some(place), Some(file)) = (place, self.file(position)) else { continue };
            let (copier, whole) = kernel.copier(file);
            let is_spilled = position == RESULT && draw::number(u, 0..=3) == 3;
            let reg = match place {
                Place::In(x86::FRAME) => Reg::FRAME,
                _ => kernel.reg(file, if is_spilled { Place::Slot } else { place }, u),
            };
            if is_spilled {
                spill = format!("{copier} m{whole}[{}], $r.{whole}", kernel.home(reg, 0));
            }
            let bits = if file == File::General && position < BASE { self.size.bits().max(32) } else { whole };
            let (physical, term) = match place {
                Place::In(physical) => (physical, Term::Register(physical, bits)),
                _ => (Physical::MEMORY, Term::Memory(kernel.home(reg, 0), bits)),
            };
            (inst.operands[position], inst.places[position]) = (reg, physical);
            kernel.terms.set(NAMES[position], term);
        }
        self.name_the_rest(&inst, &mut kernel);
        kernel.insts.push(inst);

        let swapped = |text: &str| text.replace("$a", "$_").replace("$b", "$a").replace("$_", "$b");
        let mut bodies: Vec<_> = form.text.split('|').map(|text| format!("{text}; {spill}")).collect();
        if form.commutes {
            bodies.extend(bodies.clone().iter().map(|body| swapped(body)));
        }
        let case = || format!("{:?} {:?} at {:?}, with {places:?}", self.target, form.opcode, self.size);
        kernel.judge(&bodies, form.cold).map_err(|difference| format!("{}: {difference}", case()))
    }

    fn name_the_rest(self, inst: &Inst, kernel: &mut Kernel) {
        kernel.terms.text("i", inst.imm);
        kernel.terms.text("count", inst.imm.rem_euclid(self.size.bits().max(32).into()));
        kernel.terms.text("d", inst.displacement);
        kernel.terms.text("scale", 1 << inst.shift);
        if let Opcode::SetIf(condition) | Opcode::MoveIf(condition) = inst.opcode {
            kernel.terms.condition(condition);
        }
        if inst.operands[BASE] == Reg::NONE {
            return;
        }
        let mut registers = notation::register(inst.places[BASE], 64);
        if inst.operands[INDEX] != Reg::NONE {
            registers += &format!("+{}*{}", notation::register(inst.places[INDEX], 64), 1 << inst.shift);
        }
        let address = |further: i64| format!("{registers}+{}", inst.displacement.wrapping_add(further as i32));
        kernel.terms.set("m", Term::Memory(address(0), 8 * self.target.vector_bytes()));
        for quad in 0..4 {
            kernel.terms.set(&format!("q{quad}"), Term::Memory(address(quad * inst.imm), 128));
            if self.letter(SOURCES[0]) == Some('V') {
                let offset = kernel.home(inst.operands[SOURCES[0]], 16 * quad + 4 * inst.imm);
                kernel.terms.set(&format!("o{quad}"), Term::Memory(offset, 32));
            }
        }
    }
}
