//! Which of the instructions that iced-x86 decodes can be relied on to exist on the card.

use iced_x86::{
    Code, CpuidFeature, Decoder, DecoderOptions, EncodingKind, Instruction, Mnemonic, MvexConvFn, MvexRegMemConv,
    OpKind,
};

const FEATURES: &[CpuidFeature] = {
    use CpuidFeature::*;
    &[INTEL8086, INTEL186, INTEL286, INTEL386, INTEL486, X64, CPUID, CX8, TSC, SYSCALL, MULTIBYTENOP, KNC]
};
const X87_FEATURES: &[CpuidFeature] = &[CpuidFeature::FPU, CpuidFeature::FPU287, CpuidFeature::FPU387];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Processor {
    #[default]
    KnightsCorner,
    /// Has only the forms that the compiler emits, and lets vectors be unaligned.
    Avx512,
}

impl Processor {
    pub(crate) fn decoder(self, bytes: &[u8], address: u64) -> Decoder<'_> {
        let options = if self == Self::KnightsCorner { DecoderOptions::KNC } else { DecoderOptions::NONE };
        Decoder::with_ip(64, bytes, address, options)
    }

    /// `encoding` is the instruction's bytes.
    pub(crate) fn check(self, instruction: &Instruction, encoding: &[u8]) -> Result<(), String> {
        match self {
            _ if instruction.is_invalid() => Err(format!("{encoding:02x?} starts no instruction")),
            Self::KnightsCorner => check_card(instruction, encoding),
            Self::Avx512 => Ok(()),
        }
    }
}

fn check_card(instruction: &Instruction, encoding: &[u8]) -> Result<(), String> {
    use Mnemonic::*;
    let is_present = |feature: &&CpuidFeature| FEATURES.contains(feature) || X87_FEATURES.contains(feature);
    if let Some(feature) = instruction.cpuid_features().iter().find(|feature| !is_present(feature))
        && !matches!(instruction.code(), Code::Ldmxcsr_m32 | Code::Stmxcsr_m32)
    {
        return Err(format!("the card lacks {feature:?}"));
    }
    match instruction.mnemonic() {
        Undoc | Reservednop => return Err("the instruction is undocumented".into()),
        In | Insb | Insw | Insd | Out | Outsb | Outsw | Outsd => return Err("the card has no ports".into()),
        _ => {}
    }
    if let Some(defined) = immediate_bits(instruction.mnemonic())
        && let immediate = instruction.immediate8()
        && (immediate & !defined != 0 || matches!(instruction.mnemonic(), Vpcmpd | Vpcmpud) && immediate & 3 == 3)
    {
        return Err(format!("the immediate {immediate:#x} is reserved"));
    }
    if instruction.encoding() == EncodingKind::MVEX {
        check_vector(instruction, encoding).map_err(String::from)
    } else {
        Ok(())
    }
}

/// The bits that have a meaning, where some have none.
fn immediate_bits(mnemonic: Mnemonic) -> Option<u8> {
    use Mnemonic::*;
    Some(match mnemonic {
        Vcmpps | Vcmppd | Vpcmpd | Vpcmpud => 0x07,
        Valignd | Vgetmantps | Vgetmantpd => 0x0f,
        Vcvtfxpntps2dq | Vcvtfxpntps2udq | Vrndfxpntps | Vrndfxpntpd => 0x73,
        Vcvtfxpntpd2dq | Vcvtfxpntpd2udq | Kextract => 0x03,
        Vcvtfxpntdq2ps | Vcvtfxpntudq2ps => 0x70,
        _ => return None,
    })
}

fn check_vector(instruction: &Instruction, encoding: &[u8]) -> Result<(), &'static str> {
    use Mnemonic::*;
    let (form, conversion) = (instruction.op_code(), instruction.mvex_reg_mem_conv());
    let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
    // The prefix's last byte has the E bit on top, and the mask at the bottom.
    let last = encoding.iter().skip_while(|&&byte| byte != 0x62).nth(3).copied().unwrap_or(0);
    let e_bit = last & 0x80 != 0;
    if form.mvex_ignores_op_mask_register() && last & 0x87 != 0 {
        return Err("decoders disagree on what a mask or the E bit does to this hint");
    }
    if e_bit && !has_memory && !form.can_suppress_all_exceptions() {
        return Err("the E bit has no documented meaning with these registers");
    }
    if e_bit
        && !has_memory
        && matches!(instruction.mnemonic(), Vcvtfxpntdq2ps | Vcvtfxpntudq2ps | Vscaleps | Vgminps | Vgmaxps)
    {
        return Err("sources disagree on whether this instruction's rounding can be overridden");
    }
    if conversion == MvexRegMemConv::MemConvSint8
        && form.mvex_conversion_func() == MvexConvFn::Sf32
        && instruction.mnemonic() != Vmovaps
    {
        return Err("float arithmetic cannot convert from signed bytes");
    }
    let widens = matches!(instruction.mnemonic(), Vcvtps2pd | Vcvtdq2pd | Vcvtudq2pd)
        && conversion == MvexRegMemConv::MemConvNone;
    let prefetches_lanes = instruction.is_vsib() && instruction.op_count() == 1;
    if (widens || prefetches_lanes) && instruction.memory_displ_size() == 1 && instruction.memory_displacement64() != 0
    {
        return Err("decoders disagree on the scale of this 8-bit displacement");
    }
    if instruction.is_vsib() {
        if !instruction.has_op_mask() {
            return Err("a gather or scatter needs a mask other than k0");
        }
        if instruction.op0_kind() == OpKind::Register && instruction.op0_register() == instruction.memory_index() {
            return Err("a gather's destination cannot be its index");
        }
    }
    Ok(())
}
