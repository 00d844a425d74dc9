//! The register allocator's checker accepts what the allocator makes, and catches faults planted in that.

use std::fmt::Write;

use scoria_compiler_tests::Compiled;
use scoria_core::abi::Isa;
use scoria_core::ir::Type;
use scoria_core::simd::Target;
use scoria_core::simd::allocate::{Fault, Rule, allocate, check};
use scoria_core::simd::machine::{
    BASE, Code, Condition, File, Home, Inst, Location, Move, Opcode, Physical, RESULT, Reg, RegInfo, SOURCES, Vector,
};
use scoria_core::storage::Arena;

const ADD: Opcode = Opcode::Vector(Vector::Add);
const SUB: Opcode = Opcode::Vector(Vector::Sub);
/// Two values of the sample's callee that are used late, and so spilled.
const SPILLED: [usize; 2] = [CROWD - 3, CROWD - 2];
/// More than either target has registers for.
const CROWD: usize = 40;

/// Writes machine code.
struct Writer<'a> {
    code: Code<'a>,
    open: Vec<usize>,
}

impl Writer<'_> {
    fn effect(&mut self, opcode: Opcode, sources: &[Reg], link: usize) {
        let mut inst = Inst::new(opcode, Type::B32, sources).with_imm(link as i64);
        if matches!(opcode, Opcode::LoadRun | Opcode::StoreRun | Opcode::Gather) {
            inst.operands[BASE] = Reg::FRAME;
        }
        self.code.insts.push(inst).unwrap();
    }

    fn value(&mut self, opcode: Opcode, sources: &[Reg]) -> Reg {
        let depth = self.open.iter().filter(|&&start| self.code.insts[start].opcode == Opcode::Loop).count() as u32;
        let reg = Reg(self.code.regs.len() as u32);
        self.code.regs.push(RegInfo { file: File::Vector, home: Home::Nowhere, depth }).unwrap();
        self.effect(opcode, sources, 0);
        self.code.insts.last_mut().unwrap().operands[RESULT] = reg;
        reg
    }

    fn crowd(&mut self, opcode: Opcode) -> [Reg; CROWD] {
        [(); CROWD].map(|()| self.value(opcode, &[]))
    }

    fn each(&mut self, opcode: Opcode, regs: &[Reg]) {
        regs.iter().for_each(|&reg| self.effect(opcode, &[reg], 0));
    }

    fn construct(&mut self, opcode: Opcode, body: impl FnOnce(&mut Self, usize)) {
        let start = self.code.insts.len();
        self.open.push(start);
        self.effect(opcode, &[], 0);
        body(self, start);
        self.code.insts[start].imm = self.code.insts.len() as i64;
        self.open.pop();
        self.effect(Opcode::End, &[], start);
    }

    fn function(&mut self, body: impl FnOnce(&mut Self)) {
        self.construct(Opcode::Function, |w, _| {
            body(w);
            w.effect(Opcode::Return, &[], 0);
        });
    }

    fn jump_if(&mut self, block: usize, args: &[Reg]) {
        self.effect(Opcode::Compare, &[Reg::FRAME], 0);
        self.construct(Opcode::If { condition: Condition::EQUAL, cold: false }, |w, _| {
            w.each(Opcode::Arg, args);
            w.effect(Opcode::Jump, &[], block);
        });
    }
}

/// A callee that spills, and a caller whose loop rotates more parameters than fit.
fn write_sample(w: &mut Writer) {
    w.function(|w| {
        let crowd = w.crowd(Opcode::LoadRun);
        w.each(Opcode::StoreRun, &crowd);
    });
    w.function(|w| {
        let (invariant, first) = (w.value(Opcode::LoadRun, &[]), w.crowd(Opcode::LoadRun));
        w.effect(Opcode::Call, &[], 0);
        w.construct(Opcode::Block, |w, block| {
            w.jump_if(block, &first);
            w.each(Opcode::Arg, &first);
            w.construct(Opcode::Loop, |w, looped| {
                let mut params = w.crowd(Opcode::Param);
                params[0] = w.value(SUB, &[params[0], invariant]);
                w.jump_if(block, &params);
                let crowd = w.crowd(Opcode::LoadRun);
                w.each(Opcode::StoreRun, &crowd);
                params.rotate_left(1);
                w.each(Opcode::Arg, &params);
                w.effect(Opcode::Repeat, &[], looped);
            });
        });
        let last = w.crowd(Opcode::Param);
        w.each(Opcode::StoreRun, &last);
        let offsets = w.value(ADD, &[last[0], last[1]]);
        let gathered = w.value(Opcode::Gather, &[offsets, last[2]]);
        w.each(Opcode::StoreRun, &[gathered]);
    });
}

/// Few enough values that all stay in registers.
fn write_small_loop(w: &mut Writer) {
    w.function(|w| {
        let invariant = w.value(Opcode::LoadRun, &[]);
        w.construct(Opcode::Block, |w, block| {
            w.construct(Opcode::Loop, |w, looped| {
                w.each(Opcode::StoreRun, &[invariant]);
                w.jump_if(block, &[]);
                w.effect(Opcode::Repeat, &[], looped);
            });
        });
    });
}

/// What the checker says once the code is allocated and `plant` has changed it.
fn verdict(target: Target, write: fn(&mut Writer), plant: impl FnOnce(&mut Code)) -> Result<(), Fault> {
    let mut bytes = Box::new_uninit_slice(1 << 20);
    let mut arena = Arena::new(&mut bytes);
    let code = Code {
        target,
        insts: arena.list(1000, "").unwrap(),
        regs: arena.list(1000, "").unwrap(),
        constants: arena.list(0, "").unwrap(),
        moves: arena.list(1000, "").unwrap(),
        slot_bytes: 0,
    };
    let mut writer = Writer { code, open: Vec::new() };
    write(&mut writer);
    allocate(&mut writer.code, arena.scope()).unwrap();
    plant(&mut writer.code);
    check(&writer.code, arena).unwrap()
}

fn broken_rule(plant: impl FnOnce(&mut Code)) -> Rule {
    verdict(Target::Avx2, write_sample, plant).expect_err("the fault is caught").rule
}

fn find(code: &Code, opcode: Opcode) -> usize {
    code.insts.iter().position(|inst| inst.opcode == opcode).unwrap()
}

fn first<'a>(code: &'a mut Code, opcode: Opcode) -> &'a mut Inst {
    let position = find(code, opcode);
    &mut code.insts[position]
}

fn insert_move(code: &mut Code, before: usize, from: Location, to: Location) {
    let index = code.moves.partition_point(|copy| copy.before as usize <= before);
    code.moves.push(Move { before: before as u32, from, to }).unwrap();
    code.moves[index..].rotate_right(1);
}

/// The first register at or after `position` that is defined by a load and has a slot.
fn spilled_from(code: &Code, position: usize) -> usize {
    let loads = code.insts[position..].iter().filter(|inst| inst.opcode == Opcode::LoadRun);
    loads.map(|inst| inst.operands[RESULT].0 as usize).find(|&reg| code.regs[reg].home != Home::Nowhere).unwrap()
}

/// What the sample's loop reads and does not define.
fn invariant(code: &Code) -> usize {
    code.insts[find(code, SUB)].operands[SOURCES[1]].0 as usize
}

#[test]
fn what_the_allocator_makes_is_accepted() {
    assert_eq!(verdict(Target::Avx2, write_sample, |_| {}), Ok(()));
    for target in [Target::Avx2, Target::Avx512, Target::Imci] {
        assert_eq!(verdict(target, write_small_loop, |_| {}), Ok(()));
    }
}

#[test]
fn every_lost_move_is_caught() {
    let mut count = 0;
    verdict(Target::Avx2, write_sample, |code| count = code.moves.len()).unwrap();
    assert!(count > 4 * CROWD);
    for lost in 0..count {
        let rule = broken_rule(|code| {
            code.moves[lost..].rotate_left(1);
            code.moves.pop();
        });
        assert!(matches!(rule, Rule::Value(_)), "move {lost}: {rule:?}");
    }
}

#[test]
fn an_operand_in_the_wrong_register_is_reported_where_it_is_read() {
    let mut expected = None;
    let found = verdict(Target::Avx2, write_sample, |code| {
        let (position, gather) = (find(code, Opcode::Gather) as u32, first(code, Opcode::Gather));
        gather.places.swap(SOURCES[0], SOURCES[1]);
        expected = Some(Fault { position, opcode: Opcode::Gather, rule: Rule::Value(gather.operands[SOURCES[0]]) });
    });
    assert_eq!(found.err(), expected);
}

#[test]
fn a_register_overwritten_only_on_the_back_edge_is_caught() {
    let found = verdict(Target::Avx512, write_small_loop, |code| {
        let (held, repeat) = (first(code, Opcode::StoreRun).places[SOURCES[0]], find(code, Opcode::Repeat));
        insert_move(code, repeat, Location::In(Physical(held.0 ^ 1)), Location::In(held));
    });
    assert!(matches!(found, Err(Fault { opcode: Opcode::StoreRun, rule: Rule::Value(_), .. })), "{found:?}");
}

#[test]
fn a_register_kept_across_a_call_is_caught() {
    let rule = broken_rule(|code| {
        let call = find(code, Opcode::Call);
        let last_load = code.insts[call - 1];
        let reloads = code.moves.iter_mut().filter(|copy| copy.from == Location::HomeOf(last_load.operands[RESULT]));
        reloads.take(1).for_each(|copy| copy.from = Location::In(last_load.places[RESULT]));
    });
    assert!(matches!(rule, Rule::Value(_)), "{rule:?}");
}

#[test]
fn slots_that_may_not_be_shared_are_caught() {
    let with_a_neighbour = broken_rule(|code| code.regs[SPILLED[1]].home = code.regs[SPILLED[0]].home);
    assert_eq!(with_a_neighbour, Rule::Value(Reg(SPILLED[0] as u32)));
    let in_part = broken_rule(|code| {
        let Home::Slot(displacement) = code.regs[SPILLED[0]].home else { panic!("it is spilled") };
        code.regs[SPILLED[1]].home = Home::Slot(displacement + 8);
    });
    assert!(matches!(in_part, Rule::Value(_)), "{in_part:?}");
    let with_the_callee = broken_rule(|code| {
        let reg = invariant(code);
        code.regs[reg].home = code.regs[SPILLED[0]].home;
    });
    assert!(matches!(with_the_callee, Rule::Value(_)), "{with_the_callee:?}");
    let later_in_a_loop = broken_rule(|code| {
        let (temporary, reg) = (spilled_from(code, find(code, SUB)), invariant(code));
        code.regs[temporary].home = code.regs[reg].home;
    });
    assert!(matches!(later_in_a_loop, Rule::Overwritten(_)), "{later_in_a_loop:?}");
}

#[test]
fn broken_constraints_are_caught() {
    let [rcx, ymm15] = [Physical(1), Physical(File::Vector.first() + 15)];
    for place in [rcx, ymm15] {
        assert_eq!(broken_rule(|code| first(code, ADD).places[RESULT] = place), Rule::Register(place));
    }
    assert_eq!(broken_rule(|code| first(code, Opcode::Gather).places[SOURCES[1]] = Physical::MEMORY), Rule::Memory);
    assert_eq!(broken_rule(|code| first(code, ADD).places[1..3].fill(Physical::MEMORY)), Rule::Memory);
    let overlap = |code: &mut Code| first(code, Opcode::Gather).places.copy_within(SOURCES[0]..=SOURCES[0], RESULT);
    assert_eq!(broken_rule(overlap), Rule::Gather);
    assert_eq!(broken_rule(|code| code.regs[SPILLED[0]].home = Home::Nowhere), Rule::Home(Reg(SPILLED[0] as u32)));
    assert_eq!(broken_rule(|code| code.regs[SPILLED[0]].home = Home::Slot(-8)), Rule::Home(Reg(SPILLED[0] as u32)));
    assert_eq!(broken_rule(|code| code.moves[0].to = Location::In(rcx)), Rule::Move);
}

#[test]
fn a_shader_of_fifty_thousand_instructions_is_checked() {
    const LOOPS: usize = 3200;
    let mut text = "group_size 64 1 1\nfunction 0\n%id = global_id b32 0\n%data = buffer b64 b32:0\n".to_owned();
    text += "%own = shl b32 %id b32:2\n%v0 = load b32 %data %own\n";
    for n in 1..=LOOPS {
        let (last, old) = (n - 1, n / 2);
        let stage = format!(
            "%b{n} = block\narg %v{last}\nloop\n%x{n} = param b32\n%c{n} = ult bool %x{n} %v{old}
            if %c{n}\narg %x{n}\njump %b{n}\nend\n%h{n} = ushr b32 %x{n} b32:1\n%y{n} = xor b32 %h{n} %id
            arg %y{n}\nrepeat\nend\nend\n%v{n} = param b32"
        );
        writeln!(text, "{stage}").unwrap();
    }
    writeln!(text, "store %data %own %v{LOOPS}\nreturn\nend").unwrap();
    for isa in [Isa::Avx2, Isa::Imci] {
        let stats = Compiled::from_text(&text, isa).unwrap().stats;
        assert!(stats.ir_instructions > 50_000 && stats.spills > 1000, "{isa:?}: {stats:?}");
    }
}
