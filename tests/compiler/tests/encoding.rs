//! iced-x86, and for IMCI Zydis too, decodes every form that the encoders emit as what was meant.

use std::collections::BTreeSet;

use arbitrary::Unstructured;
use iced_x86::{Decoder, DecoderOptions};
use scoria_compiler_tests::encoding::{FORMS, Shape, TARGETS, Verdict, check_any, check_jumps, check_move};
use scoria_compiler_tests::{Decoded, check_with_zydis, seeds};
use scoria_core::abi::Isa;
use scoria_core::simd::Target;
use scoria_core::simd::machine::OPERANDS;

/// Those that `check_jumps` or every kernel has, or that become no instruction.
const STRUCTURE: &[&str] =
    &["Return", "Dead", "Function", "Block", "If", "Loop", "End", "Jump", "Repeat", "Arg", "Param"];

fn bytes(random: &mut fastrand::Rng) -> [u8; 96] {
    std::array::from_fn(|_| random.u8(..))
}

fn for_seeds(quick: u64, check: impl Fn(Target, &[u8]) -> Verdict) {
    for (seed, target) in seeds(quick).flat_map(|seed| TARGETS.map(|target| (seed, target))) {
        check(target, &bytes(&mut fastrand::Rng::with_seed(seed)))
            .unwrap_or_else(|failure| panic!("SCORIA_TEST_SEED={seed}: {failure}"));
    }
}

#[test]
fn every_form_decodes_with_each_operand_in_every_place() {
    for seed in seeds(1) {
        let random = &mut fastrand::Rng::with_seed(seed);
        let mut first_failure = |shape: Shape| {
            let mut pins =
                (0..OPERANDS).flat_map(|at| shape.places(at).into_iter().map(move |place| Some((at, place))));
            let mut check = |pinned| shape.check(pinned, &mut Unstructured::new(&bytes(random))).err();
            check(None).or_else(|| pins.find_map(check))
        };
        let failures: Vec<_> = TARGETS.into_iter().flat_map(Shape::all).filter_map(&mut first_failure).collect();
        assert!(failures.is_empty(), "SCORIA_TEST_SEED={seed}:\n{}", failures.join("\n"));
    }
}

#[test]
fn random_forms_decode() {
    for_seeds(5000, check_any);
}

#[test]
fn moves_of_every_kind_decode() {
    for_seeds(1500, |target, bytes| check_move(target, &mut Unstructured::new(bytes)));
}

#[test]
fn jumps_lead_where_their_constructs_say() {
    for_seeds(1000, |target, bytes| check_jumps(target, &mut Unstructured::new(bytes)));
}

#[test]
fn the_table_has_every_opcode() {
    let source = include_str!("../../../core/src/simd/machine.rs");
    let listed: BTreeSet<_> = FORMS.iter().map(|form| format!("{:?}", form.opcode)).collect();
    let families = [("Opcode", ""), ("Scalar", "Scalar("), ("Vector", "Vector("), ("Mask", "Mask(")];
    for (family, prefix) in families.into_iter().chain([("Comparison", "CompareLanes(")]) {
        let (_, body) = source.split_once(&format!("pub enum {family} {{\n")).expect("machine.rs has the enum");
        let lines = body.lines().take_while(|&line| line != "}").map(str::trim);
        for line in lines.filter(|line| line.starts_with(char::is_uppercase)) {
            let variant = line.split([',', '(', ' ']).next().unwrap();
            let is_it = |opcode: &String| {
                opcode.strip_prefix(prefix).and_then(|rest| rest.split(['(', ')', ' ']).next()) == Some(variant)
            };
            let is_structure = family == "Opcode" && STRUCTURE.contains(&variant);
            assert!(is_structure || listed.iter().any(is_it), "encoding/forms.rs has no line for {family}::{variant}");
        }
    }
}

#[test]
fn the_decoder_refuses_what_a_target_cannot_run() {
    let refusal = |code: &[u8], isa| Decoded::new(code, code.len() as u32, isa).err().unwrap_or_default();
    let vpaddd_zmm = [0x62, 0xf1, 0x7d, 0x48, 0xfe, 0xc0];
    let vplzcntd = [0x62, 0xf2, 0x7d, 0x48, 0x44, 0xc0];
    assert_eq!(refusal(&vpaddd_zmm, Isa::Avx512), "");
    assert!(refusal(&vpaddd_zmm, Isa::Avx2).ends_with("needs AVX512F"));
    assert!(refusal(&vplzcntd, Isa::Avx512).ends_with("needs AVX512CD"));
    assert!(refusal(&vpaddd_zmm[..5], Isa::Avx512).ends_with("is no instruction"));
    assert!(refusal(&[0xeb, 0xff, 0xc3], Isa::Avx2).ends_with("does not lead to an instruction"));
}

#[test]
fn zydis_reads_alike_every_vector_form_that_the_model_accepts() {
    let (mut accepted, mut failures) = (0, Vec::new());
    let prefixes = (1..=3).flat_map(|map| [0, 1, 2, 3, 0x80, 0x81, 0x82, 0x83].map(|w_and_prefix| (map, w_and_prefix)));
    for ((map, w_and_prefix), opcode) in prefixes.flat_map(|prefix| (0..=255).map(move |opcode| (prefix, opcode))) {
        // Each extension of the opcode, with a register and with indexed memory.
        let operands = (0..8).flat_map(|extension| [0xc2, 0x44].map(|kind| kind | extension << 3));
        for (modrm, e_and_sss) in operands.flat_map(|modrm| (0..16).map(move |bits| (modrm, bits))) {
            let rest: &[u8] = if modrm >= 0xc0 { &[0] } else { &[0x57, 1, 0] };
            let code = [&[0x62, 0xf0 | map, 0x78 | w_and_prefix, e_and_sss << 4 | 9, opcode, modrm], rest].concat();
            let instruction = Decoder::new(64, &code, DecoderOptions::KNC).decode();
            let code = &code[..instruction.len()];
            if !instruction.is_invalid() && scoria_model_knc::scan(code, 0).illegal.is_empty() {
                accepted += 1;
                failures.extend(check_with_zydis(&instruction, code).err().map(|why| format!("{code:02x?} {why}")));
            }
        }
    }
    assert!(failures.is_empty(), "{} forms differ:\n{}", failures.len(), failures[..failures.len().min(20)].join("\n"));
    assert!(accepted > 20_000, "only {accepted} forms were accepted");
}
