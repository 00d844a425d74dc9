//! Where this host has the same vector operation, the model gives the same bits.

use std::io::{self, Write};

use fastrand::Rng;
use iced_x86::{Code, EncodingKind, Instruction, MemoryOperand, Mnemonic, MvexRegMemConv, OpKind, Register};
use iced_x86::{OpCodeOperandKind, RoundingControl};
use scoria_model_knc::{FaultKind, Processor, Vector};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::rig::{Rig, assemble, converting, displaced, instance, masked, seeds};

/// What a case starts from and ends with, at the start of the data page.
#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct State {
    memory: Vector,
    vectors: [Vector; 3],
    masks: [u32; 3],
    mxcsr: u32,
    callers_mxcsr: [u32; 12],
}

const VECTORS: i64 = 64;
const MASKS: i64 = 256;
const MXCSR: i64 = 268;
/// Rounding, DAZ and FZ.
const MODE_BITS: u32 = 0xe040;

impl State {
    fn new(rng: &mut Rng) -> Self {
        let mut vectors = [(); 4].map(|()| match rng.u32(..4) {
            0 => Vector::from_fn(|_| double(rng)),
            1 => Vector::from_fn(|_| rng.u32(..40)),
            _ => Vector::from_fn(|_| single(rng)),
        });
        // Equal lanes, for the comparisons.
        (2..6).for_each(|lane| vectors[1].0[lane] = vectors[2].0[lane]);
        let [first, second, third, memory] = vectors;
        let masks = [(); 3].map(|()| [rng.u32(..=0xffff), 0xffff][rng.usize(..2)]);
        let mxcsr = 0x1f80 | if rng.bool() { rng.u32(..) & MODE_BITS } else { 0 };
        Self { memory, vectors: [first, second, third], masks, mxcsr, callers_mxcsr: [0; _] }
    }

    fn write(&self, rig: &mut Rig) {
        self.write_to_prefix(rig.memory()).unwrap();
    }

    fn read(data: &[u8]) -> Self {
        Self { callers_mxcsr: [0; _], ..Self::read_from_prefix(data).unwrap().0 }
    }

    fn after_the_card(mut self, rig: &mut Rig, instruction: Instruction) -> Self {
        self.write(rig);
        rig.set_mode(self.mxcsr & MODE_BITS);
        (0..3)
            .for_each(|number| (*rig.zmm(number), *rig.k(number)) = (self.vectors[number], self.masks[number] as u16));
        rig.run(&[instruction], rig.data).unwrap_or_else(|fault| panic!("`{instruction}`: {fault:?}"));
        self = Self::read(rig.memory());
        (0..3).for_each(|number| {
            (self.vectors[number], self.masks[number]) = (*rig.zmm(number), (*rig.k(number)).into())
        });
        self
    }

    /// The host must have the instructions.
    fn after_the_host(self, rig: &mut Rig, body: &[Instruction]) -> Self {
        self.write(rig);
        rig.load(&assemble(&in_mode(body)).unwrap());
        // SAFETY: the tests check the host's features, and address only the state.
        unsafe { rig.call_on_host() };
        Self::read(rig.memory())
    }
}

fn single(rng: &mut Rng) -> f32 {
    let special = [0.0, 1.0, 0.5, 2.5, f32::INFINITY, f32::NAN, f32::MAX, f32::MIN_POSITIVE, 65520.0, 2147483648.0];
    let choices = [
        rng.choice(special).unwrap(),
        f32::from_bits(rng.u32(..)),
        f32::from_bits(rng.u32(..1 << 24)),
        rng.f32() * 300.0,
    ];
    rng.choice(choices).unwrap().copysign(rng.f32() - 0.5)
}

fn double(rng: &mut Rng) -> f64 {
    [single(rng).into(), f64::from_bits(rng.u64(..)), f64::from_bits(rng.u64(..1 << 53)), rng.f64() * 1e10 - 5e9]
        [rng.usize(..4)]
}

fn field(offset: i64) -> MemoryOperand {
    MemoryOperand::with_base_displ(Register::RDI, offset)
}

fn in_mode(body: &[Instruction]) -> Vec<Instruction> {
    let [keep, set, restore] =
        [(Code::Stmxcsr_m32, MXCSR + 4), (Code::Ldmxcsr_m32, MXCSR), (Code::Ldmxcsr_m32, MXCSR + 4)]
            .map(|(code, offset)| Instruction::with1(code, field(offset)).unwrap());
    [&[keep, set], body, &[restore]].concat()
}

/// Between loads and stores of three vectors and three masks.
fn with_avx512(instruction: Instruction) -> Vec<Instruction> {
    let mut code = vec![Ok(instruction)];
    for number in 0..3_u32 {
        let (vector, mask) = (field(VECTORS + 64 * i64::from(number)), field(MASKS + 4 * i64::from(number)));
        code.insert(0, Instruction::with2(Code::EVEX_Vmovups_zmm_k1z_zmmm512, Register::ZMM0 + number, vector));
        code.insert(0, Instruction::with2(Code::VEX_Kmovw_kr_km16, Register::K0 + number, mask));
        code.push(Instruction::with2(Code::EVEX_Vmovups_zmmm512_k1z_zmm, vector, Register::ZMM0 + number));
        code.push(Instruction::with2(Code::VEX_Kmovw_m16_kr, mask, Register::K0 + number));
    }
    code.into_iter().map(Result::unwrap).collect()
}

/// Once for each half of three vectors.
fn on_halves(instruction: Instruction) -> Vec<Instruction> {
    let half = |half: i64| {
        let load = move |number: u32| {
            Instruction::with2(
                Code::VEX_Vmovups_ymm_ymmm256,
                Register::YMM0 + number,
                field(VECTORS + 64 * i64::from(number) + half),
            )
        };
        let store = Instruction::with2(Code::VEX_Vmovups_ymmm256_ymm, field(VECTORS + half), Register::YMM0);
        (0..3).map(load).chain([Ok(instruction), store]).map(Result::unwrap)
    };
    half(0).chain(half(32)).collect()
}

/// The form of `code`'s operation in another encoding whose operands have the same roles.
fn counterpart(code: Code, name: &str, encoding: EncodingKind, register: &str) -> Option<Code> {
    let roles = |code: Code| -> Vec<_> {
        let role = |kind: &OpCodeOperandKind| format!("{kind:?}").split_once('_').map(|(_, role)| role.to_owned());
        code.op_code().op_kinds().iter().map(role).collect()
    };
    Code::values()
        .filter(|other| other.encoding() == encoding && roles(*other) == roles(code))
        .find(|other| format!("{:?}", other.mnemonic()) == name && format!("{other:?}").contains(register))
}

/// Every form of the card's that can do without memory.
fn register_forms() -> impl Iterator<Item = Code> {
    let has_register_source = |code: &Code| code.op_code().op_kinds().contains(&OpCodeOperandKind::zmm_or_mem);
    Code::values().filter(|code| code.encoding() == EncodingKind::MVEX).filter(has_register_source)
}

fn immediate(code: Code, rng: &mut Rng) -> u64 {
    match code.mnemonic() {
        Mnemonic::Vpcmpd | Mnemonic::Vpcmpud => rng.choice([0, 1, 2, 4, 5, 6]).unwrap(),
        Mnemonic::Vcmpps | Mnemonic::Vcmppd => rng.u64(..8),
        Mnemonic::Vrndfxpntps | Mnemonic::Vrndfxpntpd => rng.u64(..4),
        Mnemonic::Valignd => rng.u64(..16),
        _ => rng.u64(..) >> rng.choice([56, 59]).unwrap(),
    }
}

fn has_avx512() -> bool {
    let has = is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vl");
    if !has {
        // Straight to the stream, which the test runner does not capture.
        io::stderr().write_all(b"skipped: comparing the model with AVX-512, as this host lacks it\n").unwrap();
    }
    has
}

/// AVX2's name for an operation that treats each half of the vector by itself.
fn name_in_avx2(mnemonic: Mnemonic) -> Option<String> {
    use Mnemonic::*;
    let name = format!("{mnemonic:?}");
    Some(match mnemonic {
        Vpermd | Vcvtdq2pd | Vcvtps2pd | Vcvtpd2ps => return None,
        Vpandd | Vpandq | Vpandnd | Vpandnq | Vpord | Vporq | Vpxord | Vpxorq => name[..name.len() - 1].into(),
        Vmovdqa32 | Vmovdqa64 => "Vmovdqa".into(),
        Vrndfxpntps | Vrndfxpntpd => name.replace("rndfxpnt", "round"),
        Vcvtfxpntdq2ps => "Vcvtdq2ps".into(),
        _ => name,
    })
}

#[test]
fn the_card_agrees_with_avx2_on_each_half() {
    let (mut rig, mut forms) = (Rig::card(), 0);
    for code in register_forms() {
        let is_to_float = code.mnemonic() == Mnemonic::Vcvtfxpntdq2ps;
        let found = name_in_avx2(code.mnemonic()).and_then(|name| counterpart(code, &name, EncodingKind::VEX, "ymm"));
        let Some(twin) = found.or(is_to_float.then_some(Code::VEX_Vcvtdq2ps_ymm_ymmm256)) else { continue };
        forms += 1;
        let words = if format!("{code:?}").contains("pd_") || code.op_code().w() == 1 { 2 } else { 1 };
        for seed in seeds(100) {
            let rng = &mut Rng::with_seed(seed);
            let (mut before, immediate) = (State::new(rng), if is_to_float { 0 } else { immediate(code, rng) });
            let (mut instruction, mut on_host) = (masked(code, rng.bool(), immediate), before);
            before.memory = before.vectors
                [code.op_code().op_kinds().iter().rposition(|&kind| kind == OpCodeOperandKind::zmm_or_mem).unwrap()];
            let can_override =
                code.op_code().can_use_rounding_control() && !code.op_code().mvex_can_use_imm_rounding_control();
            if can_override && instruction.memory_base() == Register::None && rng.bool() {
                use RoundingControl::*;
                let rounding = rng.usize(..4);
                instruction = converting(instruction, MvexRegMemConv::None);
                instruction.set_rounding_control([RoundToNearest, RoundDown, RoundUp, RoundTowardZero][rounding]);
                on_host.mxcsr = on_host.mxcsr & !0x6000 | (rounding as u32) << 13;
            }
            let got = before.after_the_card(&mut rig, instruction);
            let real = on_host
                .after_the_host(&mut rig, &on_halves(instance(twin, false, immediate, |operand| operand).unwrap()))
                .vectors[0];
            let is_enabled = |word: usize| before.masks[1] >> (word / words) & 1 != 0;
            if instruction.op0_register().is_k() {
                let bits = (0..16)
                    .step_by(words)
                    .map(|word| u32::from(is_enabled(word) && real.0[word] != 0) << (word / words));
                assert_eq!(got.masks[0], bits.sum(), "`{instruction}`, SCORIA_TEST_SEED={seed}");
            } else {
                let expected =
                    Vector::from_fn(|word| if is_enabled(word) { real.0[word] } else { before.vectors[0].0[word] });
                assert_eq!(got.vectors[0], expected, "`{instruction}`, SCORIA_TEST_SEED={seed}");
            }
        }
    }
    assert!(forms >= 60, "only {forms} forms have a counterpart");
}

#[test]
fn conversions_between_float_sizes_agree_with_the_host() {
    use Register::{XMM0, XMM1, YMM0, YMM1};
    let mut rig = Rig::card();
    let half =
        |code, operand| converting(instance(code, true, 0, |_| operand).unwrap(), MvexRegMemConv::MemConvFloat16);
    for seed in seeds(300) {
        let before = State::new(&mut Rng::with_seed(seed));
        let each_half = |half: &dyn Fn(i64) -> [Result<Instruction, iced_x86::IcedError>; 2]| {
            [half(0), half(1)].into_iter().flatten().map(Result::unwrap).collect::<Vec<_>>()
        };
        let widen = |code, from: i64| {
            each_half(&|half| {
                [
                    Instruction::with2(code, YMM0, field(from + 16 * half)),
                    Instruction::with2(Code::VEX_Vmovups_ymmm256_ymm, field(VECTORS + 32 * half), YMM0),
                ]
            })
        };
        let plain = |code| instance(code, false, 0, |operand| operand).unwrap();
        let to_halves = each_half(&|half| {
            [
                Instruction::with2(Code::VEX_Vmovups_ymm_ymmm256, YMM1, field(VECTORS + 64 + 32 * half)),
                Instruction::with3(Code::VEX_Vcvtps2ph_xmmm128_ymm_imm8, field(16 * half), YMM1, 4),
            ]
        });
        let mut to_singles = each_half(&|half| {
            [
                Instruction::with2(Code::VEX_Vcvtpd2ps_xmm_ymmm256, XMM0, field(VECTORS + 64 + 32 * half)),
                Instruction::with2(Code::VEX_Vmovups_xmmm128_xmm, field(VECTORS + 16 * half), XMM0),
            ]
        });
        to_singles.push(Instruction::with3(Code::VEX_Vpxor_xmm_xmm_xmmm128, XMM1, XMM1, XMM1).unwrap());
        to_singles.push(Instruction::with2(Code::VEX_Vmovups_ymmm256_ymm, field(VECTORS + 32), YMM1).unwrap());
        for (instruction, on_host) in [
            (plain(Code::MVEX_Vcvtps2pd_zmm_k1_zmmmt), widen(Code::VEX_Vcvtps2pd_ymm_xmmm128, VECTORS + 64)),
            (plain(Code::MVEX_Vcvtdq2pd_zmm_k1_zmmmt), widen(Code::VEX_Vcvtdq2pd_ymm_xmmm128, VECTORS + 64)),
            (half(Code::MVEX_Vmovaps_zmm_k1_zmmmt, 0), widen(Code::VEX_Vcvtph2ps_ymm_xmmm128, 0)),
            (half(Code::MVEX_Vmovaps_mt_k1_zmm, 1), to_halves),
            (plain(Code::MVEX_Vcvtpd2ps_zmm_k1_zmmmt), to_singles),
        ] {
            let expected = before.after_the_host(&mut rig, &on_host);
            assert_eq!(
                before.after_the_card(&mut rig, instruction),
                expected,
                "`{instruction}`, SCORIA_TEST_SEED={seed}"
            );
        }
    }
}

#[test]
fn the_card_agrees_with_avx512() {
    if !has_avx512() {
        return;
    }
    let (mut rig, mut forms) = (Rig::card(), 0);
    // These keep the name and change the meaning, at zero and infinity.
    for code in register_forms().filter(|code| !matches!(code.mnemonic(), Mnemonic::Vgetmantps | Mnemonic::Vgetmantpd))
    {
        let name = format!("{:?}", code.mnemonic()).replace("rndfxpnt", "rndscale");
        let Some(twin) = counterpart(code, &name, EncodingKind::EVEX, "zmm") else { continue };
        forms += 1;
        for seed in seeds(40) {
            let rng = &mut Rng::with_seed(seed);
            let (before, immediate, in_memory) = (State::new(rng), immediate(code, rng), rng.bool());
            let (mut ours, mut theirs) = (masked(code, in_memory, immediate), masked(twin, in_memory, immediate));
            if in_memory && code.op_code().mvex_valid_conversion_funcs_mask() & 2 != 0 && rng.bool() {
                ours = converting(ours, MvexRegMemConv::MemConvBroadcast1);
                theirs.set_is_broadcast(true);
            }
            let expected = before.after_the_host(&mut rig, &with_avx512(theirs));
            assert_eq!(before.after_the_card(&mut rig, ours), expected, "`{ours}`, SCORIA_TEST_SEED={seed}");
        }
    }
    assert!(forms >= 75, "only {forms} forms have a counterpart");
}

#[test]
fn the_stand_in_for_avx512_agrees_with_the_real_thing() {
    if !has_avx512() {
        return;
    }
    let is_wanted = |code: &Code| {
        let is_of_masks = code.encoding() == EncodingKind::VEX
            && format!("{code:?}").starts_with("VEX_K")
            && !format!("{code:?}").contains("KNC");
        (code.encoding() == EncodingKind::EVEX || is_of_masks) && code.mnemonic() != Mnemonic::Vrsqrt14ps
    };
    let mut forms = 0;
    for code in Code::values().filter(is_wanted) {
        let compare = |seed: u64| {
            let (mut rig, rng) = (Rig::new(Processor::Avx512), &mut Rng::with_seed(seed));
            let mut instruction =
                instance(code, rng.bool(), rng.u64(..) >> rng.choice([56, 59]).unwrap(), |operand| operand)?;
            let is_general =
                |operand| instruction.op_kind(operand) == OpKind::Register && instruction.op_register(operand).is_gpr();
            if instruction.is_vsib() || (0..instruction.op_count()).any(is_general) {
                return None;
            }
            if code.op_code().can_use_op_mask_register() && seed % 2 == 1 {
                instruction.set_op_mask(Register::K1);
            }
            State::new(rng).write(&mut rig);
            rig.load(&assemble(&in_mode(&with_avx512(displaced(instruction, 4))))?);
            // SAFETY: the host has all that the model does.
            match unsafe { rig.on_both() } {
                Ok([modelled, real]) => {
                    assert_eq!(State::read(&modelled), State::read(&real), "`{instruction}`, SCORIA_TEST_SEED={seed}")
                }
                Err(fault) => return (fault.kind != FaultKind::Illegal).then(|| panic!("{fault}")),
            }
            Some(())
        };
        if compare(0).is_some() {
            forms += 1;
            seeds(30).for_each(|seed| _ = compare(seed));
        }
    }
    assert!(forms >= 120, "only {forms} forms were compared");
}

#[test]
fn swizzles_and_broadcasts_pick_the_lanes_that_their_names_say() {
    use MvexRegMemConv::*;
    let mut rig = Rig::card();
    let (words, double_words) = (Vector::from_fn(|lane| lane as u32), Vector::from_fn(|lane| lane as u64));
    // The letters name the source's lanes, from the highest of each four to the lowest.
    for swizzle in
        [RegSwizzleCdab, RegSwizzleBadc, RegSwizzleDacb, RegSwizzleAaaa, RegSwizzleBbbb, RegSwizzleCccc, RegSwizzleDddd]
    {
        let name = format!("{swizzle:?}").to_lowercase();
        let picked = |lane: usize| lane / 4 * 4 + usize::from(name.as_bytes()[name.len() - 1 - lane % 4] - b'a');
        for (code, source, expected) in [
            (Code::MVEX_Vmovdqa32_zmm_k1_zmmmt, words, Vector::from_fn(|lane| picked(lane) as u32)),
            (Code::MVEX_Vmovdqa64_zmm_k1_zmmmt, double_words, Vector::from_fn(|lane| picked(lane) as u64)),
        ] {
            (*rig.zmm(1), *rig.k(1)) = (source, 0xffff);
            rig.run(&[converting(masked(code, false, 0), swizzle)], 0).unwrap();
            assert_eq!(*rig.zmm(0), expected, "{code:?} {swizzle:?}");
        }
    }
    words.write_to_prefix(rig.memory()).unwrap();
    *rig.zmm(1) = Vector::default();
    for (broadcast, expected) in
        [(MemConvBroadcast1, Vector([4; 16])), (MemConvBroadcast4, Vector::from_fn(|lane| 4 + lane as u32 % 4))]
    {
        rig.run(&[converting(masked(Code::MVEX_Vpord_zmm_k1_zmm_zmmmt, true, 0), broadcast)], rig.data + 16).unwrap();
        assert_eq!(*rig.zmm(0), expected, "{broadcast:?}");
    }
}

#[test]
fn carries_make_sums_and_differences_of_64_bits() {
    let mut rig = Rig::card();
    type Reference = fn(u64, u64) -> u64;
    let cases: [(Code, Code, Reference); 3] = [
        (Code::MVEX_Vpaddsetcd_zmm_k1_kr_zmmmt, Code::MVEX_Vpadcd_zmm_k1_kr_zmmmt, u64::wrapping_add),
        (Code::MVEX_Vpsubsetbd_zmm_k1_kr_zmmmt, Code::MVEX_Vpsbbd_zmm_k1_kr_zmmmt, u64::wrapping_sub),
        (Code::MVEX_Vpsubrsetbd_zmm_k1_kr_zmmmt, Code::MVEX_Vpsbbrd_zmm_k1_kr_zmmmt, |a, b| b.wrapping_sub(a)),
    ];
    for (seed, (low, high, reference)) in seeds(20).flat_map(|seed| cases.map(|case| (seed, case))) {
        rig.thread.registers().scramble(seed);
        let pair = |rig: &mut Rig, low: usize| {
            [0, 15].map(|lane| u64::from(rig.zmm(low + 3).0[lane]) << 32 | u64::from(rig.zmm(low).0[lane]))
        };
        let (a, b) = (pair(&mut rig, 0), pair(&mut rig, 2));
        let high = instance(high, false, 0, |operand| [3, 1, 5][operand as usize]).unwrap();
        rig.run(&[instance(low, false, 0, |operand| operand).unwrap(), high], 0).unwrap();
        assert_eq!(
            pair(&mut rig, 0),
            [0, 1].map(|lane| reference(a[lane], b[lane])),
            "{low:?}, SCORIA_TEST_SEED={seed}"
        );
    }
}

#[test]
fn the_cards_own_operations_give_known_answers() {
    use Code::*;
    let (f, int) = (|value: f32| u64::from(value.to_bits()), |value: i32| u64::from(value as u32));
    // Minus infinity for a negative number.
    let table = 1 << 3;
    let cases: [(Code, u64, &[u64], u64); 17] = [
        (MVEX_Vscaleps_zmm_k1_zmm_zmmmt, 0, &[f(1.5), int(-2)], f(0.375)),
        (MVEX_Vscaleps_zmm_k1_zmm_zmmmt, 0, &[f(1.5), int(-149)], 2),
        (MVEX_Vscaleps_zmm_k1_zmm_zmmmt, 0, &[1, int(i32::MAX)], f(f32::INFINITY)),
        (MVEX_Vgetmantps_zmm_k1_zmmmt_imm8, 1, &[f(-12.0)], f(-0.75)),
        (MVEX_Vgetmantps_zmm_k1_zmmmt_imm8, 7, &[f(-10.0)], f(1.25)),
        (MVEX_Vgetmantps_zmm_k1_zmmmt_imm8, 0, &[f(f32::INFINITY)], f(f32::INFINITY)),
        (MVEX_Vfixupnanps_zmm_k1_zmm_zmmmt, 0, &[f(-3.0), table], f(f32::NEG_INFINITY)),
        (MVEX_Vfixupnanps_zmm_k1_zmm_zmmmt, 0, &[0x7f80_0001, table], 0x7fc0_0001),
        (MVEX_Vaddnps_zmm_k1_zmm_zmmmt, 0, &[f(1.0), f(2.0)], f(-3.0)),
        (MVEX_Vsubrps_zmm_k1_zmm_zmmmt, 0, &[f(1.0), f(3.0)], f(2.0)),
        (MVEX_Vfmadd233ps_zmm_k1_zmm_zmmmt, 0, &[f(2.0), f(3.0)], f(9.0)),
        (MVEX_Vrndfxpntps_zmm_k1_zmmmt_imm8, 0x12, &[f(0.3)], f(0.3125)),
        (MVEX_Vcvtfxpntps2dq_zmm_k1_zmmmt_imm8, 0x50, &[f(-1.5)], int(-3 << 23)),
        (MVEX_Vexp223ps_zmm_k1_zmmmt, 0, &[int(i32::MIN)], 0),
        (MVEX_Vexp223ps_zmm_k1_zmmmt, 0, &[int(i32::MAX)], f(f32::INFINITY)),
        (MVEX_Vpmulhd_zmm_k1_zmm_zmmmt, 0, &[int(-2), int(3)], int(-1)),
        (MVEX_Vpmulhud_zmm_k1_zmm_zmmmt, 0, &[int(-2), int(3)], 2),
    ];
    let mut rig = Rig::card();
    for (code, immediate, sources, expected) in cases {
        assert_eq!(rig.lane(code, immediate, sources), expected, "{code:?} of {sources:x?}");
    }
}
