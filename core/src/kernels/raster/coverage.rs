//! Finds the blocks of a tile that each primitive covers. The one group is a single subgroup.
//!
//! Each edge has a function that is not negative on its inner side. A compact primitive tries every block of its box,
//! with a pixel to a lane. For a larger one the lanes first stand for the blocks of a row, and only those that an edge
//! crosses are tried.

use core::array::from_fn;
use core::mem::offset_of;

use super::pixel::{SAMPLE_PLACES, place_in_block};
use super::record::{Record, set_group_size};
use crate::abi::draw::SUBPIXEL_BITS;
use crate::abi::raster::{BLOCK_SIZE, Call, GROUP_SIZE, Outline, SPANS_WANTED, Span, TILE_SIZE};
use crate::ir::{Builder, Flags, Op, Operand, Type, Value, Variable};

/// No edge function changes by this much within a tile, so a greater one says no more.
const FAR: i64 = 1 << 30;
const PIXEL: i32 = 1 << SUBPIXEL_BITS;
/// For each x, and for each y, the pixels of a block that are there or further on.
const FROM: [[u16; 4]; 2] = [[0xffff, 0xfafa, 0xf0f0, 0xa0a0], [0xffff, 0xffcc, 0xff00, 0xcc00]];

type Few<T> = heapless::Vec<T, 4>;

struct Coverage<'a, 'w> {
    b: &'a Builder<'w>,
    call: Record<'a, 'w>,
    lanes: u32,
    /// Of the samples, in sub-pixels from the centre.
    places: Few<[i32; 2]>,
    primitive: Value,
    corners: Few<[Value; 2]>,
    /// The first and last pixel of the tile that may be covered.
    first: [Value; 2],
    last: [Value; 2],
    /// The offset of the next span.
    written: Variable,
}

/// An edge's function over a tile, less the bits that cannot change its sign.
struct Edge {
    /// For each pixel across, and down.
    steps: [Value; 2],
    /// At each sample of the tile's first pixel.
    starts: Few<Value>,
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
    let bound = |field: usize, axis: usize| outline.narrow(Type::B16, field + 2 * axis);
    let places = if is_multisampled { &SAMPLE_PLACES[..] } else { &[[0; 2]] };
    let coverage = || Coverage {
        b,
        call,
        lanes,
        places: places.iter().map(|place| place.map(|sixteenths| sixteenths * PIXEL / 16)).collect(),
        primitive,
        corners: (0..edges).map(|corner| outline.words(offset_of!(Outline, corners) + 8 * corner)).collect(),
        first: from_fn(|axis| b.umax(bound(offset_of!(Outline, start), axis), tile[axis])),
        last: from_fn(|axis| b.sub(b.umin(bound(offset_of!(Outline, end), axis), b.add(tile[axis], TILE_SIZE)), 1)),
        written,
    };
    let is_compact = outline.is_set(offset_of!(Outline, is_compact));
    b.branch(is_compact, || coverage().compact(), || coverage().large(tile), Flags::empty());
    let next = b.add(position, 1);
    b.set(taken, next);
    b.jump_if(b.ule(b.u32((SPANS_WANTED * size_of::<Span>()) as u32), b.get(written)), done);
    b.end_counting(done, b.ule(count, next), next);
    call.writable().set_words(offset_of!(Call, count), &[b.get(taken)]);
    call.writable().set_words(offset_of!(Call, result), &[b.udiv(b.get(written), size_of::<Span>() as u32)]);
}

/// What makes an edge with these steps lose the samples that are on it, unless it is a left or a top edge: minus one,
/// or zero. The steps take less than half of their bits.
fn tie_break(b: &Builder, [across, down]: [Value; 2]) -> Value {
    let bits = b.ty(across).bits();
    b.sshr(b.sub(b.add(b.shl(across, bits / 2), down), 1), bits - 1)
}

fn dot(b: &Builder, steps: [Value; 2], [x, y]: [impl Operand; 2]) -> Value {
    b.add(b.mul(steps[0], x), b.mul(steps[1], y))
}

/// Runs `body` with the number of each bit that is set.
fn each_bit(b: &Builder, bits: Value, body: impl FnOnce(Value)) {
    b.when(b.ne(bits, 0), || {
        let (done, left) = b.begin_counting(bits, Flags::BOUNDED);
        body(b.unary(Op::TrailingZeros, left));
        let next = b.and(left, b.sub(left, 1));
        b.end_counting(done, b.eq(next, 0), next);
    });
}

impl Edge {
    /// The least or the greatest that it is in the tile's first block.
    fn extreme(&self, b: &Builder, op: Op) -> Value {
        let start = self.starts[1..].iter().fold(self.starts[0], |x, &y| b.binary(op, x, y));
        self.steps.iter().fold(start, |sum, &step| b.add(sum, b.binary(op, b.mul(step, BLOCK_SIZE - 1), 0)))
    }
}

impl Coverage<'_, '_> {
    /// A bit for each of sixteen cells in which none of the edges' functions is negative. `functions` gives those of
    /// the lanes' cells from a first one on.
    fn inside(&self, functions: impl Fn(u32) -> Few<Value>) -> Value {
        let b = self.b;
        (0..GROUP_SIZE).step_by(self.lanes as usize).fold(b.u32(0xffff), |inside, first| {
            let functions = functions(first);
            let signs = functions[1..].iter().fold(functions[0], |signs, &function| b.or(signs, function));
            b.xor(inside, b.shl(b.convert(Op::Ballot, Type::B32, b.slt(signs, 0)), first))
        })
    }

    fn cell(&self, first: u32) -> Value {
        self.b.add(self.b.input(Op::LaneIndex, 0), first)
    }

    /// Its corners are so near its pixels that all fits 32 bits, and no scissor cuts it.
    fn compact(&self) {
        let b = self.b;
        let [first, last] = [self.first, self.last].map(|pixel| pixel.map(|at| b.udiv(at, BLOCK_SIZE)));
        let place = place_in_block(b, self.cell(0)).map(|at| b.add(b.mul(at, PIXEL), PIXEL / 2));
        let centre: [Value; 2] = from_fn(|axis| b.add(place[axis], b.mul(first[axis], BLOCK_SIZE as i32 * PIXEL)));
        let corners: Few<[Value; 2]> =
            self.corners.iter().map(|corner| from_fn(|axis| b.sub(corner[axis], centre[axis]))).collect();
        let (mut steps, mut in_row) = (Few::new(), Few::new());
        for (from, to) in corners.iter().zip(corners.iter().cycle().skip(1)) {
            let (step, function) = ([b.sub(from[1], to[1]), b.sub(to[0], from[0])], b.variable(Type::B32));
            b.set(function, b.add(b.sub(b.mul(from[0], to[1]), b.mul(to[0], from[1])), tie_break(b, step)));
            steps.extend([step]);
            in_row.extend([function]);
        }
        let advance = |functions: &[Variable], axis: usize| {
            for (&function, step) in functions.iter().zip(&steps) {
                b.set(function, b.add(b.get(function), b.mul(step[axis], BLOCK_SIZE as i32 * PIXEL)));
            }
        };
        b.count(first[1], b.add(last[1], 1), 1, |row| {
            let in_block: Few<Variable> = in_row.iter().map(|_| b.variable(Type::B32)).collect();
            in_block.iter().zip(&in_row).for_each(|(&function, &start)| b.set(function, b.get(start)));
            b.count(first[0], b.add(last[0], 1), 1, |column| {
                let mask = |place: &[i32; 2]| {
                    self.inside(|first| {
                        let pixel = place_in_block(b, b.u32(first));
                        let away: [Value; 2] = from_fn(|axis| b.add(b.mul(pixel[axis], PIXEL), place[axis]));
                        in_block
                            .iter()
                            .zip(&steps)
                            .map(|(&function, &step)| b.add(b.get(function), dot(b, step, away)))
                            .collect()
                    })
                };
                self.write(row, [column, b.add(column, 1)], &self.places.iter().map(mask).collect::<Few<_>>(), None);
                advance(&in_block, 0);
            });
            advance(&in_row, 1);
        });
    }

    fn edge(&self, from: [Value; 2], to: [Value; 2], tile: [Value; 2]) -> Edge {
        let (b, wide) = (self.b, |x| self.b.resize(x, Type::B64, true));
        let steps = [b.sub(from[1], to[1]), b.sub(to[0], from[0])];
        let centre = from_fn(|axis| wide(b.sub(b.add(b.mul(tile[axis], PIXEL), PIXEL / 2), from[axis])));
        let exact = b.add(dot(b, steps.map(wide), centre), tie_break(b, steps.map(wide)));
        let start = |&place: &[i32; 2]| {
            let whole = b.sshr(b.add(exact, dot(b, steps.map(wide), place)), SUBPIXEL_BITS);
            b.resize(b.smin(b.smax(whole, -FAR), FAR - 1), Type::B32, true)
        };
        Edge { steps, starts: self.places.iter().map(start).collect() }
    }

    /// The pixels of the block that starts `at` on one axis that lie within the bounds on that axis.
    fn within(&self, axis: usize, at: Value) -> Value {
        let b = self.b;
        let entry = |table: [u16; 4], index| {
            let table = b.constant(Type::B64, zerocopy::transmute!(table));
            b.resize(b.ushr(table, b.resize(b.shl(index, 4), Type::B64, false)), Type::B32, false)
        };
        let until = from_fn(|last| !FROM[axis].get(last + 1).unwrap_or(&0));
        let from = entry(FROM[axis], b.smax(b.sub(self.first[axis], at), 0));
        b.and(b.and(from, entry(until, b.smin(b.sub(self.last[axis], at), BLOCK_SIZE - 1))), 0xffff)
    }

    fn large(&self, tile: [Value; 2]) {
        let b = self.b;
        let ends = self.corners.iter().zip(self.corners.iter().cycle().skip(1));
        let edges: Few<Edge> = ends.map(|(&from, &to)| self.edge(from, to, tile)).collect();
        let below = |axis: usize, at| b.sub(b.shl(b.u32(1), b.udiv(b.sub(at, tile[axis]), BLOCK_SIZE)), 1);
        let blocks = |axis, start, end| b.and(below(axis, end), b.not(below(axis, start)));
        let column_of = |bit| b.add(bit, b.udiv(tile[0], BLOCK_SIZE));
        // A long, thin primitive misses most rows of its box.
        let is_met = self.inside(|first| {
            let best = |edge: &Edge| {
                let [left, right] = [self.first[0], self.last[0]]
                    .map(|x| b.mul(edge.steps[0], b.and(b.sub(x, tile[0]), !(BLOCK_SIZE - 1))));
                b.add(edge.extreme(b, Op::SMax), b.smax(left, right))
            };
            edges
                .iter()
                .map(|edge| b.add(b.mul(edge.steps[1], b.mul(self.cell(first), BLOCK_SIZE)), best(edge)))
                .collect()
        });
        each_bit(b, b.and(is_met, blocks(1, self.first[1], b.add(self.last[1], BLOCK_SIZE))), |bit| {
            let (row, down) = (b.add(bit, b.udiv(tile[1], BLOCK_SIZE)), b.mul(bit, BLOCK_SIZE));
            let in_rows = self.within(1, b.mul(row, BLOCK_SIZE));
            let [some, all] = [Op::SMax, Op::SMin].map(|op| {
                self.inside(|first| {
                    let across = b.mul(self.cell(first), BLOCK_SIZE);
                    let start = |edge: &Edge| b.add(edge.extreme(b, op), b.mul(edge.steps[1], down));
                    edges.iter().map(|edge| b.add(b.mul(edge.steps[0], across), start(edge))).collect()
                })
            });
            let whole = b.and(all, blocks(0, b.add(self.first[0], BLOCK_SIZE - 1), b.add(self.last[0], 1)));
            let bits = [b.unary(Op::TrailingZeros, whole), b.sub(b.u32(32), b.unary(Op::LeadingZeros, whole))];
            self.write(row, bits.map(column_of), &[in_rows], Some(whole));

            let crossed = b.and(b.and(some, blocks(0, self.first[0], b.add(self.last[0], BLOCK_SIZE))), b.not(whole));
            each_bit(b, crossed, |bit| {
                let (column, block) = (column_of(bit), [b.mul(bit, BLOCK_SIZE), down]);
                let within = b.and(in_rows, self.within(0, b.mul(column, BLOCK_SIZE)));
                let mask = |sample: usize| {
                    let inside = self.inside(|first| {
                        let in_block = |edge: &Edge| {
                            b.add(dot(b, edge.steps, place_in_block(b, self.cell(first))), edge.starts[sample])
                        };
                        edges.iter().map(|edge| b.add(in_block(edge), dot(b, edge.steps, block))).collect()
                    });
                    b.and(inside, within)
                };
                self.write(
                    row,
                    [column, b.add(column, 1)],
                    &(0..self.places.len()).map(mask).collect::<Few<_>>(),
                    None,
                );
            });
        });
    }

    /// The span stays only if `blocks` is not zero, or without that if a mask is not. A single mask serves all samples.
    fn write(&self, row: Value, [start, end]: [Value; 2], masks: &[Value], blocks: Option<Value>) {
        let (b, written) = (self.b, self.b.get(self.written));
        let (span, pair) = (self.call.output().moved(written), |low, high| b.or(low, b.shl(high, 16)));
        const _: () = assert!(offset_of!(Span, masks) == 8);
        span.set_words(0, &[pair(self.primitive, row), pair(start, end)]);
        let masks: [Value; 2] =
            from_fn(|word| pair(masks[2 * word % masks.len()], masks[(2 * word + 1) % masks.len()]));
        span.set_words(offset_of!(Span, masks), &masks);
        let any = blocks.unwrap_or_else(|| b.or(masks[0], masks[1]));
        b.set(self.written, b.select(b.ne(any, 0), b.add(written, size_of::<Span>() as u32), written));
    }
}
