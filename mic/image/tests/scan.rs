//! The executable is one that the card can load and run.

#![cfg(target_arch = "x86_64")]

use elf::ElfBytes;
use elf::abi::{EM_K10M, ET_EXEC, PF_W, PF_X, PT_DYNAMIC, PT_GNU_STACK, PT_INTERP, PT_TLS};
use elf::endian::LittleEndian;
use scoria_model_knc::scan_elf;

fn executable() -> &'static [u8] {
    scoria_mic_image::EXECUTABLE.unwrap_or_else(|reason| panic!("{reason}"))
}

fn parsed() -> ElfBytes<'static, LittleEndian> {
    ElfBytes::minimal_parse(executable()).unwrap()
}

#[test]
fn it_has_no_instruction_that_knights_corner_lacks() {
    let scan = scan_elf(executable()).unwrap();
    assert!(scan.illegal.is_empty(), "{:#?}", scan.illegal);
    assert!(scan.instructions > 5000);
}

#[test]
fn a_planted_cmov_is_found() {
    const CMOVE_RAX_RAX_AND_NOP: [u8; 5] = [0x48, 0x0f, 0x44, 0xc0, 0x90];
    let text = parsed().section_header_by_name(".text").unwrap().unwrap();
    let mut planted = executable().to_vec();
    // Over the call that the program starts with, which is as long.
    planted[(parsed().ehdr.e_entry - text.sh_addr + text.sh_offset) as usize..][..5]
        .copy_from_slice(&CMOVE_RAX_RAX_AND_NOP);
    let illegal = scan_elf(&planted).unwrap().illegal;
    assert!(illegal.len() == 1 && illegal[0].to_string().contains("cmov"), "{illegal:#?}");
}

#[test]
fn it_is_static_and_has_no_page_both_writable_and_executable() {
    let header = parsed().ehdr;
    assert_eq!((header.e_type, header.e_machine), (ET_EXEC, EM_K10M));
    let segments: Vec<_> = parsed().segments().unwrap().into_iter().collect();
    assert!(segments.iter().all(|segment| ![PT_INTERP, PT_DYNAMIC, PT_TLS].contains(&segment.p_type)));
    assert!(segments.iter().all(|segment| segment.p_flags & (PF_W | PF_X) != PF_W | PF_X));
    // Without it, the card's kernel makes every readable page executable.
    assert!(segments.iter().any(|segment| segment.p_type == PT_GNU_STACK));
}
