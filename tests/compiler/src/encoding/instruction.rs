//! One machine instruction, with its operands anywhere that allocation may put them.

use arbitrary::Unstructured;
use scoria_core::ir::Type;
use scoria_core::simd::machine::{
    BASE, File, INDEX, Inst, KEPT, MASK, OPERANDS, Opcode, Physical, RESULT, Reading, Reg, SOURCES,
};
use scoria_core::simd::{Target, x86};

use super::draw::{self, Place};
use super::kernel::Kernel;
use super::notation::{self, Term};
use super::{FORMS, Form, Verdict};

const NAMES: [&str; OPERANDS] = ["r", "a", "b", "c", "base", "index", "mask"];
/// By their numbers in the encoding.
const SWIZZLES: [&str; 8] = ["", "~cdab", "~badc", "~dacb", "~aaaa", "~bbbb", "~cccc", "~dddd"];

/// A form at one size, for one target, with what IMCI adds to it.
#[derive(Clone, Copy)]
pub struct Shape {
    form: &'static Form,
    size: Type,
    target: Target,
    is_masked: bool,
    /// Which source is fetched or swizzled, and how.
    special: Option<(usize, Reading)>,
}

impl Shape {
    pub fn all(target: Target) -> impl Iterator<Item = Self> {
        let forms = FORMS.iter().filter(move |form| form.targets.contains(&target));
        let plain = move |form, size| Self { form, size, target, is_masked: false, special: None };
        let sized = forms.flat_map(move |form| form.sizes.iter().map(move |&size| plain(form, size)));
        let maskings = |shape: Self| [Some(shape), shape.form.merges.then_some(Self { is_masked: true, ..shape })];
        sized.flat_map(maskings).flatten().flat_map(Self::with_each_reading)
    }

    fn with_each_reading(self) -> impl Iterator<Item = Self> {
        let fetchable = SOURCES.into_iter().filter(move |&source| self.may_be_in_memory(source));
        let fetches =
            fetchable.flat_map(move |source| self.form.readings.iter().map(move |&reading| (source, reading)));
        let swizzles = (0..8).filter(move |_| self.form.swizzles && self.size == Type::B32);
        let specials = fetches.chain(swizzles.map(|swizzle| (SOURCES[1], Reading::Swizzled(swizzle))));
        let plain = (!self.form.signature.contains('F')).then_some(self);
        specials.map(move |special| Self { special: Some(special), ..self }).chain(plain)
    }

    fn fetched(self) -> Option<usize> {
        self.special.filter(|(_, reading)| !matches!(reading, Reading::Swizzled(_))).map(|(source, _)| source)
    }

    /// Has neither operands nor an immediate.
    fn inst(self) -> Inst {
        let reading = self.special.map_or(Reading::Plain, |(_, reading)| reading);
        Inst { reading, is_aligned: self.form.is_aligned, ..Inst::new(self.form.opcode, self.size, &[]) }
    }

    fn may_be_in_memory(self, position: usize) -> bool {
        let reg = |position| if self.fetched() == Some(position) { Reg::FETCHED } else { Reg(0) };
        let operands = std::array::from_fn(|position| self.letter(position).map_or(Reg::NONE, |_| reg(position)));
        Inst { operands, ..self.inst() }.memory_operands(self.target) >> position & 1 != 0
    }

    /// The signature's letter for an operand, if there may be one.
    fn letter(self, position: usize) -> Option<char> {
        let (result, rest) = self.form.signature.split_once(':').expect("a signature has a colon");
        let (sources, address) = rest.split_once('+').unwrap_or((rest, ""));
        match position {
            RESULT => result.chars().next(),
            MASK => self.is_masked.then_some('k'),
            KEPT if self.is_masked && result == "v" => Some('v'),
            BASE | INDEX if self.fetched().is_some() => Some('g'),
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
        if self.fetched() == Some(position) {
            return vec![Place::Fetched];
        }
        if self.letter(position) == Some('V') {
            return draw::homes(file).to_vec();
        }
        let mut places: Vec<_> = draw::registers(self.target, file).collect();
        if file == File::General && position != RESULT {
            places.push(Place::In(x86::FRAME));
        }
        if self.may_be_in_memory(position) {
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
        let mut inst = self.inst().with_imm(draw::edgy(u, form.immediates.clone()));
        inst.displacement = draw::edgy(u, i32::MIN.into()..=i32::MAX.into()) as i32;
        inst.shift = draw::number(u, 0..=3) as u8;
        let (places, mut kernel) = (self.draw_places(pinned, u), Kernel::new(self.target, self.size, u));
        let mut spill = String::new();
        for (position, place) in places.into_iter().enumerate() {
            let (Some(place), Some(file)) = (place, self.file(position)) else { continue };
            let whole = kernel.bits(file);
            let is_spilled = position == RESULT && draw::number(u, 0..=3) == 3;
            let reg = match place {
                Place::In(x86::FRAME) => Reg::FRAME,
                Place::Fetched => Reg::FETCHED,
                _ => kernel.reg(file, if is_spilled { Place::Slot } else { place }, u),
            };
            if is_spilled {
                spill = kernel.copy(file, &format!("m{whole}[{}]", kernel.home(reg, 0)), &format!("$r.{whole}"));
            }
            let bits = if file == File::General && position < BASE { self.size.bits().max(32) } else { whole };
            let (physical, term) = match place {
                Place::In(physical) => (physical, Term::Register(physical, bits)),
                Place::Fetched => (Physical::MEMORY, Term::Text(String::new())),
                _ => (Physical::MEMORY, Term::Memory(kernel.home(reg, 0), bits)),
            };
            (inst.operands[position], inst.places[position]) = (reg, physical);
            kernel.terms.set(NAMES[position], term);
        }
        self.name_the_rest(&inst, &mut kernel);
        kernel.insts.push(inst);

        let swapped = |text: &str| text.replace("$a", "$_").replace("$b", "$a").replace("$_", "$b");
        let mut bodies: Vec<_> =
            form.text.split('|').map(|text| format!("{}; {spill}", self.under_mask(text))).collect();
        if form.commutes {
            bodies.extend(bodies.clone().iter().map(|body| swapped(body)));
        }
        let case =
            || format!("{:?} {:?} at {:?}, {:?}, with {places:?}", self.target, form.opcode, self.size, inst.reading);
        kernel.judge(&bodies, form.cold).map_err(|difference| format!("{}: {difference}", case()))
    }

    /// What the text of one instruction becomes if the shape has a mask.
    fn under_mask(self, text: &str) -> String {
        match text.split_once(" $r, ") {
            _ if !self.is_masked => text.into(),
            Some((name, sources)) if self.file(RESULT) == Some(File::Mask) => format!("{name} $r@$mask, {sources}"),
            Some((name, sources)) => format!("$r = {}@$mask($c, {})", name.trim(), sources.trim()),
            // Only the form that starts from `$c` keeps its lanes.
            None => text.replace("($c", "@$mask($c").replace("($a", "@$mask($c, $a"),
        }
    }

    fn name_the_rest(self, inst: &Inst, kernel: &mut Kernel) {
        kernel.terms.text("i", inst.imm);
        kernel.terms.text("count", inst.imm.rem_euclid(self.size.bits().max(32).into()));
        kernel.terms.text("round", inst.imm & 3);
        if let Reading::Swizzled(swizzle) = inst.reading {
            kernel.terms.text("b", notation::register(inst.places[SOURCES[1]], 512) + SWIZZLES[usize::from(swizzle)]);
        }
        kernel.terms.text("d", inst.displacement);
        if let Opcode::SetIf(condition) | Opcode::MoveIf(condition) = inst.opcode {
            kernel.terms.condition(condition);
        }
        for quad in (0..4).filter(|_| self.letter(SOURCES[0]) == Some('V')) {
            let offset = kernel.home(inst.operands[SOURCES[0]], 16 * quad + 4 * inst.imm);
            kernel.terms.set(&format!("o{quad}"), Term::Memory(offset, 32));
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
        kernel.terms.set("n", Term::Memory(address(64), 512));
        if let Some(source) = self.fetched() {
            let text = match inst.reading {
                Reading::Splat => format!("$m.{}~broadcast1", self.size.bits()),
                Reading::Narrow(size) => format!("$m.{}~uint{}", 16 * size.bits(), size.bits()),
                _ => "$m".into(),
            };
            kernel.terms.text(NAMES[source], kernel.terms.expand(&text));
        }
        if let Opcode::Gather | Opcode::Scatter = inst.opcode {
            let offsets = inst.places[SOURCES[usize::from(inst.opcode == Opcode::Scatter)]];
            let index = notation::register(offsets, 8 * self.target.vector_bytes());
            kernel
                .terms
                .set("e", Term::Memory(format!("{registers}+{index}*{}+{}", 1 << inst.shift, inst.displacement), 32));
        }
        for quad in 0..4 {
            kernel.terms.set(&format!("q{quad}"), Term::Memory(address(quad * inst.imm), 128));
        }
    }
}
