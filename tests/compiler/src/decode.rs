//! Machine code as iced-x86 reads it.

use iced_x86::{CpuidFeature, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register, RoundingControl};
use scoria_core::abi::{Isa, KERNEL_ALIGNMENT};

/// What `Isa::Avx2` promises, and all that every x86-64 processor has.
const AVX2_FEATURES: &[CpuidFeature] = {
    use CpuidFeature::*;
    &[
        INTEL8086,
        INTEL186,
        INTEL286,
        INTEL386,
        INTEL486,
        X64,
        CMOV,
        MULTIBYTENOP,
        SSE,
        SSE2,
        AVX,
        AVX2,
        FMA,
        F16C,
        BMI1,
        BMI2,
        LZCNT,
        POPCNT,
    ]
};
const AVX512_FEATURES: &[CpuidFeature] =
    &[CpuidFeature::AVX512F, CpuidFeature::AVX512BW, CpuidFeature::AVX512DQ, CpuidFeature::AVX512VL];

/// A kernel's instructions, without the padding between them.
pub struct Decoded {
    pub instructions: Vec<Instruction>,
    code_bytes: u64,
}

impl Decoded {
    /// Refuses invalid instructions, those that `isa` does not promise, and references that lead nowhere.
    pub fn new(bytes: &[u8], code_bytes: u32, isa: Isa) -> Result<Self, String> {
        let (code, on_card) = (&bytes[..code_bytes as usize], isa == Isa::Imci);
        if on_card && let Some(fault) = scoria_model_knc::scan(code, 0).illegal.first() {
            return Err(fault.to_string());
        }
        let options = if on_card { DecoderOptions::KNC } else { DecoderOptions::NONE };
        let all: Vec<_> = Decoder::new(64, code, options).into_iter().collect();
        let promised = |feature| {
            on_card || AVX2_FEATURES.contains(feature) || (isa == Isa::Avx512 && AVX512_FEATURES.contains(feature))
        };
        let starts_instruction = |target: u64| all.binary_search_by_key(&target, Instruction::ip).is_ok();
        for instruction in &all {
            let fault = |what: &str| {
                let encoding = &bytes[instruction.ip() as usize..instruction.next_ip() as usize];
                Err(format!("at byte {}, `{instruction}` {encoding:02x?} {what}", instruction.ip()))
            };
            if instruction.is_invalid() {
                return fault("is no instruction");
            }
            #[cfg(feature = "zydis")]
            if on_card && let Err(difference) = crate::check_with_zydis(instruction, &code[instruction.ip() as usize..])
            {
                return fault(&difference);
            }
            if let Some(feature) = instruction.cpuid_features().iter().find(|feature| !promised(feature)) {
                return fault(&format!("needs {feature:?}"));
            }
            if instruction.op_kinds().any(|kind| kind == OpKind::NearBranch64)
                && !starts_instruction(instruction.near_branch64())
            {
                return fault("does not lead to an instruction");
            }
            if instruction.is_ip_rel_memory_operand() {
                let (start, size) = (instruction.ip_rel_memory_address(), instruction.memory_size().size() as u64);
                let is_data = start >= code_bytes.into() && start.saturating_add(size) <= bytes.len() as u64;
                if !(is_data || size == 0 && starts_instruction(start)) {
                    return fault("reaches neither data nor a function");
                }
            }
        }
        let instructions = all.into_iter().filter(|instruction| instruction.mnemonic() != Mnemonic::Nop).collect();
        Ok(Self { instructions, code_bytes: code_bytes.into() })
    }

    pub fn data_start(&self) -> u64 {
        self.code_bytes.next_multiple_of(KERNEL_ALIGNMENT as u64)
    }

    /// Which instruction runs first from this address.
    pub fn index_at(&self, address: u64) -> usize {
        self.instructions.partition_point(|instruction| instruction.ip() < address)
    }

    /// A line for each instruction, in Intel's order of operands. Memory is `mBITS[...]`, `#3` is the place of the
    /// fourth instruction, `@k1` is a write mask, and `~uint8` is how IMCI reads or writes an operand.
    pub fn lines(&self) -> Vec<String> {
        let line = |instruction: &Instruction| {
            let operands: Vec<_> = (0..instruction.op_count()).map(|index| self.operand(instruction, index)).collect();
            format!("{} {}", mnemonic(instruction), operands.join(", ")).trim_end().to_owned()
        };
        self.instructions.iter().map(line).collect()
    }

    fn operand(&self, instruction: &Instruction, index: u32) -> String {
        let mask = if index == 0 { mask(instruction) } else { String::new() };
        format!("{}{}{mask}", self.bare_operand(instruction, index), conversion(instruction, index))
    }

    pub(crate) fn bare_operand(&self, instruction: &Instruction, index: u32) -> String {
        match instruction.op_kind(index) {
            OpKind::Register => name(instruction.op_register(index)),
            OpKind::NearBranch64 => format!("#{}", self.index_at(instruction.near_branch64())),
            OpKind::Memory => memory(instruction.memory_size().size() as u32 * 8, &self.address(instruction)),
            OpKind::Immediate32 if instruction.mnemonic() != Mnemonic::Mov => {
                (instruction.immediate32() as i32).to_string()
            }
            _ => (instruction.immediate(index) as i64).to_string(),
        }
    }

    fn address(&self, instruction: &Instruction) -> String {
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let (scale, displacement) = (instruction.memory_index_scale(), instruction.memory_displacement64());
        match (base, index) {
            (Register::RIP, _) if displacement < self.code_bytes => format!("#{}", self.index_at(displacement)),
            (Register::RIP, _) => format!("data+{}", displacement.wrapping_sub(self.data_start()) as i64),
            (_, Register::None) => format!("{}+{}", name(base), displacement as i64),
            _ => format!("{}+{}*{scale}+{}", name(base), name(index), displacement as i64),
        }
    }
}

pub(crate) fn name(register: Register) -> String {
    format!("{register:?}").to_lowercase()
}

pub(crate) fn mask(instruction: &Instruction) -> String {
    if instruction.has_op_mask() { format!("@{}", name(instruction.op_mask())) } else { String::new() }
}

/// IMCI's swizzle, broadcast or conversion, if it belongs to this operand.
pub(crate) fn conversion(instruction: &Instruction, index: u32) -> String {
    let last = |kind| (0..instruction.op_count()).rfind(|&operand| instruction.op_kind(operand) == kind);
    let name = format!("{:?}", instruction.mvex_reg_mem_conv()).replace("RegSwizzle", "").replace("MemConv", "");
    let applies = name != "None" && last(OpKind::Memory).or(last(OpKind::Register)) == Some(index);
    if applies { format!("~{}", name.to_lowercase()) } else { String::new() }
}

/// `lea` reaches no bits.
pub(crate) fn memory(bits: u32, address: &str) -> String {
    if bits == 0 { format!("[{address}]") } else { format!("m{bits}[{address}]") }
}

/// With every prefix and EVEX bit that changes what it does.
pub(crate) fn mnemonic(instruction: &Instruction) -> String {
    let modifiers = [
        (instruction.has_lock_prefix(), "lock "),
        (instruction.has_rep_prefix() || instruction.has_repne_prefix(), "rep "),
        (instruction.has_segment_prefix(), "segment "),
        (instruction.zeroing_masking(), "zeroing "),
        (instruction.is_mvex_eviction_hint(), "evicting "),
        (instruction.is_broadcast(), "broadcast "),
        (instruction.suppress_all_exceptions() || instruction.rounding_control() != RoundingControl::None, "rounding "),
    ];
    let modifiers: String = modifiers.into_iter().filter_map(|(present, word)| present.then_some(word)).collect();
    format!("{modifiers}{:?}", instruction.mnemonic()).to_lowercase()
}
