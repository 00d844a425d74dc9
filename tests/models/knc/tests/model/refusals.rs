//! The model faults where the card would or might, and says where and why.

use iced_x86::Code::{self, *};
use iced_x86::MvexRegMemConv::MemConvSint8;
use iced_x86::{EncodingKind, Mnemonic};
use scoria_model_knc::FaultKind::*;
use scoria_model_knc::{Access, Tally, scan};

use crate::rig::{Rig, assemble, converting, instance, masked};

#[test]
fn what_the_card_lacks_faults_and_is_found_by_the_scan() {
    let one = |instruction| assemble(&[instruction]).unwrap();
    let cases = [
        ("cmove", vec![0x0f, 0x44, 0xc1]),
        ("pause", vec![0xf3, 0x90]),
        ("mfence", vec![0x0f, 0xae, 0xf0]),
        ("tzcnt", vec![0xf3, 0x0f, 0xbc, 0xc1]),
        ("cmpxchg16b", vec![0x48, 0x0f, 0xc7, 0x0f]),
        ("prefetcht0", vec![0x0f, 0x18, 0x0f]),
        ("xorps", vec![0x0f, 0x57, 0xc0]),
        ("fucomi", vec![0xdb, 0xe9]),
        ("vpaddd", vec![0x62, 0xf1, 0x7d, 0x48, 0xfe, 0xc0]),
        ("undoc", one(masked(MVEX_Undoc_zmm_k1_zmmmt_512_66_0F38_W0_48, false, 0))),
        ("vpcmp", one(masked(MVEX_Vpcmpd_kr_k1_zmm_zmmmt_imm8, false, 3))),
        ("vcmp", one(masked(MVEX_Vcmpps_kr_k1_zmm_zmmmt_imm8, false, 8))),
        ("vaddps", one(converting(masked(MVEX_Vaddps_zmm_k1_zmm_zmmmt, true, 0), MemConvSint8))),
        // With the E bit; with an 8-bit displacement; into its own index.
        ("vpermd", vec![0x62, 0xf2, 0x79, 0x88, 0x36, 0xc0]),
        ("vcvtps2pd", vec![0x62, 0xf1, 0x78, 0x08, 0x5a, 0x47, 0x01]),
        ("", vec![0x62, 0xf2, 0x79, 0x09, 0x90, 0x04, 0x07]),
    ];
    let mut rig = Rig::card();
    for (name, bytes) in cases {
        let code = [&[0x90], &bytes[..]].concat();
        let address = rig.load(&code);
        let fault = rig.call(rig.data).unwrap_err();
        assert_eq!((fault.kind, fault.address), (Illegal, address + 1), "{fault}");
        assert!(fault.to_string().contains(name), "{fault}");
        assert_eq!(scan(&code, address).illegal[0], fault);
    }
}

#[test]
fn every_documented_form_runs() {
    let is_the_cards =
        |code: &Code| code.encoding() == EncodingKind::MVEX || format!("{code:?}").starts_with("VEX_KNC");
    // These would leave a barrier owing, or are not understood well enough to model.
    let is_left_out = |code: &Code| {
        matches!(code.mnemonic(), Mnemonic::Undoc | Mnemonic::Tzcnti | Mnemonic::Vmovnrngoaps | Mnemonic::Vmovnrngoapd)
    };
    let mut rig = Rig::card();
    for code in Code::values().filter(is_the_cards).filter(|code| !is_left_out(code)) {
        let Some(mut instruction) = instance(code, false, 0, |operand| operand) else { continue };
        if code.op_code().can_use_op_mask_register() {
            instruction = masked(code, false, 0);
        }
        rig.zmm(2).0.fill(0);
        assert_eq!(rig.run(&[instruction], rig.data), Ok(()), "{code:?}");
    }
}

#[test]
fn wild_addresses_and_broken_promises_are_named() {
    let cases: [(&[u8], _, &str); 8] = [
        (&[0x8b, 0x87, 0xfe, 0x0f, 0, 0], Unmapped, "`mov eax,[rdi+0FFEh]`"),
        (&[0xff, 0xd7], Unmapped, "is not executable"),
        (&[0x89, 0x05, 0, 0, 0, 0], Unmapped, "does not allow that"),
        (&[0xf0, 0xff, 0x47, 0x01], Misaligned, "not aligned to 4"),
        (&[0x31, 0xc9, 0xf7, 0xf1], Divide, "the divisor is zero"),
        (&[0x31, 0xdb], Contract, "has changed rbx"),
        // mov dword [rdi], 0x1f80; ldmxcsr [rdi]
        (&[0xc7, 0x07, 0x80, 0x1f, 0, 0, 0x0f, 0xae, 0x17], Illegal, "must stay 0x200000"),
        // vmovnrngoaps [rdi], zmm0
        (&[0x62, 0xf1, 0x7b, 0x88, 0x29, 0x07], Contract, "weakly ordered"),
    ];
    for (code, kind, words) in cases {
        let mut rig = Rig::card();
        rig.load(code);
        let fault = rig.call(rig.data).unwrap_err();
        assert!(fault.kind == kind && fault.to_string().contains(words), "{fault:?}");
    }
}

#[test]
fn scanning_zero_for_a_bit_does_not_keep_the_destination() {
    let mut rig = Rig::card();
    for opcode in [0xbc, 0xbd] {
        // mov eax, 127; bsf or bsr eax, edi
        rig.load(&[0xb8, 127, 0, 0, 0, 0x0f, opcode, 0xc7]);
        assert_ne!(rig.call(0), Ok(127));
        assert_eq!(rig.call(32), Ok(5));
    }
}

#[test]
fn remote_reads_are_counted_and_remote_locks_fault() {
    let mut rig = Rig::card();
    // mov [rdi], eax; mov rax, [rdi]; vmovaps zmm0, [rdi]
    rig.load(&[0x89, 0x07, 0x48, 0x8b, 0x07, 0x62, 0xf1, 0x78, 0x08, 0x28, 0x07]);
    rig.call(rig.data).unwrap();
    rig.lend_data(Access::READ | Access::WRITE | Access::REMOTE);
    rig.call(rig.data).unwrap();
    assert_eq!(rig.thread.tally(), Tally { instructions: 8, remote_reads: 2, remote_read_bytes: 72 });
    // lock inc dword [rdi], and xchg [rdi], eax
    for code in [&[0xf0, 0xff, 0x07][..], &[0x87, 0x07]] {
        rig.load(code);
        assert_eq!(rig.call(rig.data).unwrap_err().kind, RemoteLock);
    }
}
