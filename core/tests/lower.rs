//! Lowered arithmetic against the operations that it replaces.

use std::cmp::Ordering;
use std::f32::consts::PI;
use std::mem::MaybeUninit;

use fastrand::Rng;
use scoria_core::ir::Type::{B8, B16, B32, B64, Bool};
use scoria_core::ir::lower::{Divider, Machine, expand, split_wide, widen_narrow_types};
use scoria_core::ir::{Access, Builder, Class, Flags, Inst, Module, Op, Space, Type, Value};
use scoria_core::ir::{evaluate, float_bits, float_value};
use scoria_core::storage::Arena;

const SCALAR: Machine = Machine { vector: false, ..AVX2 };
const AVX2: Machine = Machine { vector: true, unsigned_conversions: false, divider: Divider::Quick };
const AVX512: Machine = Machine { vector: true, unsigned_conversions: true, divider: Divider::Slow };
const IMCI: Machine = Machine { divider: Divider::Absent, ..AVX512 };
const DIVISIONS: [Op; 5] = [Op::UDiv, Op::SDiv, Op::URem, Op::SRem, Op::SMod];
const CAPACITY: usize = 512;
/// The error of AVX-512's estimate, which keeps denormals.
const FINE_SKEW: f64 = 1.0 / 16384.0;

/// A function's live instructions, with its constants first and operands as positions in the list.
struct Program(Vec<(Inst, [usize; 3])>);

impl Program {
    /// `body` gets the parameters and gives the result.
    fn new(params: &[Type], widen: bool, body: impl FnOnce(&Builder, &[Value]) -> Value) -> Self {
        let mut bytes = Box::<[u8]>::new_uninit_slice(4 * CAPACITY * Builder::BYTES_PER_INST);
        let mut arena = Arena::new(&mut *bytes as &mut [MaybeUninit<u8>]);
        let mut module = Module::new(&mut arena, CAPACITY).unwrap();
        let b = Builder::new(&mut arena, CAPACITY).unwrap();
        if !widen {
            b.start_rewriting(&module).unwrap();
        }
        b.begin_function(1);
        let params: Vec<_> = params.iter().map(|&ty| b.param(ty)).collect();
        b.arg(body(&b, &params));
        b.ret();
        b.end();
        b.finish(&mut module).unwrap();
        if widen {
            widen_narrow_types(&module, &b, arena).unwrap();
            b.finish(&mut module).unwrap();
            assert!(!module.insts().iter().chain(module.constants()).any(|inst| matches!(inst.ty, B8 | B16)));
        }
        Self::live_part(&module)
    }

    fn live_part(module: &Module) -> Self {
        let position = |value: Value| value.index() + if value.is_constant() { 0 } else { module.constants().len() };
        let all = module.constants().iter().chain(module.insts());
        let mut insts: Vec<_> = all.map(|inst| (*inst, [0, 1, 2].map(|at| position(inst.args[at])))).collect();
        let mut live = vec![false; insts.len()];
        for (at, (inst, operands)) in insts.iter_mut().enumerate().rev() {
            if live[at] || matches!(inst.op, Op::Arg | Op::Param | Op::Store) {
                operands.iter().for_each(|&operand| live[operand] = true);
            } else {
                inst.op = Op::Nop;
            }
        }
        Self(insts)
    }

    fn arithmetic(&self) -> impl Iterator<Item = (&Inst, Type)> {
        self.0.iter().filter(|(inst, _)| inst.op.is_arithmetic()).map(|(inst, [x, ..])| (inst, self.0[*x].0.ty))
    }

    fn count(&self, op: Op) -> usize {
        self.arithmetic().filter(|(inst, _)| inst.op == op).count()
    }

    /// Runs it with estimates off by `skew`, relatively, and with rubbish for what is undefined.
    /// It is the first active lane, and the second gives subgroup operations `neighbour`.
    fn run_with(&self, arguments: &[u64], skew: f64, neighbour: &[u64]) -> Vec<u64> {
        let mut values = vec![0; self.0.len()];
        let mut arguments = arguments.iter();
        for (at, (inst, positions)) in self.0.iter().enumerate() {
            let (source, operands) = (self.0[positions[0]].0.ty, positions.map(|position| values[position]));
            values[at] = match inst.op {
                Op::Nop | Op::Undef | Op::Store => 0,
                Op::Const => inst.imm,
                Op::Param => *arguments.next().unwrap(),
                Op::Arg | Op::Shuffle => operands[0],
                Op::ExclusiveScan => identity(inst.combine, inst.ty),
                Op::Reduce => {
                    let other = neighbour.get(positions[0]).copied().unwrap_or(0);
                    evaluate(&Inst::new(inst.combine, inst.ty, []), inst.ty, [operands[0], other, 0])
                }
                Op::InverseSqrtEstimate => {
                    let x = f32::from_bits(operands[0] as u32);
                    let flushed = if x.is_subnormal() && skew.abs() != FINE_SKEW { x * 0.0 } else { x };
                    float_bits(B32, (1.0 + skew) / f64::from(flushed).sqrt())
                }
                // Where the true value lies between two floats, the further one.
                Op::Reciprocal | Op::InverseSqrt => {
                    let flushed = |x: f32| if x.is_subnormal() { x * 0.0 } else { x };
                    let x = f64::from(flushed(f32::from_bits(operands[0] as u32)));
                    let exact = 1.0 / if inst.op == Op::Reciprocal { x } else { x.sqrt() };
                    let nearest = exact as f32;
                    let further = match exact.partial_cmp(&nearest.into()) {
                        Some(Ordering::Less) => nearest.next_down(),
                        Some(Ordering::Greater) => nearest.next_up(),
                        _ => nearest,
                    };
                    flushed(if operands[0] % 5 < 3 { further } else { nearest }).to_bits().into()
                }
                _ if is_defined(inst, source, operands) => evaluate(inst, source, operands),
                _ => 0x9e37_79b9_7f4a_7c15 & inst.ty.mask(),
            };
        }
        values
    }

    fn result(&self, values: &[u64]) -> u64 {
        values[self.0.iter().rposition(|(inst, _)| inst.op == Op::Arg).unwrap()]
    }

    fn run(&self, arguments: &[u64]) -> u64 {
        self.result(&self.run_with(arguments, 0.0, &[]))
    }
}

fn identity(op: Op, ty: Type) -> u64 {
    match op {
        Op::Mul => 1,
        Op::And | Op::UMin => ty.mask(),
        Op::SMin => ty.sign_bit() - 1,
        Op::SMax => ty.sign_bit(),
        Op::FMul => float_bits(ty, 1.0),
        Op::FMin => float_bits(ty, f64::INFINITY),
        Op::FMax => float_bits(ty, f64::NEG_INFINITY),
        _ => 0,
    }
}

fn is_defined(inst: &Inst, source: Type, [x, y, _]: [u64; 3]) -> bool {
    let half_range = inst.ty.sign_bit() as f64;
    match inst.op {
        Op::UDiv | Op::URem => y != 0,
        Op::SDiv | Op::SRem | Op::SMod => y != 0 && (x, y) != (source.sign_bit(), source.mask()),
        Op::Shl | Op::UShr | Op::SShr => y < source.bits().into(),
        Op::FToS => (-half_range..half_range).contains(&float_value(source, x).trunc()),
        Op::FToU => (0.0..2.0 * half_range).contains(&float_value(source, x).trunc()),
        _ => true,
    }
}

fn machine_has(machine: Machine, inst: &Inst, source: Type) -> bool {
    use Op::*;
    let estimates = machine.divider == Divider::Absent;
    match inst.op {
        InverseSqrt | Exp2 if estimates => inst.ty == B32 && inst.flags.is_empty(),
        FDiv | Sqrt => !estimates,
        ToHalf => !estimates || inst.flags.is_empty(),
        BitReverse | SMod | InverseSqrt | Exp2 | Log2 | Sin | Cos => false,
        UDiv | SDiv | URem | SRem => !machine.vector && !inst.args[1].is_constant(),
        BitCount | LeadingZeros | TrailingZeros => !machine.vector,
        Mul | UMulHigh | SMulHigh | SShr | UMin | UMax | SMin | SMax => !machine.vector || inst.ty == B32,
        FToS | FToU => inst.ty == B32 && (inst.op == FToS || machine.unsigned_conversions),
        SToF | UToF => source == B32 && (inst.op == SToF || machine.unsigned_conversions),
        _ => true,
    }
}

fn lowered(machine: Machine, params: &[Type], body: impl FnOnce(&Builder, &[Value]) -> Inst) -> Program {
    let program = Program::new(params, false, |b, params| {
        let inst = body(b, params);
        expand(b, &inst, machine).unwrap_or_else(|| b.emit(inst))
    });
    for (inst, source) in program.arithmetic() {
        assert!(machine_has(machine, inst, source), "{machine:?} lacks {inst:?}");
    }
    program
}

fn applied(inst: Inst, operands: &[Value]) -> Inst {
    let mut inst = inst;
    inst.args[..operands.len()].copy_from_slice(operands);
    inst
}

/// Favours what breaks arithmetic: short numbers, runs of ones, neighbours of powers of two, and rounding ties.
fn integer(rng: &mut Rng, ty: Type) -> u64 {
    let mut power = || 1u64 << rng.u32(..ty.bits());
    let (first, second) = (power(), power());
    let bits = match rng.u8(..6) {
        0 => rng.u64(..),
        1 => rng.u64(..) & (first - 1),
        2 => first.wrapping_sub(second),
        3 => first | first >> [11, 24, 53][rng.usize(..3)] | (rng.u64(..2) * second),
        4 => first,
        _ => 0,
    };
    let bits = bits.wrapping_add(rng.i64(-2..=2) as u64 * rng.u64(..2));
    (if rng.u8(..4) == 0 { bits.wrapping_neg() } else { bits }) & ty.mask()
}

fn float(rng: &mut Rng, ty: Type) -> u64 {
    let sign = if rng.bool() { 1.0 } else { -1.0 };
    let half = rng.u64(..0x7c01);
    let number = match rng.u8(..6) {
        0 => return rng.u64(..) & ty.mask(),
        1 => return integer(rng, ty),
        2 => [0.0, 0.5, 1.0, 65520.0, f64::INFINITY, f64::NAN, f64::MAX][rng.usize(..7)],
        3 => float_value(B16, half).midpoint(float_value(B16, half + 1)),
        _ => integer(rng, B64) as f64 / [1.0, 4.0][rng.usize(..2)],
    };
    float_bits(ty, sign * number).wrapping_add(rng.i64(-1..=1) as u64) & ty.mask()
}

/// Every well-typed arithmetic instruction, with the types of its operands.
fn signatures() -> Vec<(Inst, Vec<Type>)> {
    use Op::*;
    let types = [B8, B16, B32, B64];
    let mut all = Vec::new();
    for (&op, from) in Op::ALL.iter().flat_map(|op| types.map(|from| (op, from))) {
        let results = [Bool, B8, B16, B32, B64].into_iter().filter(|&to| match (op, op.class()) {
            (InverseSqrtEstimate | Reciprocal, _) => false,
            (InverseSqrt | Exp2 | Log2 | Sin | Cos, _) => from == B16 && to == B16,
            (Select, _) | (_, Class::Integer | Class::Bitwise) => to == from,
            (_, Class::Float) => to == from && from > B8,
            (_, Class::IntegerCompare) => to == Bool,
            (_, Class::FloatCompare) => to == Bool && from > B8,
            (ZeroExtend | SignExtend, _) => to > from,
            (Truncate, _) => to < from && to > Bool,
            (FToS | FToU, _) => from > B8 && to > Bool,
            (SToF | UToF, _) => to > B8,
            (FToF, _) => from > B8 && to > B8 && from != to,
            _ => false,
        });
        for to in results {
            let (inst, mut params) = (Inst::new(op, to, []), vec![from; op.operand_count()]);
            if op == Select {
                params[0] = Bool;
            }
            if op == FToF && to == B16 {
                all.push((inst.with_flags(Flags::TOWARD_ZERO), params.clone()));
            }
            all.push((inst, params));
        }
    }
    all
}

fn operands(rng: &mut Rng, op: Op, params: &[Type]) -> [u64; 3] {
    let floats =
        matches!(op.class(), Class::Float | Class::FloatCompare) || matches!(op, Op::FToS | Op::FToU | Op::FToF);
    let mut operands = [0; 3];
    for (operand, &ty) in operands.iter_mut().zip(params) {
        *operand = if floats { float(rng, ty) } else { integer(rng, ty) };
    }
    if matches!(op, Op::Shl | Op::UShr | Op::SShr) {
        operands[1] = rng.u32(..params[0].bits()).into();
    }
    if DIVISIONS.contains(&op) && rng.bool() {
        operands[0] = near_multiple(rng, params[0], operands[0], operands[1]);
    }
    operands
}

fn near_multiple(rng: &mut Rng, ty: Type, x: u64, divisor: u64) -> u64 {
    let rest = evaluate(&Inst::new(if rng.bool() { Op::URem } else { Op::SRem }, ty, []), ty, [x, divisor, 0]);
    x.wrapping_sub(rest).wrapping_add(rng.i64(-1..=1) as u64) & ty.mask()
}

#[track_caller]
fn assert_matches(inst: &Inst, source: Type, operands: [u64; 3], got: u64) {
    assert!(got <= inst.ty.mask(), "{inst:?} of {operands:x?} is not zero-extended");
    let wanted = evaluate(inst, source, operands);
    let gives_float = inst.op.class() == Class::Float || inst.op == Op::FToF;
    let both_nan = gives_float && [got, wanted].iter().all(|&bits| float_value(inst.ty, bits).is_nan());
    // These are rounded to single precision on their way to half.
    let slack = u64::from(matches!(inst.op, Op::InverseSqrt | Op::Exp2 | Op::Log2 | Op::Sin | Op::Cos));
    assert!(
        got.abs_diff(wanted) <= slack || both_nan || !is_defined(inst, source, operands),
        "{:?} from {source:?} to {:?} of {operands:x?}: {got:x}, not {wanted:x}",
        inst.op,
        inst.ty
    );
}

fn has_narrow_type(inst: &Inst, params: &[Type]) -> bool {
    params.iter().chain([&inst.ty]).any(|ty| matches!(ty, B8 | B16))
}

#[test]
fn expansions_equal_their_operations() {
    let mut rng = Rng::with_seed(1);
    for (inst, params) in signatures().into_iter().filter(|(inst, params)| !has_narrow_type(inst, params)) {
        let inst = inst.with_flags(if inst.op.class() == Class::Float { Flags::EXACT } else { inst.flags });
        for machine in [AVX2, AVX512, IMCI].into_iter().chain((inst.op.class() == Class::Integer).then_some(SCALAR)) {
            let program = lowered(machine, &params, |b, values| {
                let inst = applied(inst, values);
                assert_eq!(expand(b, &inst, machine).is_none(), machine_has(machine, &inst, params[0]), "{inst:?}");
                inst
            });
            for _ in 0..if program.arithmetic().count() > 1 { 20_000 } else { 100 } {
                let operands = operands(&mut rng, inst.op, &params);
                assert_matches(&inst, params[0], operands, program.run(&operands));
            }
        }
    }
}

/// Gives an operand one of the forms from which an expansion learns its range.
fn shaped(b: &Builder, x: Value, (shape, amount): (u8, u64)) -> Value {
    let ty = b.ty(x);
    match shape {
        0 => b.and(x, ty.mask() >> (amount % u64::from(ty.bits()))),
        1 if ty == B32 => b.sshr(x, amount % 32),
        1 | 2 => b.resize(b.resize(x, B32, false), ty, shape == 1),
        3 => b.constant(ty, amount),
        _ => x,
    }
}

#[test]
fn expansions_use_constants_and_known_ranges_rightly() {
    let mut rng = Rng::with_seed(2);
    let ops = [&DIVISIONS[..], &[Op::Mul, Op::SShr, Op::UMulHigh, Op::SMulHigh, Op::SToF, Op::UToF]].concat();
    for _ in 0..30_000 {
        let (op, ty) = (ops[rng.usize(..ops.len())], [B32, B64][rng.usize(..2)]);
        let unary = op.operand_count() == 1;
        let inst = Inst::new(op, if unary { [B32, B64][rng.usize(..2)] } else { ty }, []);
        let machine = [AVX2, AVX512, IMCI, SCALAR][rng.usize(..if unary { 3 } else { 4 })];
        let constant =
            if rng.bool() { integer(&mut rng, ty) } else { rng.u64(..if op == Op::SShr { 64 } else { 999 }) };
        let shapes = [(rng.u8(..6), rng.u64(..)), (if rng.bool() { 3 } else { rng.u8(..5) }, constant)];
        let shapers = shapes.map(|shape| Program::new(&[ty], false, |b, params| shaped(b, params[0], shape)));
        let program = lowered(machine, &[ty, ty], |b, params| {
            applied(inst, &[0, 1].map(|at| shaped(b, params[at], shapes[at]))[..op.operand_count()])
        });
        for _ in 0..40 {
            let y = integer(&mut rng, ty);
            let (x, divisor) = (shapers[0].run(&[integer(&mut rng, ty)]), shapers[1].run(&[y]));
            let x = if rng.bool() { near_multiple(&mut rng, ty, x, divisor) } else { x };
            assert_matches(&inst, ty, [shapers[0].run(&[x]), divisor, 0], program.run(&[x, y]));
        }
    }
}

#[test]
fn halves_equal_the_wide_operations() {
    let mut rng = Rng::with_seed(6);
    for (inst, params) in signatures().into_iter().filter(|(inst, params)| !has_narrow_type(inst, params)) {
        for constant in [None, Some(0), Some(1), Some(31), Some(32), Some(33), Some(63)] {
            let (mut is_split, constant) = (false, constant.filter(|_| params.len() == 2));
            let program = Program::new(&params, false, |b, values| {
                let mut inst = applied(inst, values);
                inst.args[1] = constant.map_or(inst.args[1], |bits| b.constant(params[1], bits));
                split_wide(b, &inst).inspect(|_| is_split = true).unwrap_or(values[0])
            });
            assert!(program.arithmetic().all(|(inst, source)| inst.op.class() == Class::Convert || source < B64));
            for _ in 0..if is_split { 3000 } else { 0 } {
                let mut operands = operands(&mut rng, inst.op, &params);
                operands[1] = constant.unwrap_or(operands[1]);
                assert_matches(&inst, params[0], operands, program.run(&operands));
            }
        }
    }
}

#[test]
fn without_a_divider_denormal_quotients_and_truncated_halves_round_once() {
    let mut rng = Rng::with_seed(7);
    for (ty, fraction_bits) in [(B32, 23), (B64, 52)] {
        let divide = Inst::new(Op::FDiv, ty, []).with_flags(Flags::DENORMALS);
        let program = lowered(IMCI, &[ty, ty], |_, params| applied(divide, params));
        for _ in 0..20_000 {
            let operands = [rng.u64(..4 << fraction_bits), float_bits(ty, 1.0 + 15.0 * rng.f64()), 0];
            assert_matches(&divide, ty, operands, program.run(&operands));
        }
    }
    let truncate = Inst::new(Op::ToHalf, B32, []).with_flags(Flags::TOWARD_ZERO);
    let program = lowered(IMCI, &[B32], |_, params| applied(truncate, params));
    for x in (0..20_000).map(|_| float(&mut rng, B32)).filter(|&x| !float_value(B32, x).is_nan()) {
        assert_matches(&truncate, B32, [x, 0, 0], program.run(&[x]));
    }
}

#[test]
fn quick_quotients_and_roots_are_accurate_and_exact_where_they_can_be() {
    let [divide, root] = [Op::FDiv, Op::Sqrt].map(|op| {
        let program =
            lowered(IMCI, &[B32; 2], |_, params| applied(Inst::new(op, B32, []), &params[..op.operand_count()]));
        move |x: f32, y: f32| f32::from_bits(program.run(&[x, y].map(|operand| operand.to_bits().into())) as u32)
    });
    let moderate = |x: f32| x == 0.0 || !x.is_finite() || (1e-30..1e30).contains(&x.abs());
    let root_where_moderate = |x| if moderate(x) { root(x, 0.0) } else { x.sqrt() };
    assert_accurate(root_where_moderate, f64::sqrt, 1000.0, |_, y| ulps(0.51, y));
    assert_accurate(|y| if moderate(y) { divide(3.0, y) } else { 3.0 / y }, |y| 3.0 / y, 1000.0, |_, y| ulps(0.51, y));
    for (x, y) in (1..300).flat_map(|x| (1..300).map(move |y| (x as f32, y as f32))) {
        assert_eq!((divide(x * y, y), root(x * x, 0.0)), (x, x));
    }
    assert_eq!(
        [divide(f32::MAX, 0.5), divide(f32::INFINITY, 2.0), divide(0.0, 2.0)],
        [f32::INFINITY, f32::INFINITY, 0.0]
    );
}

#[test]
fn a_quotient_and_its_remainder_share_one_reciprocal() {
    for (ty, [divide, remainder]) in [(B32, [Op::UDiv, Op::URem]), (B64, [Op::SDiv, Op::SRem])] {
        let program = lowered(AVX2, &[ty, ty], |b, params| {
            let part = |op| expand(b, &applied(Inst::new(op, ty, []), params), AVX2).unwrap();
            Inst::new(Op::Xor, ty, [part(divide), part(remainder)])
        });
        assert_eq!((program.count(Op::FDiv), program.count(Op::FToS)), (1, 1));
        assert!(program.arithmetic().all(|(inst, _)| inst.op != Op::FDiv || inst.args[0].is_constant()));
    }
}

#[test]
fn widened_operations_equal_the_narrow_ones() {
    let mut rng = Rng::with_seed(3);
    for (inst, params) in signatures().into_iter().filter(|(inst, params)| has_narrow_type(inst, params)) {
        let program = Program::new(&params, true, |b, values| b.emit(applied(inst, values)));
        for _ in 0..10_000 {
            let operands = operands(&mut rng, inst.op, &params);
            assert_matches(&inst, params[0], operands, program.run(&operands));
        }
    }
}

#[test]
fn widened_expressions_equal_the_narrow_ones() {
    let is_total = |op| !DIVISIONS.contains(&op) && op != Op::Select;
    let is_integer = |op: Op| {
        matches!(op.class(), Class::Integer | Class::Bitwise | Class::IntegerCompare)
            || matches!(op, Op::ZeroExtend | Op::SignExtend | Op::Truncate)
    };
    let mut signatures = signatures();
    signatures.retain(|(inst, _)| is_integer(inst.op) && is_total(inst.op));
    let params = [B8, B16, B32, B64];
    for seed in 0..10_000 {
        let expression = |b: &Builder, params: &[Value]| {
            let (mut rng, mut values) = (Rng::with_seed(seed), params.to_vec());
            for _ in 0..24 {
                let (inst, types) = &signatures[rng.usize(..signatures.len())];
                let mut candidates = values.iter().rev().filter(|&&value| b.ty(value) == types[0]);
                let x = *candidates.next().unwrap();
                let other = candidates.next().copied().filter(|_| rng.bool());
                let y = other.unwrap_or_else(|| b.constant(types[0], integer(&mut rng, types[0])));
                let y =
                    if matches!(inst.op, Op::Shl | Op::UShr | Op::SShr) { b.and(y, types[0].bits() - 1) } else { y };
                let result = b.emit(applied(*inst, &[x, y][..types.len()]));
                values.push(if inst.ty == Bool { b.select(result, x, b.not(y)) } else { result });
            }
            let fold = |sum, &value| b.add(b.mul(sum, 31), b.resize(value, B64, false));
            values.iter().fold(b.constant(B64, 0), fold)
        };
        let [narrow, wide] = [false, true].map(|widen| Program::new(&params, widen, expression));
        let mut rng = Rng::with_seed(seed);
        for _ in 0..8 {
            let arguments = params.map(|ty| integer(&mut rng, ty));
            assert_eq!(wide.run(&arguments), narrow.run(&arguments), "seed {seed}");
        }
    }
}

#[test]
fn widened_subgroup_operations_keep_their_order_and_identity() {
    use Op::*;
    let mut rng = Rng::with_seed(4);
    for combine in [Add, Mul, UMin, UMax, SMin, SMax, And, Or, Xor, FAdd, FMul, FMin, FMax] {
        for ty in [B8, B16].into_iter().filter(|&ty| ty == B16 || combine.class() != Class::Float) {
            let [scan, reduce] = [ExclusiveScan, Reduce].map(|op| {
                Program::new(&[ty], true, |b, params| b.emit(Inst::new(op, ty, [params[0]]).with_combine(combine)))
            });
            assert_eq!(scan.run(&[5]), identity(combine, ty), "{combine:?}");
            for _ in 0..1000 {
                let operands = operands(&mut rng, combine, &[ty, ty]);
                let values = reduce.run_with(&operands, 0.0, &reduce.run_with(&operands[1..], 0.0, &[]));
                assert_matches(&Inst::new(combine, ty, []), ty, operands, reduce.result(&values));
            }
        }
    }
}

#[test]
fn narrow_arithmetic_that_is_only_stored_needs_no_mask() {
    let program = Program::new(&[B8, B32], true, |b, params| {
        let sum = b.xor(b.add(b.mul(params[0], 3), b.resize(params[1], B8, false)), 0x55);
        b.store(Access::new(Space::Shared, Value::NONE, params[1]), sum);
        params[1]
    });
    assert_eq!(program.arithmetic().map(|(inst, _)| inst.op).collect::<Vec<_>>(), [Op::Mul, Op::Add, Op::Xor]);
    assert!(program.0.iter().any(|(inst, _)| inst.op == Op::Store && inst.stored == B8));
}

/// The lowered function, with any estimate as bad as it may be, in one direction or the other.
fn elementary(op: Op, machine: Machine) -> impl Fn(f32) -> f32 {
    let program = lowered(machine, &[B32], |_, params| Inst::new(op, B32, [params[0]]).with_flags(Flags::DENORMALS));
    move |x| {
        let most = if machine == AVX512 { FINE_SKEW } else { 1.5 / 4096.0 };
        let skew = if x.to_bits().count_ones() % 2 == 0 { most } else { -most };
        f32::from_bits(program.result(&program.run_with(&[x.to_bits().into()], skew, &[])) as u32)
    }
}

fn ulps(count: f64, near: f64) -> f64 {
    let below = f32::from_bits((near as f32).to_bits() & f32::INFINITY.to_bits()).max(f32::MIN_POSITIVE);
    count * f64::from(below) * f64::from(f32::EPSILON)
}

/// Tries special values, floats of every size, and `span` densely.
fn assert_accurate(function: impl Fn(f32) -> f32, reference: fn(f64) -> f64, span: f32, bound: fn(f32, f64) -> f64) {
    let mut rng = Rng::with_seed(5);
    let special = [0.0, 1.0, f32::from_bits(1), f32::MIN_POSITIVE, f32::MAX, f32::INFINITY, f32::NAN, 128.0, 150.0];
    let special = special.into_iter().flat_map(|x| [x, -x, x.next_down()]);
    let any = (0..=u32::MAX).step_by(20_011).map(f32::from_bits);
    for x in special.chain(any).chain((0..200_000).map(|_| span * (2.0 * rng.f32() - 1.0))) {
        let (got, wanted) = (function(x), reference(x.into()));
        let right = match wanted as f32 {
            rounded if rounded.is_nan() => got.is_nan(),
            rounded if rounded.is_infinite() || wanted == 0.0 => got.to_bits() == rounded.to_bits(),
            _ => (f64::from(got) - wanted).abs() <= bound(x, wanted),
        };
        assert!(right, "at {x:e}: {got:e}, not {wanted:e}");
    }
}

#[test]
fn exp2_and_log2_are_accurate_and_exact_at_powers_of_two() {
    let (exp2, log2) = (elementary(Op::Exp2, AVX2), elementary(Op::Log2, AVX2));
    assert_accurate(&exp2, f64::exp2, 160.0, |_, y| ulps(2.5, y));
    assert_accurate(&log2, f64::log2, 4.0, |_, y| if y.abs() <= 1.0 { 0.5f64.powi(22) } else { ulps(1.5, y) });
    for exponent in -149..128 {
        let power = 2f64.powi(exponent) as f32;
        assert_eq!((exp2(exponent as f32), log2(power)), (power, exponent as f32));
    }
}

#[test]
fn sin_and_cos_are_accurate_far_out_and_bounded_beyond() {
    let (sin, cos) = (elementary(Op::Sin, AVX2), elementary(Op::Cos, AVX2));
    for span in [4.0, 1e5] {
        let bound = |x: f32, _| if x.abs() <= 1e5 { 0.5f64.powi(21) } else { 2.0 };
        assert_accurate(&sin, f64::sin, span, bound);
        assert_accurate(&cos, f64::cos, span, bound);
    }
    let finite = (0..f32::INFINITY.to_bits()).step_by(20_011).map(f32::from_bits);
    assert!(finite.flat_map(|x| [sin(x), cos(x), sin(-x)]).all(|y| y.abs() <= 1.0));
    assert_eq!([sin(1e-20), sin(PI / 2.0), cos(0.0), cos(PI)], [1e-20, 1.0, 1.0, -1.0]);
}

#[test]
fn inverse_sqrt_is_accurate_and_exact_at_powers_of_four() {
    for machine in [AVX2, AVX512, IMCI] {
        let inverse_sqrt = elementary(Op::InverseSqrt, machine);
        assert_accurate(&inverse_sqrt, |x| 1.0 / x.sqrt(), 4.0, |_, y| ulps(1.5, y));
        assert_eq!([0.25, 1.0, 4.0].map(inverse_sqrt), [2.0, 1.0, 0.5]);
    }
    let double = lowered(AVX512, &[B64], |_, params| Inst::new(Op::InverseSqrt, B64, [params[0]]));
    assert_eq!(double.run(&[3f64.to_bits()]), (1.0 / 3f64.sqrt()).to_bits());
}
