//! What the hardware forbids, and would answer with wrong results or a hang.

use super::{
    Condition, Function, Instruction, Opcode, Operand, Place, Predicate, REGISTER_BYTES, REGISTERS, Rule, Type,
    lanes_of, require,
};
use crate::Part;

/// Checks one instruction against every rule that needs no run-time value.
pub(crate) fn check(part: Part, instruction: &Instruction) -> Result<(), Rule> {
    controls(part, instruction)?;
    if instruction.opcode.is_branch() {
        return branch(instruction);
    }
    if instruction.envelope.is_some() || instruction.opcode == Opcode::Nop {
        return Ok(());
    }
    types(part, instruction)?;
    operation(part, instruction)?;
    instruction.all_operands().try_for_each(|operand| extent(instruction, operand))?;
    halves(instruction)?;
    if instruction.source_count == 3 {
        return three_sources(instruction);
    }
    instruction.sources().iter().try_for_each(|source| source_region(instruction, source))?;
    destination_region(instruction)?;
    mixed_floats(instruction)?;
    if part == Part::Broxton { low_power_regions(instruction) } else { Ok(()) }
}

fn controls(part: Part, instruction: &Instruction) -> Result<(), Rule> {
    let lanes = &instruction.lanes;
    require!(part != Part::IceLake || !instruction.align16, "Gen11 has no Align16");
    require!(lanes.first.is_multiple_of(lanes.count), "the first lane must be a multiple of the execution size");
    if lanes.predicate != Predicate::Always || instruction.condition.is_some() {
        let in_register = (lanes.flag_bit - lanes.first) % 32 + lanes.first;
        require!(in_register + lanes.count <= 32, "the flag bits run past the end of their register");
    }
    require!(
        instruction.switches_thread || instruction.all_operands().all(|operand| operand.place != Place::Control),
        "an instruction that names cr0 must switch threads"
    );
    Ok(())
}

fn branch(instruction: &Instruction) -> Result<(), Rule> {
    use Opcode::*;
    let (opcode, lanes) = (instruction.opcode, &instruction.lanes);
    require!(!instruction.saturate, "a branch cannot saturate");
    require!(opcode != Jmpi || lanes.count == 1, "jmpi has an execution size of 1");
    require!(
        !matches!(opcode, Else | Endif) || lanes.predicate == Predicate::Always,
        "else and endif cannot be predicated"
    );
    require!(opcode != While || instruction.jip <= 0, "while jumps backward");
    require!(
        !matches!(opcode, If | Else | Endif | Break | Cont | Halt) || instruction.jip > 0,
        "this branch's JIP must lead forward"
    );
    require!(
        !matches!(opcode, If | Else | Break | Cont | Halt) || instruction.uip >= instruction.jip,
        "JIP must not lead past UIP"
    );
    if matches!(opcode, Call | Calla | Ret) {
        let link = if opcode == Ret { &instruction.operands[0] } else { &instruction.destination };
        require!(
            link.place == Place::General && link.ty.is_dword() && link.start.is_multiple_of(8),
            "a return address is an aligned pair of dwords in a general register"
        );
    }
    Ok(())
}

fn types(part: Part, instruction: &Instruction) -> Result<(), Rule> {
    let (opcode, sources, result) = (instruction.opcode, instruction.sources(), instruction.destination.ty);
    let float = sources[0].ty.is_float();
    require!(sources.iter().all(|source| source.place != Place::Null), "a source cannot be null");
    require!(sources.iter().all(|source| source.ty.is_float() == float), "integer and float sources cannot be mixed");
    require!(if float { opcode.takes_floats() } else { opcode.takes_integers() }, "the opcode does not take this type");
    require!(opcode.takes_floats() || !result.is_float(), "the opcode cannot write a float");
    let has = |test: fn(Type) -> bool| instruction.all_operands().any(|operand| test(operand.ty));
    if part == Part::IceLake {
        require!(!has(|ty| ty.bytes() == 8), "Gen11 has no 64-bit types");
        require!(
            sources[1..].iter().all(|source| source.ty.bytes() > 1),
            "on Gen11 only the first source may be bytes"
        );
    }
    let narrow = |ty: Type| ty.bytes() == 1 || ty == Type::Hf;
    require!(
        sources
            .iter()
            .all(|source| { !(narrow(source.ty) && result.bytes() == 8 || narrow(result) && source.ty.bytes() == 8) }),
        "nothing converts directly between 64-bit types and bytes or halves"
    );
    require!(
        sources.iter().all(|source| (source.ty == Type::Df) == (sources[0].ty == Type::Df)),
        "double and narrower float sources cannot be mixed"
    );
    require!(
        sources.len() == 1 || sources.iter().all(|source| !source.is_constant() || source.ty.bytes() < 8),
        "only a lone source may be a 64-bit immediate"
    );
    Ok(())
}

fn is_dword_product(instruction: &Instruction) -> bool {
    instruction.opcode == Opcode::Mul && instruction.sources().iter().all(|source| source.ty.is_dword())
}

fn operation(part: Part, instruction: &Instruction) -> Result<(), Rule> {
    use Opcode::*;
    let (opcode, sources, destination) = (instruction.opcode, instruction.sources(), &instruction.destination);
    let gen11 = part == Part::IceLake;
    let modified = sources.iter().any(Operand::is_modified);
    let predicated = instruction.lanes.predicate != Predicate::Always;
    let all = |test: fn(Type) -> bool| instruction.all_operands().all(|operand| test(operand.ty));
    match opcode {
        Rol | Ror => require!(gen11, "rotation needs Gen11"),
        Lrp => require!(!gen11 && all(|ty| ty == Type::F), "lrp needs Gen9 and single precision"),
        Cmp | Cmpn => require!(instruction.condition.is_some(), "a comparison needs a conditional modifier"),
        Csel => require!(
            instruction.condition.is_some() && (gen11 || all(Type::is_float)),
            "csel needs a condition and floats"
        ),
        Sel => require!(predicated != instruction.condition.is_some(), "sel takes either a predicate or a condition"),
        Mad => require!(gen11 || all(Type::is_float), "integer mad needs Gen11"),
        Bfrev | Bfe | Bfi1 | Bfi2 | Fbh | Fbl | Addc | Subb => {
            require!(destination.ty.is_dword() && instruction.execution_bytes() <= 4, "the opcode works on dwords");
            require!(!modified, "the opcode takes no source modifiers");
        }
        Cbit | Lzd | Avg | Mach => require!(all(|ty| ty.bytes() <= 4), "the opcode takes no 64-bit type"),
        Wait => require!(sources[0].place == Place::Notification, "wait names a notification register"),
        _ => {}
    }
    if opcode.is_logic() {
        require!(sources.iter().all(|source| !source.absolute), "logic takes no absolute values");
        require!(!instruction.saturate, "logic cannot saturate");
    }
    if matches!(opcode, Mach | Addc | Subb) {
        require!(instruction.size() <= 8, "the accumulator holds eight dwords");
        require!(
            opcode == Mach || instruction.writes_accumulator,
            "a carry or borrow needs accumulator writes enabled"
        );
    }
    if opcode == Mul && !sources[0].ty.is_float() {
        require!(sources.iter().all(|source| source.ty.bytes() <= 4), "mul takes no 64-bit integer source");
        require!(sources[0].ty.is_dword() || !sources[1].ty.is_dword(), "a product's dword must be its first source");
        require!(
            !sources[0].ty.is_dword() || !instruction.saturate && instruction.condition.is_none(),
            "a dword product takes neither saturation nor a conditional modifier"
        );
        // Broxton has it under the rules for 64-bit regions.
        require!(!gen11 || !is_dword_product(instruction), "Gen11 has no 32x32-bit multiply");
    }
    if opcode == Mad && !sources[0].ty.is_float() {
        require!(!sources[1].ty.is_dword() || !sources[2].ty.is_dword(), "Gen11 has no 32x32-bit multiply");
    }
    require!(
        instruction.condition != Some(Condition::Overflow) || !sources[0].ty.is_float(),
        "overflow of floats is not modelled"
    );
    instruction.function.map_or(Ok(()), |function| math(instruction, function))
}

fn math(instruction: &Instruction, function: Function) -> Result<(), Rule> {
    let (destination, size) = (&instruction.destination, instruction.size());
    for operand in instruction.all_operands() {
        require!(operand.place != Place::Accumulator && !operand.is_indirect(), "math takes plain registers");
        if function.is_integer() {
            require!(operand.ty.is_dword() || operand.is_constant(), "integer division works on dwords");
            require!(!operand.is_modified(), "integer division takes no source modifiers");
            require!(size <= 8, "integer division is SIMD8 at most");
        } else {
            require!(operand.ty.is_float(), "this function works on floats");
            require!(operand.ty != Type::Df || function.is_macro(), "this function has no double precision");
            require!(operand.ty != Type::Hf || size <= 8, "half-precision math is SIMD8 at most");
        }
    }
    let register = |lane| destination.offset(lane) / REGISTER_BYTES;
    require!(
        destination.registers(size) == 1 || register(size / 2 - 1) != register(size / 2),
        "math must split its writes evenly between two registers"
    );
    Ok(())
}

/// An operand is aligned, and lies within two registers that exist.
fn extent(instruction: &Instruction, operand: &Operand) -> Result<(), Rule> {
    let size = instruction.size();
    let file_bytes = match operand.place {
        Place::Immediate(_) | Place::Vector(_) => return Ok(()),
        Place::Indirect { word, address_per_row, .. } => {
            let words = if address_per_row { size.div_ceil(operand.width) } else { 1 };
            require!(word + words <= 16, "a0 has sixteen addresses");
            require!(size * operand.ty.bytes() <= 2 * REGISTER_BYTES, "an operand spans at most two registers");
            return Ok(());
        }
        Place::Null => {
            require!(
                size * instruction.execution_bytes() <= 2 * REGISTER_BYTES,
                "an operand spans at most two registers"
            );
            return Ok(());
        }
        Place::General => REGISTERS * REGISTER_BYTES,
        Place::Accumulator if operand.ty.is_dword() && operand.start < REGISTER_BYTES && size <= 8 => REGISTER_BYTES,
        Place::Accumulator => 2 * REGISTER_BYTES,
        Place::Address => REGISTER_BYTES,
        Place::Flag => 8,
        Place::ChannelEnable | Place::InstructionPointer => 4,
        Place::State | Place::Control | Place::Notification | Place::Timestamp => 16,
    };
    require!(operand.start.is_multiple_of(operand.ty.bytes()), "an operand must be aligned to its type");
    require!(operand.registers(size) <= 2, "an operand spans at most two registers");
    require!(
        (0..size).all(|lane| operand.offset(lane) + operand.ty.bytes() <= file_bytes),
        "an operand runs past the end of its register file"
    );
    Ok(())
}

/// The hardware writes the first register of two before it reads the sources for the second.
fn halves(instruction: &Instruction) -> Result<(), Rule> {
    let (destination, size) = (&instruction.destination, instruction.size());
    if destination.place != Place::General || destination.registers(size) == 1 {
        return Ok(());
    }
    let overlap = |source: &Operand, written: usize, read: usize| {
        let (written, read) = (destination.offset(written), source.offset(read));
        written < read + source.ty.bytes() && read < written + destination.ty.bytes()
    };
    for source in instruction.sources().iter().filter(|source| source.place == Place::General) {
        let near = source.start.abs_diff(destination.start) < 2 * REGISTER_BYTES;
        // Intel's compiler widens a register of words in place, so such a source is read only once.
        let read_once = source.registers(size) == 1 && source.offset(1) != source.offset(0);
        require!(
            !near
                || read_once
                || !(0..size / 2).any(|written| (size / 2..size).any(|read| overlap(source, written, read))),
            "the first half of the destination overwrites what the second half reads"
        );
    }
    Ok(())
}

fn three_sources(instruction: &Instruction) -> Result<(), Rule> {
    let destination = &instruction.destination;
    if !instruction.align16 {
        return Ok(());
    }
    for operand in instruction.all_operands() {
        require!(!operand.is_scalar() || operand.ty != Type::Df, "a 64-bit source cannot be replicated");
        require!(
            operand.is_scalar() || operand.start.is_multiple_of(16) || lanes_of(instruction.lanes.written).count() == 1,
            "an Align16 operand starts on 16 bytes"
        );
    }
    require!(
        instruction.size() <= 8
            || instruction.sources().iter().all(|source| source.ty == destination.ty || !source.ty.is_float()),
        "mixed precision in Align16 is SIMD8 at most"
    );
    Ok(())
}

fn source_region(instruction: &Instruction, source: &Operand) -> Result<(), Rule> {
    let Operand { vertical, width, horizontal, .. } = *source;
    let (size, destination) = (instruction.size(), &instruction.destination);
    if let Place::Vector(_) = source.place {
        require!(destination.start.is_multiple_of(16), "a vector immediate's destination starts on 16 bytes");
        require!(
            destination.horizontal * destination.ty.bytes() == source.ty.bytes(),
            "a vector immediate's destination has the stride of its elements"
        );
    }
    if source.is_constant() {
        return Ok(());
    }
    if instruction.align16 {
        require!(matches!(vertical, 0 | 2 | 4), "an Align16 vertical stride is 0, 2 or 4");
        return Ok(());
    }
    require!(width <= size, "the width exceeds the execution size");
    require!(width != 1 || horizontal == 0, "a width of 1 needs a horizontal stride of 0");
    if matches!(source.place, Place::Indirect { address_per_row: true, .. }) {
        return Ok(());
    }
    require!(
        width != size || horizontal == 0 || vertical == width * horizontal,
        "a single row's vertical stride is its width times its horizontal stride"
    );
    require!(size != 1 || vertical == 0, "a single element has strides of 0");
    require!(vertical != 0 || horizontal != 0 || width == 1, "strides of 0 need a width of 1");
    let register = |lane| source.offset(lane) / REGISTER_BYTES;
    require!(
        (0..size).step_by(width).all(|row| register(row) == register(row + width - 1)),
        "a row crosses from one register to the next"
    );
    Ok(())
}

fn has_mixed_floats(instruction: &Instruction) -> bool {
    [Type::F, Type::Hf].iter().all(|&ty| instruction.all_operands().any(|operand| operand.ty == ty))
}

fn destination_region(instruction: &Instruction) -> Result<(), Rule> {
    let destination = &instruction.destination;
    let (bytes, stride) = (destination.ty.bytes(), destination.horizontal);
    if destination.place != Place::Null {
        require!(stride != 0, "a destination's stride cannot be 0");
        require!(!instruction.align16 || stride == 1, "an Align16 destination is packed");
    }
    if instruction.size() == 1 {
        return Ok(());
    }
    let raw_bytes = bytes == 1 && instruction.opcode == Opcode::Mov && instruction.is_raw();
    if bytes == 1 && stride == 1 {
        require!(raw_bytes, "only a raw mov writes packed bytes");
        return Ok(());
    }
    let converts = |half: Type, other: Type| half == Type::Hf && !other.is_float();
    if instruction
        .sources()
        .iter()
        .any(|source| converts(source.ty, destination.ty) || converts(destination.ty, source.ty))
    {
        require!(
            stride * bytes == 4 && destination.start.is_multiple_of(4),
            "a conversion between integers and halves writes one aligned dword apart"
        );
    }
    let execution = instruction.execution_bytes();
    if execution > bytes && !has_mixed_floats(instruction) {
        // Intel's compiler also spaces bytes that were computed as words a dword apart.
        let spaced_bytes = bytes == 1 && stride == 4;
        require!(
            raw_bytes || spaced_bytes || stride * bytes == execution,
            "a narrow destination has the stride of the execution type"
        );
        require!(
            destination.start % execution <= usize::from(bytes == 1),
            "a narrow destination is aligned to the execution type"
        );
    }
    Ok(())
}

fn mixed_floats(instruction: &Instruction) -> Result<(), Rule> {
    if !has_mixed_floats(instruction) {
        return Ok(());
    }
    let (destination, sources, size) = (&instruction.destination, instruction.sources(), instruction.size());
    require!(!sources.iter().any(Operand::is_indirect), "mixed precision takes no indirect source");
    require!(size <= 8 || destination.ty != Type::F, "mixed precision with a single-precision result is SIMD8 at most");
    require!(
        instruction.opcode != Opcode::Math
            || sources.iter().all(|source| source.ty != Type::Hf || source.horizontal > 1),
        "mixed-precision math needs strided halves"
    );
    if destination.ty == Type::Hf && size > 1 {
        let accumulates =
            instruction.opcode == Opcode::Mac || sources.iter().any(|source| source.place == Place::Accumulator);
        let packed = destination.horizontal == 1 && destination.start.is_multiple_of(16) && size <= 8 && !accumulates;
        require!(
            destination.horizontal == 2 || packed,
            "mixed precision writes halves a dword apart, or packs at most eight on 16 bytes"
        );
    }
    Ok(())
}

/// Broxton's narrow 64-bit unit, which also does 32x32-bit products, cannot move data between lanes.
fn low_power_regions(instruction: &Instruction) -> Result<(), Rule> {
    let destination = &instruction.destination;
    if !is_dword_product(instruction) && instruction.all_operands().all(|operand| operand.ty.bytes() < 8) {
        return Ok(());
    }
    let what = "on Broxton, a 64-bit operation or 32x32-bit multiply";
    require!(!instruction.controls_dependencies, "{what} takes no dependency control");
    require!(
        instruction
            .all_operands()
            .all(|operand| operand.is_constant() || matches!(operand.place, Place::General | Place::Null))
            && !instruction.writes_accumulator
            && instruction.opcode != Opcode::Mac,
        "{what} takes neither indirect nor architecture registers"
    );
    for source in instruction.sources().iter().filter(|source| !source.is_scalar() && !instruction.align16) {
        let stride = source.horizontal * source.ty.bytes();
        require!(source.vertical == source.width * source.horizontal, "{what} needs rows that follow one another");
        require!(
            stride.is_multiple_of(8) && stride == destination.horizontal * destination.ty.bytes(),
            "{what} needs equal strides of whole qwords"
        );
        require!(
            source.start % REGISTER_BYTES == destination.start % REGISTER_BYTES,
            "{what} needs equal offsets in source and destination"
        );
    }
    Ok(())
}
