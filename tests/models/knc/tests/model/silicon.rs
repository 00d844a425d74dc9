//! What a Xeon Phi 7120P did, as the gcc_knc project reports it (github.com/xuzhiren023/gcc_knc, in
//! `docs/research`: `knc-unaligned-probe.md` and `card-runs-s5.md`).

use iced_x86::Code::{self, *};
use iced_x86::Instruction;
use iced_x86::MvexRegMemConv::{self, *};
use scoria_model_knc::FaultKind::{self, Illegal, Misaligned, Unmapped};
use scoria_model_knc::Vector;
use zerocopy::IntoBytes;

use crate::rig::{PAGE, Rig, assemble, converting, displaced, masked, seeds};

/// The size of an element, the two halves of a load, and those of a store.
const PAIRS: [(u64, [Code; 2], [Code; 2]); 4] = [
    (
        4,
        [MVEX_Vloadunpackld_zmm_k1_mt, MVEX_Vloadunpackhd_zmm_k1_mt],
        [MVEX_Vpackstoreld_mt_k1_zmm, MVEX_Vpackstorehd_mt_k1_zmm],
    ),
    (
        4,
        [MVEX_Vloadunpacklps_zmm_k1_mt, MVEX_Vloadunpackhps_zmm_k1_mt],
        [MVEX_Vpackstorelps_mt_k1_zmm, MVEX_Vpackstorehps_mt_k1_zmm],
    ),
    (
        8,
        [MVEX_Vloadunpacklq_zmm_k1_mt, MVEX_Vloadunpackhq_zmm_k1_mt],
        [MVEX_Vpackstorelq_mt_k1_zmm, MVEX_Vpackstorehq_mt_k1_zmm],
    ),
    (
        8,
        [MVEX_Vloadunpacklpd_zmm_k1_mt, MVEX_Vloadunpackhpd_zmm_k1_mt],
        [MVEX_Vpackstorelpd_mt_k1_zmm, MVEX_Vpackstorehpd_mt_k1_zmm],
    ),
];
/// The size of an element, a gather and a scatter.
const INDEXED: [(usize, Code, Code); 4] = [
    (4, MVEX_Vpgatherdd_zmm_k1_mvt, MVEX_Vpscatterdd_mvt_k1_zmm),
    (4, MVEX_Vgatherdps_zmm_k1_mvt, MVEX_Vscatterdps_mvt_k1_zmm),
    (8, MVEX_Vpgatherdq_zmm_k1_mvt, MVEX_Vpscatterdq_mvt_k1_zmm),
    (8, MVEX_Vgatherdpd_zmm_k1_mvt, MVEX_Vscatterdpd_mvt_k1_zmm),
];
const NARROW: [(MvexRegMemConv, u64); 4] =
    [(MemConvUint8, 16), (MemConvSint8, 16), (MemConvUint16, 32), (MemConvSint16, 32)];

fn halves([low, high]: [Code; 2]) -> [Instruction; 2] {
    [masked(low, true, 0), displaced(masked(high, true, 0), 64)]
}

#[test]
fn a_pair_moves_the_enabled_lanes_to_and_from_consecutive_elements() {
    let mut rig = Rig::card();
    for ((size, load, store), seed) in PAIRS.into_iter().flat_map(|pair| seeds(64).map(move |seed| (pair, seed))) {
        rig.thread.registers().scramble(seed);
        *rig.k(1) |= if seed % 3 == 0 { 0xffff } else { 0 };
        let (mask, size, source, mut expected) = (*rig.k(1), size as usize, *rig.zmm(1), *rig.zmm(0));
        let (start, mut stream) = (seed as usize % 64 * size, Vec::<u8>::new());
        for lane in (0..64 / size).filter(|lane| mask >> lane & 1 != 0) {
            stream.extend(&source.as_bytes()[lane * size..][..size]);
            expected.as_mut_bytes()[lane * size..][..size].copy_from_slice(&stream[stream.len() - size..]);
        }
        rig.memory().fill(0xa5);
        rig.run(&[halves(store), halves(load)].concat(), rig.data + start as u64).unwrap();
        assert_eq!(rig.memory()[..start + stream.len() + 64], [vec![0xa5; start], stream, vec![0xa5; 64]].concat());
        assert_eq!(*rig.zmm(0), expected, "{load:?}, SCORIA_TEST_SEED={seed}");
    }
}

#[test]
fn each_half_touches_its_whole_line_unless_it_is_the_high_one_and_aligned() {
    let mut rig = Rig::card();
    let (start, end) = (rig.data, rig.data + PAGE);
    for (size, codes) in PAIRS.into_iter().flat_map(|(size, load, store)| [(size, load), (size, store)]) {
        let pair @ [low, high] = halves(codes);
        for offset in 0..64 {
            *rig.k(1) = 0xffff;
            let crossing = if offset == 0 { Ok(()) } else { Err(Unmapped) };
            let bytes = offset * size;
            let outcomes =
                [start + bytes, end - 64 - bytes, start - bytes, end - 64 + bytes].map(|at| rig.run(&pair, at));
            assert_eq!(outcomes, [Ok(()), Ok(()), crossing, crossing], "{codes:?} by {offset}");
        }
        let lanes = 64 / size;
        for (offset, is_empty) in (1..lanes).flat_map(|offset| [(offset, false), (offset, true)]) {
            // The lanes that would lie outside the page are disabled, to no avail.
            *rig.k(1) = if is_empty { 0 } else { 0xffff << offset };
            assert_eq!([low, high].map(|half| rig.run(&[half], start - offset * size)), [Err(Unmapped), Ok(())]);
            *rig.k(1) = if is_empty { 0 } else { (1 << (lanes - offset)) - 1 };
            assert_eq!([low, high].map(|half| rig.run(&[half], end - 64 + offset * size)), [Ok(()), Err(Unmapped)]);
        }
    }
    for codes in [PAIRS[0].1, PAIRS[0].2] {
        let bytes = halves(codes).map(|half| converting(half, MemConvUint8));
        assert_eq!(bytes.map(|half| rig.run(&[half], end - 16)), [Ok(()), Err(Unmapped)]);
    }
}

#[test]
fn an_aligned_move_touches_just_its_bytes_and_no_mask_spares_it() {
    let mut rig = Rig::card();
    let end = rig.data + PAGE;
    let plain = [MVEX_Vmovapd_zmm_k1_zmmmt, MVEX_Vmovapd_mt_k1_zmm].map(|code| (code, (MemConvNone, 64)));
    let words =
        [MVEX_Vmovaps_zmm_k1_zmmmt, MVEX_Vmovaps_mt_k1_zmm, MVEX_Vmovdqa32_zmm_k1_zmmmt, MVEX_Vmovdqa32_mt_k1_zmm];
    let converted = words
        .into_iter()
        .flat_map(|code| NARROW.into_iter().chain([(MemConvNone, 64)]).map(move |narrow| (code, narrow)));
    let halves = words[..2].iter().map(|&code| (code, (MemConvFloat16, 32)));
    for (code, (conversion, bytes)) in converted.chain(halves).chain(plain) {
        for mask in [0, 1, 0xffff] {
            *rig.k(1) = mask;
            let outcomes = [end - bytes, end, end - bytes / 2]
                .map(|at| rig.run(&[converting(masked(code, true, 0), conversion)], at));
            assert_eq!(outcomes, [Ok(()), Err(Unmapped), Err(Misaligned)], "{code:?} {conversion:?} under {mask:#x}");
        }
    }
}

#[test]
fn narrowing_stores_saturate() {
    let mut rig = Rig::card();
    *rig.k(1) = 0xffff;
    *rig.zmm(1) = Vector::from_fn(|lane| [100, 300, 70_000, -70_000][lane % 4]);
    let expected = [[100, 255, 255, 255], [100, 127, 127, -128], [100, 300, 65535, 65535], [100, 300, 32767, -32768]];
    for ((conversion, _), expected) in NARROW.into_iter().zip(expected) {
        let moves = [MVEX_Vmovdqa32_mt_k1_zmm, MVEX_Vmovdqa32_zmm_k1_zmmmt]
            .map(|code| converting(masked(code, true, 0), conversion));
        rig.run(&moves, rig.data).unwrap();
        assert_eq!(rig.zmm(0).lanes::<i32>()[..4], expected, "{conversion:?}");
    }
}

/// Repeats a gather or scatter until `k1` is empty, and says how often it ran.
fn repeat(rig: &mut Rig, code: Code, scale: u32, base: u64) -> Result<u64, FaultKind> {
    let mut instruction = masked(code, true, 0);
    instruction.set_memory_index_scale(scale);
    let mut bytes = assemble(&[instruction]).unwrap();
    // jknzd k1, back to the start
    bytes.extend([0xc4, 0xe0, 0x70, 0x75, (bytes.len() as u8 + 5).wrapping_neg()]);
    rig.load(&bytes);
    let before = rig.thread.tally().instructions;
    rig.call(base).map_err(|fault| fault.kind)?;
    Ok((rig.thread.tally().instructions - before) / 2)
}

#[test]
fn disabled_lanes_of_gathers_and_scatters_touch_nothing() {
    let mut rig = Rig::card();
    for (size, gather, scatter) in INDEXED {
        let (lanes, data) = (64 / size, rig.data);
        for wild in [0, lanes / 2, lanes - 1] {
            rig.thread.registers().scramble(wild as u64);
            rig.memory().fill(0);
            *rig.zmm(2) =
                Vector::from_fn(|lane| if lane == wild || lane >= lanes { PAGE as u32 } else { 64 * lane as u32 });
            let mut expected = *rig.zmm(1);
            expected.as_mut_bytes()[wild * size..][..size]
                .copy_from_slice(&rig.zmm(0).as_bytes()[wild * size..][..size]);
            for code in [scatter, gather] {
                let outcomes = [!(1 << wild), 0, 1 << wild].map(|mask| {
                    *rig.k(1) = mask;
                    repeat(&mut rig, code, 1, data)
                });
                // The model takes a line at a time, the least that a card is known to do.
                assert_eq!(outcomes, [Ok(lanes as u64 - 1), Ok(1), Err(Unmapped)], "{code:?}");
            }
            assert_eq!(*rig.zmm(0), expected, "{gather:?}");
        }
    }
}

#[test]
fn the_highest_lane_wins_a_scatter_and_a_fault_leaves_the_lower_ones_stored() {
    let mut rig = Rig::card();
    let data = rig.data;
    *rig.zmm(1) = Vector::from_fn(|lane| lane as u32);
    for (lines, mask, winners) in
        [(1, 0xffff, &[15][..]), (1, 0x5555, &[14]), (2, 0xffff, &[14, 15]), (4, 0xffff, &[12, 13, 14, 15])]
    {
        (*rig.zmm(2), *rig.k(1)) = (Vector::from_fn(|lane| lane as u32 % lines * 64), mask);
        assert_eq!(repeat(&mut rig, MVEX_Vpscatterdd_mvt_k1_zmm, 1, data), Ok(lines.into()));
        assert!(rig.memory().iter().step_by(64).take(winners.len()).eq(winners));
    }
    rig.memory().fill(0xff);
    (*rig.zmm(2), *rig.k(1)) = (Vector::from_fn(|lane| if lane == 3 { PAGE as u32 } else { 64 * lane as u32 }), 0xffff);
    assert_eq!(repeat(&mut rig, MVEX_Vpscatterdd_mvt_k1_zmm, 1, data), Err(Unmapped));
    assert!(rig.memory().iter().step_by(64).take(6).eq(&[0, 1, 2, 0xff, 0xff, 0xff]));
}

#[test]
fn indices_are_signed_and_scaled_in_64_bits() {
    let mut rig = Rig::card();
    let data = rig.data;
    for index in [0x2000_0000_i32, -5] {
        rig.memory()[..4].copy_from_slice(index.as_bytes());
        (*rig.zmm(2), *rig.k(1)) = (Vector([index as u32; 16]), 0xffff);
        repeat(&mut rig, MVEX_Vpgatherdd_zmm_k1_mvt, 4, data.wrapping_add_signed(-4 * i64::from(index))).unwrap();
        assert_eq!(*rig.zmm(0), Vector([index as u32; 16]));
    }
}

fn single(value: f32) -> u64 {
    value.to_bits().into()
}

#[test]
fn conversions_to_integers_saturate_and_round_as_the_immediate_says() {
    let mut rig = Rig::card();
    let mut convert = |value: f32, immediate, mode: u32| {
        rig.set_mode(mode << 13);
        let [singles, doubles] = [
            ([MVEX_Vcvtfxpntps2dq_zmm_k1_zmmmt_imm8, MVEX_Vcvtfxpntps2udq_zmm_k1_zmmmt_imm8], single(value)),
            (
                [MVEX_Vcvtfxpntpd2dq_zmm_k1_zmmmt_imm8, MVEX_Vcvtfxpntpd2udq_zmm_k1_zmmmt_imm8],
                f64::from(value).to_bits(),
            ),
        ]
        .map(|(codes, bits)| codes.map(|code| rig.lane(code, immediate, &[bits]) as u32));
        assert_eq!(singles, doubles);
        (singles[0] as i32, singles[1])
    };
    assert_eq!(convert(f32::NAN, 3, 0), (0, 0));
    assert_eq!(convert(-0.75, 3, 0), (0, 0));
    assert_eq!(convert(2147483648.0, 3, 0), (i32::MAX, 1 << 31));
    assert_eq!(convert(-2147483648.0, 3, 0), (i32::MIN, 0));
    for huge in [1e10, f32::INFINITY] {
        assert_eq!([convert(huge, 3, 0), convert(-huge, 3, 0)], [(i32::MAX, u32::MAX), (i32::MIN, 0)]);
    }
    for (value, rounded) in [(2.5, [2, 2, 3, 2]), (-1.5, [-2, -2, -1, -1]), (0.5, [0, 0, 1, 0])] {
        (0..4).for_each(|mode| assert_eq!([0, 1, 2, 3].map(|immediate| convert(value, immediate, mode).0), rounded));
    }
    assert_eq!(rig.run(&[masked(MVEX_Vcvtfxpntps2dq_zmm_k1_zmmmt_imm8, false, 4)], 0), Err(Illegal));
}

#[test]
fn conversions_to_floats_round_as_mxcsr_says() {
    let mut rig = Rig::card();
    let (down, up) = (16_777_216.0, 16_777_218.0);
    for (mode, expected) in (0..).zip([down, down, up, down]) {
        rig.set_mode(mode << 13);
        assert_eq!(rig.lane(MVEX_Vcvtfxpntdq2ps_zmm_k1_zmmmt_imm8, 0, &[16_777_217]), single(expected));
        assert_eq!(rig.lane(MVEX_Vcvtfxpntudq2ps_zmm_k1_zmmmt_imm8, 0x40, &[16_777_217]), single(expected / 65536.0));
        assert_eq!(rig.lane(MVEX_Vcvtpd2ps_zmm_k1_zmmmt, 0, &[16_777_217_f64.to_bits()]), single(expected));
    }
}

#[test]
fn narrowing_from_doubles_clears_the_upper_lanes_whatever_the_mask() {
    let mut rig = Rig::card();
    for (code, one) in [(MVEX_Vcvtfxpntpd2dq_zmm_k1_zmmmt_imm8, 1), (MVEX_Vcvtpd2ps_zmm_k1_zmmmt, 1_f32.to_bits())] {
        (*rig.zmm(0), *rig.zmm(1), *rig.k(1)) = (Vector([7; 16]), Vector::from_fn(|_| 1_f64), 0x000f);
        rig.run(&[masked(code, false, 0)], 0).unwrap();
        assert_eq!(*rig.zmm(0), Vector::from_fn(|lane| [one, 7, 0, 0][lane / 4]));
    }
}

#[test]
fn minima_and_maxima_prefer_numbers_and_order_the_zeroes() {
    let mut rig = Rig::card();
    let (signalling, quiet, minus_zero, minus_two) = (0xff80_0001, 0x7fc0_0002, single(-0.0), single(-2.0));
    for (operands, expected) in [
        ([signalling, minus_two], [minus_two, minus_two, single(2.0)]),
        ([minus_two, quiet], [minus_two, minus_two, single(2.0)]),
        ([signalling, quiet], [signalling, signalling, signalling & 0x7fff_ffff]),
        ([minus_zero, 0], [minus_zero, 0, 0]),
        ([0, minus_zero], [minus_zero, 0, 0]),
        ([single(1.0), minus_two], [minus_two, single(1.0), single(2.0)]),
    ] {
        let codes = [MVEX_Vgminps_zmm_k1_zmm_zmmmt, MVEX_Vgmaxps_zmm_k1_zmm_zmmmt, MVEX_Vgmaxabsps_zmm_k1_zmm_zmmmt];
        assert_eq!(codes.map(|code| rig.lane(code, 0, &operands)), expected, "{operands:x?}");
    }
}

#[test]
fn a_denormals_significand_is_normalised() {
    let mut rig = Rig::card();
    assert_eq!(rig.lane(MVEX_Vgetmantps_zmm_k1_zmmmt_imm8, 0, &[6]), single(1.5));
    assert_eq!(rig.lane(MVEX_Vgetexpps_zmm_k1_zmmmt, 0, &[6]), single(-147.0));
    assert_eq!(rig.lane(MVEX_Vgetmantpd_zmm_k1_zmmmt_imm8, 0, &[6]), 1.5_f64.to_bits());
}

/// The greatest `error(input, result)` over a spread of inputs.
fn worst(code: Code, inputs: std::ops::Range<u32>, error: impl Fn(u32, f64) -> f64) -> f64 {
    let mut rig = Rig::card();
    *rig.k(1) = 0xffff;
    rig.load(&assemble(&[masked(code, false, 0)]).unwrap());
    let mut inputs = inputs.clone().step_by((inputs.len() / 100_003) | 1).peekable();
    let mut worst = 0.0_f64;
    while let Some(&first) = inputs.peek() {
        let lanes = Vector::from_fn(|_| inputs.next().unwrap_or(first));
        *rig.zmm(1) = lanes;
        rig.call(0).unwrap();
        let errors =
            lanes.0.into_iter().zip(rig.zmm(0).lanes::<f32>()).map(|(input, &result)| error(input, result.into()));
        worst = errors.chain([worst]).max_by(f64::total_cmp).unwrap();
    }
    worst
}

/// The card's worst errors were 0.8991 and 0.7123. The bounds are those of Intel's manual.
#[test]
fn estimates_are_no_better_than_the_cards_and_no_worse_than_documented() {
    let (value, bits) = (|bits: u32| f64::from(f32::from_bits(bits)), f32::to_bits);
    let units = |result: f64, exact: f64| (result - exact).abs() / (exact.abs().log2().floor() - 23.0).exp2();
    let log_error = |input, result: f64| (result - value(input).log2()).abs() * 21_f64.exp2();
    for (error, least, most) in [
        (worst(MVEX_Vrcp23ps_zmm_k1_zmmmt, bits(1.0)..bits(2.0), |x, y| units(y, 1.0 / value(x))), 0.8991, 0.912),
        (
            worst(MVEX_Vrsqrt23ps_zmm_k1_zmmmt, bits(0.5)..bits(2.0), |x, y| units(y, value(x).powf(-0.5))),
            0.7123,
            0.775,
        ),
        (
            worst(MVEX_Vexp223ps_zmm_k1_zmmmt, 0..127 << 24, |x, y| units(y, (f64::from(x) / 16_777_216.0).exp2())),
            0.98,
            0.99,
        ),
        (worst(MVEX_Vlog2ps_zmm_k1_zmmmt, bits(2.0)..bits(1e30), |x, y| units(y, value(x).log2())), 3.9, 4.0),
        (worst(MVEX_Vlog2ps_zmm_k1_zmmmt, bits(0.5)..bits(2.0), log_error), 0.99, 1.0),
    ] {
        assert!((least..=most).contains(&error), "{error} is not within {least} and {most}");
    }
    let mut rig = Rig::card();
    assert_eq!(rig.lane(MVEX_Vrcp23ps_zmm_k1_zmmmt, 0, &[0x3fff_ffff]), 0x3f00_0001);
    assert_eq!(rig.lane(MVEX_Vrcp23ps_zmm_k1_zmmmt, 0, &[single(-8.0)]), single(-0.125));
    assert_eq!(rig.lane(MVEX_Vrsqrt23ps_zmm_k1_zmmmt, 0, &[single(16.0)]), single(0.25));
    assert_eq!(rig.lane(MVEX_Vrsqrt23ps_zmm_k1_zmmmt, 0, &[0x8000_0001]), single(f32::NEG_INFINITY));
    assert_eq!(rig.lane(MVEX_Vrcp23ps_zmm_k1_zmmmt, 0, &[single(f32::MAX)]), 0);
}
