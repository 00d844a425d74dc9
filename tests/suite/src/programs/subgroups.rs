//! Subgroup operations, with all invocations active and with some, in full subgroups and partial ones.

use scoria_harness::Gpu;

use super::{GROUP_SIZES, run};
use crate::case::Cases;
use crate::glsl;
use crate::scalar::Scalar::{Float, Signed, Unsigned};
use crate::scalar::{F32, I32, Scalar, U32};

/// One invocation's view of its subgroup.
struct Lane {
    id: usize,
    x: u32,
    /// The `x` of each active lane, for the whole width of the subgroup.
    lanes: Vec<Option<u32>>,
}

impl Lane {
    fn at(&self, id: usize) -> Option<u32> {
        *self.lanes.get(id)?
    }

    fn active(&self) -> impl DoubleEndedIterator<Item = (usize, u32)> {
        self.lanes.iter().enumerate().filter_map(|(id, x)| Some((id, (*x)?)))
    }

    fn odd(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.active().filter(|(_, x)| x % 2 == 1).map(|(id, _)| id)
    }

    fn mask(&self, ids: impl IntoIterator<Item = usize>) -> Option<u32> {
        Some(ids.into_iter().filter(|&id| id < self.lanes.len().min(32)).map(|id| 1 << id).sum())
    }
}

/// `None` where the result is undefined.
type Reference = fn(&Lane) -> Option<u32>;

const TABLE: &[(&str, &str, Reference)] = &[
    ("size", "gl_SubgroupSize", |l| Some(l.lanes.len() as u32)),
    ("elect", "subgroupElect()", |l| Some((l.active().next()?.0 == l.id).into())),
    ("all", "subgroupAll(x > 100)", |l| Some(l.active().all(|(_, x)| x > 100).into())),
    ("any", "subgroupAny(x > 900)", |l| Some(l.active().any(|(_, x)| x > 900).into())),
    ("all_equal", "subgroupAllEqual(vec2(1, x / 900))", |l| Some(l.active().all(|(_, x)| x / 900 == l.x / 900).into())),
    ("ballot", "ODD.x", |l| l.mask(l.odd())),
    ("ballot_of_true", "subgroupBallot(true).x", |l| l.mask(l.active().map(|(id, _)| id))),
    ("inverse_ballot", "subgroupInverseBallot(uvec4(0x99999999u))", |l| Some((l.id % 4 % 3 == 0).into())),
    ("ballot_bit", "subgroupBallotBitExtract(ODD, LANE ^ 1)", |l| Some(l.odd().any(|id| id == l.id ^ 1).into())),
    ("ballot_count", "subgroupBallotBitCount(ODD)", |l| Some(l.odd().count() as u32)),
    ("ballot_inclusive", "subgroupBallotInclusiveBitCount(ODD)", |l| {
        Some(l.odd().filter(|&id| id <= l.id).count() as u32)
    }),
    ("ballot_exclusive", "subgroupBallotExclusiveBitCount(ODD)", |l| {
        Some(l.odd().filter(|&id| id < l.id).count() as u32)
    }),
    ("ballot_lsb", "subgroupBallotFindLSB(ODD)", |l| Some(l.odd().next()? as u32)),
    ("ballot_msb", "subgroupBallotFindMSB(ODD)", |l| Some(l.odd().next_back()? as u32)),
    ("mask_eq", "gl_SubgroupEqMask.x", |l| l.mask([l.id])),
    ("mask_lt", "gl_SubgroupLtMask.x", |l| l.mask(0..l.id)),
    ("mask_le", "gl_SubgroupLeMask.x", |l| l.mask(0..=l.id)),
    ("mask_gt", "gl_SubgroupGtMask.x", |l| l.mask(l.id + 1..32)),
    ("mask_ge", "gl_SubgroupGeMask.x", |l| l.mask(l.id..32)),
    ("broadcast", "subgroupBroadcast(x, 2)", |l| l.at(2)),
    ("broadcast_first", "subgroupBroadcastFirst(uvec2(1, x)).y", |l| Some(l.active().next()?.1)),
    ("shuffle", "subgroupShuffle(x, x % gl_SubgroupSize)", |l| l.at(l.x as usize % l.lanes.len())),
    ("shuffle_bool", "subgroupShuffle(x > 500, LANE ^ 3)", |l| Some((l.at(l.id ^ 3)? > 500).into())),
    ("shuffle_wide", "subgroupShuffle(uint64_t(x) << 30, LANE / 2) >> 30", |l| l.at(l.id / 2)),
    ("shuffle_xor", "subgroupShuffleXor(x, gl_SubgroupSize / 2)", |l| l.at(l.id ^ (l.lanes.len() / 2))),
    ("shuffle_up", "subgroupShuffleUp(float(x), 1)", |l| l.at(l.id.checked_sub(1)?)),
    ("shuffle_down", "subgroupShuffleDown(x, 3)", |l| l.at(l.id + 3)),
    ("quad_broadcast", "subgroupQuadBroadcast(x, 1)", |l| l.at(l.id & !3 | 1)),
    ("quad_horizontal", "subgroupQuadSwapHorizontal(x)", |l| l.at(l.id ^ 1)),
    ("quad_vertical", "subgroupQuadSwapVertical(x)", |l| l.at(l.id ^ 2)),
    ("quad_diagonal", "subgroupQuadSwapDiagonal(x)", |l| l.at(l.id ^ 3)),
    ("add_of_uniform", "subgroupAdd(3u) + 100 * subgroupExclusiveAdd(1u)", |l| {
        Some(l.active().map(|(id, _)| if id < l.id { 103 } else { 3 }).sum())
    }),
    ("and_of_bool", "subgroupInclusiveAnd(x > 100)", |l| Some(l.active().all(|(id, x)| id > l.id || x > 100).into())),
    ("xor_of_bool", "subgroupXor(x % 2 == 1)", |l| Some(l.odd().count() as u32 % 2)),
    ("in_divergent_loop", "countRounds(x)", |l| Some(l.active().map(|(_, x)| (x % 4).min(l.x % 4)).sum())),
    ("barrier", "throughShared(x)", |l| Some(l.active().next()?.1)),
];

/// As for `super::extensions`, these run without the validation layers.
const EXTENSIONS: &[(&str, &str, Reference)] = &[
    ("rotate", "rotate(3, x, 3)", |l| l.at((l.id + 3) % l.lanes.len())),
    ("rotate_clustered", "rotate(3, x, 3, 4)", |l| l.at(l.id & !3 | (l.id + 3) & 3)),
    ("ext_ballot", "ballotARB(x % 2 == 1) & gl_SubGroupLeMaskARB", |l| l.mask(l.odd().filter(|&id| id <= l.id))),
    ("ext_read", "readInvocationARB(x, 2) + 1000 * readFirstInvocationARB(x)", |l| {
        Some(l.at(2)? + 1000 * l.active().next()?.1)
    }),
    ("ext_all", "allInvocationsARB(x > 100)", |l| Some(l.active().all(|(_, x)| x > 100).into())),
    ("ext_any", "anyInvocationARB(x > 900)", |l| Some(l.active().any(|(_, x)| x > 900).into())),
    ("ext_all_equal", "allInvocationsEqualARB(x > 900)", |l| {
        Some(l.active().all(|(_, x)| (x > 900) == (l.x > 900)).into())
    }),
];

/// Older versions of glslang have no rotation. Declaring it adds its capability, which their layers do not know.
const ROTATE: &str = r#"
#define ROTATION spirv_instruction(extensions = ["SPV_KHR_subgroup_rotate"], capabilities = [6026], id = 4431)
ROTATION uint rotate(uint scope, uint value, uint delta);
ROTATION uint rotate(uint scope, uint value, uint delta, uint cluster);"#;

pub fn add(cases: &mut Cases) {
    for &(name, code, reference) in EXTENSIONS {
        cases.add(name, move |gpu| check(gpu, code, reference)).scoria_only();
    }
    for &(name, code, reference) in TABLE {
        cases.add(name, move |gpu| check(gpu, code, reference));
    }
    for scalar in [U32, I32, F32, Signed(8), Unsigned(16), Signed(64), Float(16), Float(64)] {
        arithmetic(cases, scalar);
    }
}

/// An operation's name, an operand from `x` in GLSL and in Rust, and the operation. Operands keep floats exact.
type Reduction = (&'static str, &'static str, fn(u32) -> i128, fn(i128, i128) -> i128);

/// Whether the first lane's operand counts towards the second lane's result.
type TakesPart = fn(usize, usize) -> bool;

fn arithmetic(cases: &mut Cases, scalar: Scalar) {
    let (small_code, small): (_, fn(u32) -> i128) = ("int(x % 41) - 20", |x| i128::from(x % 41) - 20);
    let factor = |x| [2, -1, -1, -1].get(x as usize % 16).copied().unwrap_or(1);
    let reductions: [Reduction; 7] = [
        ("Add", small_code, small, |a, b| a + b),
        ("Mul", "x % 16 == 0 ? 2 : x % 16 < 4 ? -1 : 1", factor, i128::wrapping_mul),
        ("Min", small_code, small, i128::min),
        ("Max", small_code, small, i128::max),
        ("And", "~(1 << x % 7)", |x| !(1 << (x % 7)), |a, b| a & b),
        ("Or", "1 << x % 7", |x| 1 << (x % 7), |a, b| a | b),
        ("Xor", small_code, small, |a, b| a ^ b),
    ];
    let is_float = matches!(scalar, Float(_));
    let fit = move |value| if is_float { value } else { scalar.integer(scalar.wrap(value)) };
    for (name, operand_code, operand, combine) in reductions.into_iter().take(if is_float { 4 } else { 7 }) {
        cases.add(format!("{}::{scalar}", name.to_lowercase()), move |gpu| {
            let value = format!("{}({operand_code})", scalar.glsl());
            let forms: [(&str, &str, TakesPart); 4] = [
                ("", "", |_, _| true),
                ("Inclusive", "", |id, own| id <= own),
                ("Exclusive", "", |id, own| id < own),
                ("Clustered", ", 4", |id, own| id / 4 == own / 4),
            ];
            for (form, cluster, takes_part) in forms {
                check(gpu, &format!("int(subgroup{form}{name}({value}{cluster}))"), |lane| {
                    let operands =
                        lane.active().filter(|&(id, _)| takes_part(id, lane.id)).map(|(_, x)| fit(operand(x)));
                    Some(fit(operands.reduce(combine).or(identity(name, scalar))?) as u32)
                });
            }
        });
    }
}

/// What an exclusive scan gives its first lane. A float's infinities do not survive the conversion to `int`.
fn identity(operation: &str, scalar: Scalar) -> Option<i128> {
    match (operation, scalar) {
        ("Min" | "Max", Float(_)) => None,
        ("Min", Signed(bits)) => Some((1 << (bits - 1)) - 1),
        ("Max", Signed(bits)) => Some(1 << (bits - 1)),
        ("Min" | "And", _) => Some(-1),
        ("Mul", _) => Some(1),
        _ => Some(0),
    }
}

fn check(gpu: &Gpu, code: &str, reference: impl Fn(&Lane) -> Option<u32>) {
    let declarations = if code.starts_with("rotate") { ROTATE } else { "" };
    let source = format!(
        "layout(local_size_x_id = 0) in;
        layout(binding = 0) buffer Inputs {{ uint inputs[]; }};
        layout(binding = 1) buffer Results {{ uvec4 results[]; }};
        #define LANE gl_SubgroupInvocationID
        #define ODD subgroupBallot(x % 2 == 1)
        {declarations}
        uint countRounds(uint x) {{
            uint total = 0;
            for (uint i = 0; i < x % 4; i++) total += subgroupBallotBitCount(subgroupBallot(true));
            return total;
        }}
        shared uint slots[gl_WorkGroupSize.x];
        uint throughShared(uint x) {{
            subgroupBarrier();
            if (subgroupElect()) slots[gl_SubgroupID] = x;
            subgroupBarrier();
            return slots[gl_SubgroupID];
        }}
        void main() {{
            uint x = inputs[gl_GlobalInvocationID.x], everyone = uint({code}), some = 0;
            if (x % 3 != 0) some = uint({code});
            results[gl_GlobalInvocationID.x] = uvec4(gl_SubgroupID, LANE, everyone, some);
        }}"
    );
    let (spirv, width) = (glsl::compile(gpu, &source), gpu.subgroup.subgroup_size as usize);
    let mut checked = 0;
    for size in [GROUP_SIZES[0], GROUP_SIZES[3]] {
        let (inputs, results) = run::<4>(gpu, &spirv, size);
        for (inputs, results) in inputs.chunks(size).zip(results.chunks(size)) {
            for (column, everyone) in [(2, true), (3, false)] {
                let active = || inputs.iter().zip(results).filter(|(x, _)| everyone || **x % 3 != 0);
                for (&x, own) in active() {
                    let mut lane = Lane { id: own[1] as usize, x, lanes: vec![None; width] };
                    for (&x, other) in active().filter(|(_, other)| other[0] == own[0]) {
                        assert!(lane.lanes[other[1] as usize].replace(x).is_none(), "two invocations share a lane");
                    }
                    if let Some(want) = reference(&lane) {
                        assert_eq!(own[column], want, "{code} in lane {} of {:?}", lane.id, lane.lanes);
                        checked += 1;
                    }
                }
            }
        }
    }
    assert!(checked > 0, "no result was defined");
}
