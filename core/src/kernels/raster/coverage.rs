//! Finds the blocks of a tile that each primitive covers. The one group is a single subgroup, whose lanes stand first
//! for the blocks of a row and then for the pixels of each block that an edge crosses.

use core::array::from_fn;
use core::mem::offset_of;

use super::pixel::{SAMPLE_PLACES, place_in_block};
use super::record::{Record, number, set_group_size};
use crate::abi::draw::SUBPIXEL_BITS;
use crate::abi::raster::{BLOCK_SIZE, Call, GROUP_SIZE, Outline, SPANS_WANTED, Span, TILE_SIZE};
use crate::ir::{Builder, Flags, Op, Type, Value, Variable};
use crate::kernels::flow::choose;

/// No edge function changes by this much within a tile, so a greater one says no more.
const FAR: i64 = 1 << 30;
/// A primitive that is narrower than this many pixels seldom covers a whole block.
const WIDE: u32 = 12;
/// For each x, and for each y, the pixels of a block that are there or further on.
const FROM: [[u16; 4]; 2] = [[0xffff, 0xfafa, 0xf0f0, 0xa0a0], [0xffff, 0xffcc, 0xff00, 0xcc00]];

type Samples = heapless::Vec<Value, 4>;

/// A function of a pixel's place in the tile, which is not negative where a sample is on the inner side.
struct Edge {
    steps: [Value; 2],
    /// For each sample of the tile's first pixel.
    starts: Samples,
}

struct Coverage<'a, 'w> {
    b: &'a Builder<'w>,
    call: Record<'a, 'w>,
    lanes: u32,
    primitive: Value,
    edges: heapless::Vec<Edge, 4>,
    /// The first and last pixel of the tile that may be covered.
    first: [Value; 2],
    last: [Value; 2],
    /// The offset of the next span.
    written: Variable,
}

pub fn build(b: &Builder, edges: usize, is_multisampled: bool, subgroup_size: u32) {
    let lanes = subgroup_size.min(GROUP_SIZE);
    set_group_size(b, lanes);
    let (call, written, taken) = (Record::call(b), b.variable(Type::B32), b.variable(Type::B32));
    let (tile, count) = (call.words::<2>(offset_of!(Call, rectangle)), call.writable().word(offset_of!(Call, count)));
    b.set(written, 0);
    let (done, position) = b.begin_counting(b.u32(0), Flags::BOUNDED);
    let primitive = call.input().nth::<u16>(position).narrow(Type::B16, 0);
    let outline = call.behind(offset_of!(Call, primitives)).nth::<Outline>(primitive);
    let bound = |field: usize, axis: usize| b.sub(outline.narrow(Type::B16, field + 2 * axis), tile[axis]);
    let places = if is_multisampled { &SAMPLE_PLACES[..] } else { &[[0; 2]] };
    let corner = |number: usize| outline.words(offset_of!(Outline, corners) + 8 * (number % edges));
    let coverage = Coverage {
        b,
        call,
        lanes,
        primitive,
        edges: (0..edges).map(|number| Edge::new(b, [corner(number), corner(number + 1)], tile, places)).collect(),
        first: from_fn(|axis| b.smax(bound(offset_of!(Outline, start), axis), 0)),
        last: from_fn(|axis| b.sub(b.smin(bound(offset_of!(Outline, end), axis), TILE_SIZE), 1)),
        written,
    };
    coverage.rows();
    let next = b.add(position, 1);
    b.set(taken, next);
    b.end_counting(
        done,
        b.or(b.ule(count, next), b.ule(b.u32((SPANS_WANTED * size_of::<Span>()) as u32), b.get(written))),
        next,
    );
    call.writable().set_words(offset_of!(Call, count), &[b.get(taken)]);
    call.writable().set_words(offset_of!(Call, result), &[b.udiv(b.get(written), size_of::<Span>() as u32)]);
}

impl Edge {
    fn new(b: &Builder, [from, to]: [[Value; 2]; 2], tile: [Value; 2], places: &[[i32; 2]]) -> Self {
        let steps = [b.sub(from[1], to[1]), b.sub(to[0], from[0])];
        let wide = |x| b.resize(x, Type::B64, true);
        let centre = |axis: usize| b.add(b.shl(tile[axis], SUBPIXEL_BITS), 1 << (SUBPIXEL_BITS - 1));
        let [x, y] = from_fn(|axis| b.mul(wide(steps[axis]), wide(b.sub(centre(axis), from[axis]))));
        // A sample on an edge belongs to it if that is a left or a top edge. Otherwise this is negative.
        let leaning = b.sub(b.add(b.shl(wide(steps[0]), 32), wide(steps[1])), 1);
        let exact = b.add(b.add(x, y), b.sshr(leaning, 63));
        let start = |place: &[i32; 2]| {
            let [x, y] = from_fn(|axis| b.mul(wide(steps[axis]), place[axis] << (SUBPIXEL_BITS - 4)));
            let at_sample = if *place == [0; 2] { exact } else { b.add(exact, b.add(x, y)) };
            b.resize(b.smin(b.smax(b.sshr(at_sample, SUBPIXEL_BITS), -FAR), FAR - 1), Type::B32, true)
        };
        Self { steps, starts: places.iter().map(start).collect() }
    }

    fn change(&self, b: &Builder, [x, y]: [Value; 2]) -> Value {
        b.add(b.mul(self.steps[0], x), b.mul(self.steps[1], y))
    }

    /// The least or the greatest that it is in the tile's first block.
    fn extreme(&self, b: &Builder, op: Op) -> Value {
        let start = self.starts.iter().copied().reduce(|x, y| b.binary(op, x, y)).unwrap_or(b.u32(0));
        self.steps.iter().fold(start, |sum, &step| b.add(sum, b.binary(op, b.mul(step, BLOCK_SIZE - 1), 0)))
    }
}

impl Coverage<'_, '_> {
    /// A bit for each of sixteen cells in which no edge's `function` is negative.
    fn inside(&self, function: impl Fn(&Edge, Value) -> Value) -> Value {
        let b = self.b;
        let outside = (0..GROUP_SIZE).step_by(self.lanes as usize).map(|first| {
            let cell = b.add(b.input(Op::LaneIndex, 0), first);
            let signs = self.edges.iter().map(|edge| function(edge, cell)).reduce(|x, y| b.or(x, y));
            b.shl(b.convert(Op::Ballot, Type::B32, b.slt(signs.unwrap_or(cell), 0)), first)
        });
        outside.fold(b.u32(0xffff), |inside, outside| b.xor(inside, outside))
    }

    /// The pixels of the block that starts `at` on one axis that lie within the bounds on that axis.
    fn within(&self, axis: usize, at: Value) -> Value {
        let b = self.b;
        let entry = |table: [u16; 4], index| {
            let table: u64 = zerocopy::transmute!(table);
            b.resize(
                b.ushr(b.constant(Type::B64, table), b.resize(b.shl(index, 4), Type::B64, false)),
                Type::B32,
                false,
            )
        };
        let until = from_fn(|last| !FROM[axis].get(last + 1).unwrap_or(&0));
        let from = entry(FROM[axis], b.smax(b.sub(self.first[axis], at), 0));
        b.and(b.and(from, entry(until, b.smin(b.sub(self.last[axis], at), BLOCK_SIZE - 1))), 0xffff)
    }

    fn rows(&self) {
        let b = self.b;
        let below = |column| b.sub(b.shl(b.u32(1), b.udiv(column, BLOCK_SIZE)), 1);
        let columns = |start, end| b.and(below(end), b.not(below(start)));
        let touched = columns(self.first[0], b.add(self.last[0], BLOCK_SIZE));
        let is_wide = b.sle(b.u32(WIDE), b.sub(self.last[0], self.first[0]));
        b.count(b.and(self.first[1], !(BLOCK_SIZE - 1)), b.add(self.last[1], 1), BLOCK_SIZE, |y| {
            let in_rows = self.within(1, y);
            let sort = || {
                let [some, all] = [Op::SMax, Op::SMin].map(|op| {
                    self.inside(|edge, column| {
                        let first = b.add(edge.extreme(b, op), b.mul(edge.steps[1], y));
                        b.add(b.mul(edge.steps[0], b.mul(column, BLOCK_SIZE)), first)
                    })
                });
                let whole = b.and(all, columns(b.add(self.first[0], BLOCK_SIZE - 1), b.add(self.last[0], 1)));
                let end = b.sub(b.u32(32), b.unary(Op::LeadingZeros, whole));
                self.write(y, [b.unary(Op::TrailingZeros, whole), end], &[in_rows], whole);
                [b.and(b.and(touched, some), b.not(whole))]
            };
            let [crossed] = choose(b, is_wide, sort, || [touched]);
            b.when(b.ne(crossed, 0), || {
                let (done, left) = b.begin_counting(crossed, Flags::BOUNDED);
                self.block(b.unary(Op::TrailingZeros, left), y, in_rows);
                let next = b.and(left, b.sub(left, 1));
                b.end_counting(done, b.eq(next, 0), next);
            });
        });
    }

    fn block(&self, column: Value, y: Value, in_rows: Value) {
        let (b, x) = (self.b, self.b.mul(column, BLOCK_SIZE));
        let within = b.and(in_rows, self.within(0, x));
        let mask = |sample: usize| {
            let function = |edge: &Edge, index| {
                b.add(b.add(edge.change(b, place_in_block(b, index)), edge.starts[sample]), edge.change(b, [x, y]))
            };
            b.and(self.inside(function), within)
        };
        let masks: Samples = (0..self.edges[0].starts.len()).map(mask).collect();
        self.write(
            y,
            [column, b.add(column, 1)],
            &masks,
            masks[1..].iter().fold(masks[0], |any, &mask| b.or(any, mask)),
        );
    }

    /// The span stays only if `any` is not zero. A single mask serves all samples.
    fn write(&self, y: Value, columns: [Value; 2], masks: &[Value], any: Value) {
        let (b, written) = (self.b, self.b.get(self.written));
        let (span, tile) = (self.call.output().moved(written), self.call.words::<2>(offset_of!(Call, rectangle)));
        let [start, end] = columns.map(|column| b.add(column, b.udiv(tile[0], BLOCK_SIZE)));
        let fields = [self.primitive, b.udiv(b.add(tile[1], y), BLOCK_SIZE), start, end];
        let halves = fields.into_iter().chain(masks.iter().copied().cycle().take(4));
        const _: () = assert!(offset_of!(Span, masks) == 8);
        (0..).step_by(2).zip(halves).for_each(|(field, half)| span.set_narrow(Type::B16, field, half));
        b.set(self.written, b.add(written, b.mul(number(b, b.ne(any, 0)), size_of::<Span>() as u32)));
    }
}
