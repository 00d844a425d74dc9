//! What a C library would bring: the entry point, the end of a panic, and the functions that compilers call.

use core::arch::global_asm;
use core::fmt::Write;

use scoria_os_linux::card;

use crate::console::ERRORS;

#[panic_handler]
fn panic(panic: &core::panic::PanicInfo) -> ! {
    _ = writeln!({ ERRORS }, "scoria-mic: {panic}");
    card::exit(101)
}

extern "sysv64" fn start() -> ! {
    // SAFETY: the process has just begun, and has no C library.
    unsafe { crate::main() }
}

global_asm!(
    ".globl _start, rust_eh_personality, memcpy, memmove, memset, memcmp, bcmp, strlen",
    "_start:",
    "call {start}",
    // The prebuilt `core` names it, though nothing here unwinds.
    "rust_eh_personality:",
    "ud2",
    // Copies backwards only if the destination starts inside the source.
    "memmove:",
    "mov rax, rdi",
    "sub rax, rsi",
    "cmp rax, rdx",
    "jae memcpy",
    "mov rax, rdi",
    "2:",
    "cmp rdx, 8",
    "jb 3f",
    "sub rdx, 8",
    "mov rcx, [rsi + rdx]",
    "mov [rdi + rdx], rcx",
    "jmp 2b",
    "3:",
    "sub rdx, 1",
    "jb 4f",
    "mov cl, [rsi + rdx]",
    "mov [rdi + rdx], cl",
    "jmp 3b",
    "4:",
    "ret",
    // The card has no fast strings: a repeat costs the same for a word as for a byte.
    "memcpy:",
    "mov rax, rdi",
    "mov rcx, rdx",
    "shr rcx, 3",
    "rep movsq",
    "mov ecx, edx",
    "and ecx, 7",
    "rep movsb",
    "ret",
    "memset:",
    "mov r8, rdi",
    "movzx esi, sil",
    "movabs rax, 0x0101010101010101",
    "imul rax, rsi",
    "mov rcx, rdx",
    "shr rcx, 3",
    "rep stosq",
    "mov ecx, edx",
    "and ecx, 7",
    "rep stosb",
    "mov rax, r8",
    "ret",
    "memcmp:",
    "bcmp:",
    "xor eax, eax",
    "2:",
    "sub rdx, 1",
    "jb 3f",
    "movzx eax, byte ptr [rdi]",
    "movzx ecx, byte ptr [rsi]",
    "inc rdi",
    "inc rsi",
    "sub eax, ecx",
    "jz 2b",
    "3:",
    "ret",
    "strlen:",
    "mov rax, -1",
    "2:",
    "inc rax",
    "cmp byte ptr [rdi + rax], 0",
    "jne 2b",
    "ret",
    start = sym start,
);
