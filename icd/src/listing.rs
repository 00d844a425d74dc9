//! A compiled kernel as text and figures, for `scoria compile` and for `VK_KHR_pipeline_executable_properties`.

use core::fmt::Write;

use iced_x86::{Decoder, DecoderOptions, Formatter, IntelFormatter};
use scoria_core::abi::{Isa, gen9};
use scoria_core::pipeline::Kernel;

/// A name, what it means, and a figure.
pub type Statistic = (&'static str, &'static str, u64);

pub fn statistics(Kernel { code, info, stats, .. }: &Kernel, isa: Isa) -> [Statistic; 8] {
    let launch = matches!(isa, Isa::Gen9(_)).then(|| gen9::Launch::of(code)).flatten();
    let scratch_bytes = launch.map_or(info.scratch_bytes, |launch| launch.header.scratch_bytes.into());
    [
        ("lanes", "Invocations that run together", stats.lanes.into()),
        ("ir_instructions", "Instructions of the IR, once lowered", stats.ir_instructions.into()),
        ("machine_instructions", "Instructions of the machine code", stats.machine_instructions.into()),
        ("spills", "Values that are kept in memory for want of a register", stats.spills.into()),
        ("reloads", "Instructions that only bring a value back into a register", stats.reloads.into()),
        ("code_bytes", "Size of the instructions", stats.code_bytes.into()),
        ("constant_bytes", "Size of the data that follows them", code.len() as u64 - u64::from(stats.code_bytes)),
        ("scratch_bytes", "Memory that each thread needs to run it", scratch_bytes),
    ]
}

/// Of code for one of the three x86 targets, in Intel's syntax.
pub fn disassemble(kernel: &Kernel, isa: Isa) -> String {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    let mut text = String::new();
    let dialect = if isa == Isa::Imci { DecoderOptions::KNC } else { DecoderOptions::NONE };
    for instruction in Decoder::new(64, &kernel.code[..kernel.stats.code_bytes as usize], dialect) {
        _ = write!(text, "{:6x}:  ", instruction.ip());
        formatter.format(&instruction, &mut text);
        text.push('\n');
    }
    text
}
