//! The depth and stencil tests. What the pipeline fixes is a constant, and folds.

use core::array::from_fn;
use core::mem::offset_of;

use super::pixel::{Pixel, Sample};
use super::record::{encoding, number};
use super::{FragmentStage, Test};
use crate::abi::draw::{DEPTH_TARGET, DrawState, STENCIL_TARGET, StencilFace};
use crate::format::{Format, Numeric};
use crate::ir::{Builder, Op, Value};
use crate::kernels::flow::{choose, pick};

pub struct Tester<'a, 'w> {
    pub stage: &'a FragmentStage,
    pub pixel: Pixel<'a, 'w>,
    /// One for a primitive that faces away.
    pub face: Value,
}

impl<'w> Tester<'_, 'w> {
    fn b(&self) -> &Builder<'w> {
        self.pixel.call.b
    }

    fn field(&self, field: Test) -> Value {
        let (b, (shift, mask)) = (self.b(), field.place());
        let is_dynamic = self.stage.dynamic_tests.0 >> shift & mask != 0;
        let word = if is_dynamic {
            self.pixel.call.state().word(offset_of!(DrawState, tests))
        } else {
            b.u32(self.stage.tests.0)
        };
        b.and(b.ushr(word, shift), mask)
    }

    fn is(&self, field: Test) -> Value {
        self.b().ne(self.field(field), 0)
    }

    fn of_face(&self, each: impl Fn(u32) -> Value) -> Value {
        self.b().select(self.b().eq(self.face, 0), each(0), each(1))
    }

    pub fn may_test_stencil(&self) -> bool {
        self.stage.has_stencil && self.b().as_constant(self.field(Test::TestsStencil)) != Some(0)
    }

    pub fn may_write(&self) -> bool {
        let may = |field| self.b().as_constant(self.field(field)) != Some(0);
        let mut ops = (0..2).flat_map(|face| [Test::OnStencilFail(face), Test::OnDepthFail(face), Test::OnPass(face)]);
        (self.stage.depth.is_some() && may(Test::WritesDepth)) || (self.may_test_stencil() && ops.any(may))
    }

    /// Whether the sample is alive after the tests. Unless it is a `trial`, the targets are updated.
    pub fn test(&self, sample: Sample, depth: Value, is_trial: bool) -> Value {
        let b = self.b();
        let (mut is_alive, mut is_near_enough, mut write_depth) = (sample.is_alive, b.bool(true), None);
        if let Some(format) = &self.stage.depth {
            let encoding = encoding(b, format);
            let stored = |depth| encoding.encode([depth; 4]);
            let old = b
                .and(self.pixel.load(DEPTH_TARGET, format, sample.number)[0], u32::MAX >> (32 - format.fields[0].bits));
            let ops =
                if format.numeric == Numeric::Float { [Op::FLt, Op::FLe, Op::FEq] } else { [Op::SLt, Op::SLe, Op::Eq] };
            let [least, most] =
                self.pixel.call.state().words(offset_of!(DrawState, depth_bounds)).map(|bound| stored(bound)[0]);
            let is_within = b.and(b.binary(ops[1], least, old), b.binary(ops[1], old, most));
            is_alive = b.and(is_alive, b.or(b.not(self.is(Test::TestsBounds)), is_within));
            let (tests, new) = (self.is(Test::TestsDepth), stored(depth));
            is_near_enough = b.or(b.not(tests), compare(b, self.field(Test::DepthCompare), ops, new[0], old));
            let writes = b.and(tests, self.is(Test::WritesDepth));
            write_depth = Some(move |passes| {
                b.when(b.and(passes, writes), || self.pixel.store(DEPTH_TARGET, format, sample.number, new))
            });
        }
        if self.may_test_stencil() {
            let test = || [number(b, self.stencil(Sample { is_alive, ..sample }, is_near_enough))];
            is_alive = b.and(is_alive, b.ne(choose(b, self.is(Test::TestsStencil), test, || [b.u32(1)])[0], 0));
        }
        let passes = b.and(is_alive, is_near_enough);
        write_depth.filter(|_| !is_trial).inspect(|write| write(passes));
        passes
    }

    fn stencil(&self, sample: Sample, is_near_enough: Value) -> Value {
        let (b, format) = (self.b(), Format::stencil());
        let face = |face: u32| {
            self.pixel.call.state().at(offset_of!(DrawState, stencil) + face as usize * size_of::<StencilFace>())
        };
        let [compare_mask, write_mask, reference] =
            from_fn(|word| self.of_face(|number| b.and(face(number).word(4 * word), 0xff)));
        let old = self.pixel.load(STENCIL_TARGET, &format, sample.number)[0];
        let [wanted, found] = [reference, old].map(|value| b.and(value, compare_mask));
        let op = self.of_face(|face| self.field(Test::StencilCompare(face)));
        let passes = compare(b, op, [Op::SLt, Op::SLe, Op::Eq], wanted, found);
        let [failed, hidden, shown] =
            [Test::OnStencilFail, Test::OnDepthFail, Test::OnPass].map(|op| self.stencil_op(op, old, reference));
        let new = b.select(passes, b.select(is_near_enough, shown, hidden), failed);
        if new != old {
            let changes = b.and(b.xor(old, new), write_mask);
            let store = || self.pixel.store(STENCIL_TARGET, &format, sample.number, [b.xor(old, changes); 4]);
            b.when(b.and(sample.is_alive, b.ne(changes, 0)), store);
        }
        passes
    }

    /// Every `VkStencilOp` masks, flips, adds and clamps, each by a number of its own.
    fn stencil_op(&self, op: fn(u32) -> Test, old: Value, reference: Value) -> Value {
        let b = self.b();
        let by_op = |numbers: [i32; 8]| {
            self.of_face(|face| pick(b, self.field(op(face)), &numbers.map(|number| b.u32(number as u32))))
        };
        let flipped = b.or(by_op([0, 0, 0, 0, 0, 0xff, 0, 0]), b.and(reference, by_op([0, 0, -1, 0, 0, 0, 0, 0])));
        let new =
            b.add(b.xor(b.and(old, by_op([-1, 0, 0, -1, -1, -1, -1, -1])), flipped), by_op([0, 0, 0, 1, -1, 0, 1, -1]));
        b.select(b.ne(by_op([0, 0, 0, 1, 1, 0, 0, 0]), 0), b.smin(b.smax(new, 0), 0xff), new)
    }
}

/// By a `VkCompareOp`, whose bits say whether less, equal and greater pass.
fn compare(b: &Builder, op: Value, [less, at_most, equal]: [Op; 3], new: Value, old: Value) -> Value {
    let cases = [b.binary(less, new, old), b.binary(equal, new, old), b.binary(less, old, new)];
    match b.as_constant(op) {
        Some(3) => b.binary(at_most, new, old),
        Some(5) => b.not(cases[1]),
        Some(6) => b.binary(at_most, old, new),
        Some(7) => b.bool(true),
        _ => b.any_of((0..3).map(|bit| b.and(cases[bit], b.ne(b.and(op, 1u32 << bit), 0)))),
    }
}
