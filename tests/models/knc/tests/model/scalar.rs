//! Scalar instructions do what this host's processor does.

use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use fastrand::Rng;
use iced_x86::RflagsBits;
use iced_x86::{Code, EncodingKind, Instruction, InstructionInfoFactory, MemoryOperand, Mnemonic, OpKind, Register};
use scoria_model_knc::{Access, FaultKind, Processor, Thread};
use zerocopy::IntoBytes;

use crate::rig::{PAGE, Rig, assemble, displaced, instance, seeds};

const ON_THE_CARD: &[Mnemonic] = {
    use Mnemonic::*;
    &[
        Add, Adc, Sub, Sbb, Cmp, And, Or, Xor, Test, Inc, Dec, Neg, Not, Shl, Sal, Shr, Sar, Rol, Ror, Shld, Shrd, Bt,
        Bts, Btr, Btc, Bsf, Bsr, Bswap, Mul, Imul, Div, Idiv, Mov, Movzx, Movsx, Movsxd, Lea, Cbw, Cwde, Cdqe, Cwd,
        Cdq, Cqo, Xchg, Xadd, Cmpxchg, Movsb, Movsw, Movsd, Movsq, Stosb, Stosw, Stosd, Stosq, Stc, Clc, Seto, Setno,
        Setb, Setae, Sete, Setne, Setbe, Seta, Sets, Setns, Setp, Setnp, Setl, Setge, Setle, Setg,
    ]
};
const WITH_AVX512: &[Mnemonic] = {
    use Mnemonic::*;
    &[Shlx, Shrx, Sarx, Blsr, Popcnt, Lzcnt, Tzcnt, Cmovb, Cmove, Cmovne, Cmovbe, Cmovl, Cmovge, Cmovg, Cmova]
};
/// The data page holds sixteen registers, two numbers whose sum sets the flags, and then the flags.
const ADDENDS: i64 = 128;
const FLAGS: [(u32, Code); 5] = [
    (RflagsBits::CF, Code::Setb_rm8),
    (RflagsBits::OF, Code::Seto_rm8),
    (RflagsBits::ZF, Code::Sete_rm8),
    (RflagsBits::SF, Code::Sets_rm8),
    (RflagsBits::PF, Code::Setp_rm8),
];
const FLAGS_OUT: usize = 144;
const OPERAND: u64 = PAGE / 2;

/// Loads all registers but `rsp` from the data page, runs `body`, and stores them and the flags.
fn surround(body: &[Instruction]) -> Vec<Instruction> {
    use Register::*;
    let field = |offset: i64| MemoryOperand::with_base_displ(RDI, offset);
    let slot = |register: Register| field(8 * register.number() as i64);
    let others = || (0..16_u32).map(|number| RAX + number).filter(|register| ![RSP, RDI].contains(register));
    let saved = [RBX, RBP, R12, R13, R14, R15, RDI];
    let mut code = Vec::from(saved.map(|register| Instruction::with1(Code::Push_r64, register)));
    code.push(Instruction::with2(Code::Mov_r64_rm64, RAX, field(ADDENDS)));
    code.push(Instruction::with2(Code::Add_r64_rm64, RAX, field(ADDENDS + 8)));
    code.extend(others().chain([RDI]).map(|register| Instruction::with2(Code::Mov_r64_rm64, register, slot(register))));
    code.extend(body.iter().copied().map(Ok));
    code.push(Instruction::with2(Code::Xchg_rm64_r64, MemoryOperand::with_base(RSP), RDI));
    code.extend(others().map(|register| Instruction::with2(Code::Mov_rm64_r64, slot(register), register)));
    code.extend((FLAGS_OUT as i64..).zip(FLAGS).map(|(offset, (_, set))| Instruction::with1(set, field(offset))));
    code.extend([Instruction::with1(Code::Pop_rm64, slot(RDI)), Ok(Instruction::with(Code::Cld))]);
    code.extend(saved[..6].iter().rev().map(|&register| Instruction::with1(Code::Pop_r64, register)));
    code.into_iter().map(Result::unwrap).collect()
}

fn edgy(rng: &mut Rng) -> u64 {
    let near_power =
        (1_u64 << rng.choice([0, 5, 6, 7, 8, 15, 16, 31, 32, 63]).unwrap()).wrapping_add_signed(rng.i64(-2..=1));
    [rng.u64(..), rng.u64(..) >> rng.u32(..64), near_power, !near_power][rng.usize(..4)]
}

/// Says whether the case could be compared.
fn compare(rig: &mut Rig, code: Code, rng: &mut Rng) -> bool {
    use Mnemonic::*;
    let (mnemonic, is_byte) =
        (code.mnemonic(), |operand: u32| format!("{:?}", code.op_code().op_kind(operand)).starts_with("r8"));
    let in_memory = rng.bool() || matches!(mnemonic, Xadd | Cmpxchg);
    let Some(mut instruction) =
        instance(code, in_memory, edgy(rng), |operand| rng.u32(..if is_byte(operand) { 20 } else { 16 }))
    else {
        return false;
    };
    let mut values = [(); 18].map(|()| edgy(rng));
    let mut body = Vec::new();
    if instruction.is_string_instruction() {
        (values[1], values[6], values[7]) =
            (rng.u64(..20), rig.data + OPERAND + rng.u64(..40), rig.data + OPERAND + rng.u64(..40));
        instruction.set_has_rep_prefix(rng.bool());
        body.extend(rng.bool().then(|| Instruction::with(Code::Std)));
    } else if instruction.memory_base() == Register::RDI {
        instruction = displaced(instruction, 8 * rng.i64(-20..20));
        instruction.set_memory_index(Register::R9);
        instruction.set_memory_index_scale(1 << rng.u32(..4));
        instruction.set_has_lock_prefix(code.op_code().can_use_lock_prefix() && rng.bool());
        (values[7], values[9]) = (rig.data + OPERAND, (8 * rng.i64(-4..4)) as u64);
        if matches!(mnemonic, Bt | Bts | Btr | Btc) && instruction.op1_kind() == OpKind::Register {
            instruction.set_op1_register(instruction.op1_register() - instruction.op1_register().number() as u32);
            values[0] = rng.i64(-3000..3000) as u64;
        }
    }
    if matches!(mnemonic, Div | Idiv) && rng.bool() {
        values[2] = 0;
    }
    body.push(instruction);
    let uses_stack = InstructionInfoFactory::new()
        .info(&instruction)
        .used_registers()
        .iter()
        .any(|used| used.register().full_register() == Register::RSP);
    let Some(bytes) = assemble(&surround(&body)).filter(|_| !uses_stack) else { return false };
    rig.load(&bytes);
    rig.memory().as_chunks_mut().0.iter_mut().for_each(|word| *word = edgy(rng).to_le_bytes());
    if mnemonic == Cmpxchg && rng.bool() {
        rig.memory().as_chunks_mut().0.fill(values[0].to_le_bytes());
    }
    rig.memory()[..size_of_val(&values)].copy_from_slice(values.as_bytes());
    // SAFETY: the host has the instruction, and the model has shown that it stays in the page and does not trap.
    let mut results = match unsafe { rig.on_both() } {
        Err(fault) if fault.kind == FaultKind::Divide => return false,
        results => results.unwrap(),
    };
    if matches!(mnemonic, Bsf | Bsr) && results.iter().all(|data| data[FLAGS_OUT + 2] == 1) {
        return false;
    }
    for (place, (flag, _)) in (FLAGS_OUT..).zip(FLAGS) {
        results.iter_mut().filter(|_| instruction.rflags_undefined() & flag != 0).for_each(|data| data[place] = 0);
    }
    let [modelled, real] =
        results.each_ref().map(|data| data.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)));
    let difference = modelled.zip(real).enumerate().find(|(_, (modelled, real))| modelled != real);
    assert!(difference.is_none(), "`{instruction}` on {values:x?}: (word, (model, host)) is {difference:x?}");
    true
}

fn compare_every_form(processor: Processor, mnemonics: &[Mnemonic]) {
    let is_wanted = |code: &Code| {
        let (form, name) = (code.op_code(), format!("{code:?}"));
        // Compilers have no use for the 16-bit forms of these, some of whose results are undefined.
        let is_odd = ["Shld_rm16", "Shrd_rm16", "Bswap_r16"].iter().any(|odd| name.starts_with(odd))
            || name.starts_with("Cmov") && name.contains("16");
        let is_general = matches!(form.encoding(), EncodingKind::Legacy | EncodingKind::VEX)
            && !name.contains("KNC")
            && !name.contains("xmm");
        mnemonics.contains(&code.mnemonic())
            && form.mode64()
            && is_general
            && !is_odd
            && instance(*code, false, 0, |_| 0).is_some()
    };
    for code in Code::values().filter(is_wanted) {
        let mut rig = Rig::new(processor);
        let rng = &mut Rng::with_seed(seeds(1).start);
        let compared = (0..seeds(60).count().max(60)).filter(|_| compare(&mut rig, code, rng)).count();
        assert!(compared >= 5, "{code:?} was compared {compared} times");
    }
}

#[test]
fn the_cards_instructions_agree_with_the_host() {
    compare_every_form(Processor::KnightsCorner, ON_THE_CARD);
}

#[test]
fn later_instructions_agree_with_the_host() {
    compare_every_form(Processor::Avx512, WITH_AVX512);
}

#[test]
fn locked_sums_of_several_threads_lose_nothing_and_every_instruction_counts() {
    const ROUNDS: u64 = 200_000;
    let mut rig = Rig::card();
    // again: lock inc qword [rdi]; dec rsi; jne again
    let code = rig.load(&[0xf0, 0x48, 0xff, 0x07, 0x48, 0xff, 0xce, 0x75, 0xf7]);
    let total = AtomicU64::new(0);
    let address = total.as_ptr() as u64;
    // SAFETY: only atomics touch the word, and it outlives the threads.
    unsafe { rig.space.lend(address..address + 8, Access::READ | Access::WRITE) };
    let space = &rig.space;
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let mut thread = Thread::new(space);
                thread.call(code, &[address, ROUNDS]).unwrap();
                assert_eq!(thread.tally().instructions, 3 * ROUNDS + 1);
            });
        }
    });
    assert_eq!(total.load(Ordering::Relaxed), 4 * ROUNDS);
}
