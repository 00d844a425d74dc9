//! Zydis reads Knights Corner's code as iced-x86 does.

use iced_x86::{EncodingKind, Instruction, MvexRegMemConv, OpKind, Register, RoundingControl};
use zydis::ffi::{DecodedOperand, DecodedOperandKind};
use zydis::{
    BroadcastMode, ConversionMode, Decoder, DecoderMode, Mnemonic, OperandEncoding, RoundingMode, SwizzleMode,
    VisibleOperands,
};

/// All that an instruction says, in terms that both decoders have.
#[derive(Debug, PartialEq, Eq)]
struct Reading {
    len: usize,
    /// The decoders have different names for scalar instructions.
    mnemonic: Option<String>,
    operands: Vec<String>,
    mask: String,
    conversion: String,
    evicts: bool,
    rounds: bool,
}

/// `encoding` starts with the instruction's bytes.
pub fn check_with_zydis(instruction: &Instruction, encoding: &[u8]) -> Result<(), String> {
    let (first, second) = (by_iced(instruction), by_zydis(instruction, encoding));
    match second.as_ref() == Some(&first) {
        true => Ok(()),
        false => Err(format!("is {first:?} to iced-x86, but {second:?} to Zydis")),
    }
}

fn name(of: impl std::fmt::Debug) -> String {
    format!("{of:?}").to_uppercase()
}

fn by_iced(instruction: &Instruction) -> Reading {
    let operand = |operand: u32| match instruction.op_kind(operand) {
        OpKind::Register => name(instruction.op_register(operand)).replace('L', "B"),
        OpKind::NearBranch64 => (instruction.near_branch64() as u32).to_string(),
        OpKind::Memory => {
            let (base, index) = (instruction.memory_base(), instruction.memory_index());
            let origin = if base == Register::RIP { instruction.next_ip() } else { 0 };
            let scale = if index == Register::None { 0 } else { instruction.memory_index_scale() };
            format!(
                "{}+{}*{scale}+{}",
                name(base),
                name(index),
                instruction.memory_displacement64().wrapping_sub(origin) as i64
            )
        }
        _ => (instruction.immediate(operand) as u32).to_string(),
    };
    let conversion = match instruction.mvex_reg_mem_conv() {
        MvexRegMemConv::None | MvexRegMemConv::RegSwizzleNone | MvexRegMemConv::MemConvNone => String::new(),
        conversion => name(conversion).replace("REGSWIZZLE", "").replace("MEMCONV", ""),
    };
    Reading {
        len: instruction.len(),
        mnemonic: (instruction.encoding() != EncodingKind::Legacy).then(|| name(instruction.mnemonic())),
        operands: (0..instruction.op_count()).map(operand).collect(),
        mask: name(instruction.op_mask()),
        conversion,
        evicts: instruction.is_mvex_eviction_hint(),
        rounds: instruction.rounding_control() != RoundingControl::None,
    }
}

/// Takes from `instruction` only its address and its kind.
fn by_zydis(instruction: &Instruction, encoding: &[u8]) -> Option<Reading> {
    let mut decoder = Decoder::new64();
    let decoded =
        decoder.enable_mode(DecoderMode::KNC, true).ok()?.decode_first::<VisibleOperands>(encoding).ok()??;
    let operand = |operand: &DecodedOperand| match &operand.kind {
        DecodedOperandKind::Reg(register) => name(register).replace('L', "B"),
        DecodedOperandKind::Mem(memory) => {
            format!("{}+{}*{}+{}", name(memory.base), name(memory.index), memory.scale, memory.disp.displacement)
        }
        DecodedOperandKind::Imm(immediate) if immediate.is_relative => {
            (immediate.value.wrapping_add(instruction.ip() + u64::from(decoded.length)) as u32).to_string()
        }
        DecodedOperandKind::Imm(immediate) => (immediate.value as u32).to_string(),
        other => format!("{other:?}"),
    };
    let avx = &decoded.avx;
    let conversion = match (avx.swizzle_mode, avx.conversion_mode, avx.broadcast_mode) {
        (SwizzleMode::INVALID | SwizzleMode::DCBA, ConversionMode::INVALID, broadcast) => match broadcast {
            BroadcastMode::_1_TO_8 | BroadcastMode::_1_TO_16 if !avx.broadcast_static => "BROADCAST1".into(),
            BroadcastMode::_4_TO_8 | BroadcastMode::_4_TO_16 if !avx.broadcast_static => "BROADCAST4".into(),
            _ => String::new(),
        },
        (swizzle, ConversionMode::INVALID, _) => name(swizzle),
        (_, conversion, _) => name(conversion),
    };
    Some(Reading {
        len: decoded.length.into(),
        mnemonic: (instruction.encoding() != EncodingKind::Legacy).then(|| name(decoded.mnemonic)),
        operands: decoded
            .operands()
            .iter()
            .filter(|operand| operand.encoding != OperandEncoding::MASK)
            .map(operand)
            .collect(),
        mask: name(avx.mask_reg).replace("K0", "NONE"),
        conversion,
        // In these two the bit is part of the opcode.
        evicts: avx.has_eviction_hint && !matches!(decoded.mnemonic, Mnemonic::VMOVNRNGOAPS | Mnemonic::VMOVNRNGOAPD),
        rounds: avx.rounding_mode != RoundingMode::INVALID,
    })
}
