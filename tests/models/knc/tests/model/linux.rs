//! Small executables see the kernel that the card has.

use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;

use libc::*;
use scoria_model_knc::linux::{Counters, Launch, Machine, execute};
use scoria_model_knc::{Fault, scan_elf};
use zerocopy::IntoBytes;

const CODE: u64 = 0x40_0000;
/// Holds each call's result, and from its middle whatever a test likes.
const DATA: u64 = 0x50_0000;
const SCRATCH: u64 = DATA + 2048;
const ELSEWHERE: u64 = 0x60_0000;
const HEADERS_BYTES: u64 = 64 + 3 * 56;
const MEMORY_BYTES: u64 = 1 << 20;
const READ_WRITE: u64 = (PROT_READ | PROT_WRITE) as u64;
const ANONYMOUS: u64 = (MAP_PRIVATE | MAP_ANONYMOUS) as u64;

#[derive(Default)]
struct Program {
    code: Vec<u8>,
    results: u64,
}

impl Program {
    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.code.extend(bytes);
        self
    }

    /// Keeps no result.
    fn quiet_call(mut self, number: i64, arguments: &[u64]) -> Self {
        // mov to rdi, rsi, rdx, r10, r8 and r9
        let loads = [[0x48, 0xbf], [0x48, 0xbe], [0x48, 0xba], [0x49, 0xba], [0x49, 0xb8], [0x49, 0xb9]];
        for (index, load) in loads.into_iter().enumerate() {
            self = self.bytes(&load).bytes(arguments.get(index).unwrap_or(&0).as_bytes());
        }
        self.bytes(&[0x48, 0xb8]).bytes(number.as_bytes()).bytes(&[0x0f, 0x05])
    }

    fn call(self, number: i64, arguments: &[u64]) -> Self {
        self.quiet_call(number, arguments).keep_rax()
    }

    fn keep_rax(mut self) -> Self {
        self.results += 1;
        let address = DATA + 8 * (self.results - 1);
        self.bytes(&[0x48, 0xa3]).bytes(address.as_bytes())
    }

    fn keep_word_at(self, address: u64) -> Self {
        self.bytes(&[0x48, 0xa1]).bytes(address.as_bytes()).keep_rax()
    }

    fn store(self, address: u64, value: u64) -> Self {
        self.bytes(&[0x48, 0xb8]).bytes(value.as_bytes()).bytes(&[0x48, 0xa3]).bytes(address.as_bytes())
    }

    fn map(self, flags: i32) -> Self {
        self.quiet_call(SYS_mmap, &[ELSEWHERE, 4096, READ_WRITE, (MAP_ANONYMOUS | MAP_FIXED | flags) as u64])
    }

    /// Runs `child`, which must not end by running on, if the last call gave zero.
    fn in_child(self, child: Self) -> Self {
        self.bytes(&[0x48, 0x85, 0xc0, 0x0f, 0x85]).bytes((child.code.len() as u32).as_bytes()).bytes(&child.code)
    }

    /// At its end it prints its results and exits.
    fn executable(self, machine: u16) -> Vec<u8> {
        let printed = 8 * self.results;
        let code = self.quiet_call(SYS_write, &[1, DATA, printed]).quiet_call(SYS_exit_group, &[0]).code;
        let segment = |kind: u32, flags: u32, offset: u64, address: u64, sizes: [u64; 2]| {
            [u64::from(flags) << 32 | u64::from(kind), offset, address, address, sizes[0], sizes[1], 4096]
        };
        let segments = [
            segment(PT_LOAD, PF_R | PF_X, HEADERS_BYTES, CODE + HEADERS_BYTES, [code.len() as u64; 2]),
            segment(PT_LOAD, PF_R | PF_W, 0, DATA, [0, 4096]),
            segment(PT_GNU_STACK, PF_R | PF_W, 0, 0, [0, 0]),
        ];
        let parts: [&[u8]; 6] = [
            b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0",
            &[ET_EXEC, machine, 1, 0].map(u16::to_le_bytes).concat(),
            &[CODE + HEADERS_BYTES, 64, 0].map(u64::to_le_bytes).concat(),
            &[0, 0, 64, 56, 3, 64, 0, 0].map(u16::to_le_bytes).concat(),
            segments.as_bytes(),
            &code,
        ];
        parts.concat()
    }

    fn run(self) -> (ExitStatus, Vec<u8>) {
        let elf = self.executable(181);
        // This also builds the decoder's tables, which another thread might otherwise be doing at the fork.
        scan_elf(&elf).unwrap();
        let _ = iced_x86::Instruction::default().to_string();
        let (mut reader, writer) = io::pipe().unwrap();
        let (mut status, mut output) = (0, Vec::new());
        // SAFETY: the child becomes the guest, and never returns to the test.
        unsafe {
            let child = fork();
            if child == 0 {
                dup2(writer.as_raw_fd(), 1);
                close_range(3, u32::MAX, 0);
                alarm(30);
                _ = execute(&elf, &launch(), Arc::new(Card::default()));
                _exit(126);
            }
            drop(writer);
            reader.read_to_end(&mut output).unwrap();
            waitpid(child, &raw mut status, 0);
        }
        (ExitStatus::from_raw(status), output)
    }

    fn results(self) -> Vec<i64> {
        let (status, output) = self.run();
        assert!(status.success(), "{status}: {}", String::from_utf8_lossy(&output));
        output.as_chunks().0.iter().map(|&word| i64::from_le_bytes(word)).collect()
    }

    fn dies(self, signal: i32, words: &str) {
        let (status, output) = self.run();
        let message = String::from_utf8_lossy(&output);
        assert!(status.signal() == Some(signal) && message.contains(words), "{status}: {message}");
    }
}

fn launch() -> Launch {
    let (root, folder) = (env!("CARGO_MANIFEST_DIR").into(), "/src".into());
    Launch {
        arguments: vec!["name".into(), "argument".into()],
        environment: Vec::new(),
        root,
        folder,
        cpus: 244,
        uid: 0,
        gid: 0,
    }
}

#[derive(Default)]
struct Card(Counters);

impl Machine for Card {
    fn counters(&self) -> &Counters {
        &self.0
    }

    fn memory_bytes(&self) -> u64 {
        MEMORY_BYTES
    }

    fn faulted(&self, fault: &Fault) {
        // SAFETY: standard output is open, and stays so.
        _ = write!(ManuallyDrop::new(unsafe { File::from_raw_fd(1) }), "{fault}");
    }
}

fn program() -> Program {
    Program::default()
}

fn failure(errno: i32) -> i64 {
    (-errno).into()
}

#[test]
fn only_k1om_executables_load() {
    let refusal = execute(&program().executable(EM_X86_64), &launch(), Arc::new(Card::default())).unwrap_err();
    assert!(refusal.contains("loads only 181"), "{refusal}");
}

#[test]
fn the_stack_holds_the_arguments() {
    // mov rax, [rsp]; then mov rax, [rsp+16]; mov rax, [rax]
    let program = program().bytes(&[0x48, 0x8b, 0x04, 0x24]).keep_rax();
    let results = program.bytes(&[0x48, 0x8b, 0x44, 0x24, 0x10, 0x48, 0x8b, 0x00]).keep_rax().results();
    assert_eq!(results, [2, i64::from_le_bytes(*b"argument")]);
}

#[test]
fn what_the_kernel_lacks_is_fatal() {
    program().call(SYS_getrandom, &[SCRATCH, 8]).dies(SIGSYS, "no system call 318");
    program().map(MAP_PRIVATE | MAP_FIXED_NOREPLACE).dies(SIGSYS, "no mmap flag 0x100000");
    program().call(SYS_madvise, &[DATA, 4096, MADV_DONTDUMP as u64]).dies(SIGSYS, "no madvise advice");
}

#[test]
fn code_runs_only_from_executable_pages_and_is_decoded_anew_when_they_change() {
    let protect =
        |program: Program, protection: i32| program.quiet_call(SYS_mprotect, &[ELSEWHERE, 4096, protection as u64]);
    // mov eax, value; ret
    let write = |program: Program, value: u64| program.store(ELSEWHERE, 0xc3 << 40 | value << 8 | 0xb8);
    // mov eax, ELSEWHERE; call rax
    let enter =
        |program: Program| program.bytes(&[0xb8]).bytes((ELSEWHERE as u32).as_bytes()).bytes(&[0xff, 0xd0]).keep_rax();
    let written = || write(program().map(MAP_PRIVATE), 1);
    let once = || enter(protect(written(), PROT_EXEC));
    assert_eq!(enter(protect(write(protect(once(), PROT_WRITE), 2), PROT_EXEC)).results(), [1, 2]);
    enter(written()).dies(SIGSEGV, "is not executable");
    enter(once().quiet_call(SYS_munmap, &[ELSEWHERE, 4096])).dies(SIGSEGV, "is not executable");
    write(once(), 2).dies(SIGSEGV, "does not allow that");
    protect(written(), PROT_WRITE | PROT_EXEC).dies(SIGSYS, "both writable and executable");
}

#[test]
fn memory_runs_out_and_comes_back() {
    let map = |program: Program, address, bytes| {
        program.call(SYS_mmap, &[address, bytes, READ_WRITE, ANONYMOUS | MAP_FIXED as u64])
    };
    let full = map(map(program(), ELSEWHERE, MEMORY_BYTES), 2 * ELSEWHERE, 4096);
    let results = map(full.call(SYS_munmap, &[ELSEWHERE, 4096]), 2 * ELSEWHERE, 4096).results();
    assert_eq!(results, [ELSEWHERE as i64, failure(ENOMEM), 0, 2 * ELSEWHERE as i64]);
}

#[test]
fn a_thread_shares_memory_and_its_end_wakes_a_waiter() {
    let flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_CHILD_CLEARTID;
    let results = program()
        .store(SCRATCH, 1)
        .quiet_call(SYS_clone, &[flags as u64, DATA + 4096, 0, SCRATCH])
        .in_child(program().store(SCRATCH + 8, 42).quiet_call(SYS_exit, &[0]))
        .quiet_call(SYS_futex, &[SCRATCH, FUTEX_WAIT as u64, 1])
        .keep_word_at(SCRATCH)
        .keep_word_at(SCRATCH + 8);
    assert_eq!(results.results(), [0, 42]);
}

#[test]
fn a_child_has_its_own_memory_without_the_pages_that_were_held_back() {
    let status = |program: Program| program.quiet_call(SYS_wait4, &[u64::MAX, SCRATCH + 8]).keep_word_at(SCRATCH + 8);
    let child = program().store(SCRATCH, 2).quiet_call(SYS_exit_group, &[7]);
    let copied = status(program().store(SCRATCH, 1).quiet_call(SYS_fork, &[]).in_child(child));
    assert_eq!(copied.keep_word_at(SCRATCH).results(), [7 << 8, 1]);
    let held_back = program().map(MAP_PRIVATE).quiet_call(SYS_madvise, &[ELSEWHERE, 4096, MADV_DONTFORK as u64]);
    let child = program().quiet_call(SYS_close, &[1]).store(ELSEWHERE, 1).quiet_call(SYS_exit_group, &[0]);
    assert_eq!(status(held_back.quiet_call(SYS_fork, &[]).in_child(child)).results(), [SIGSEGV.into()]);
}

#[test]
fn affinity_covers_the_cards_processors_and_privilege_does_not_come_back() {
    let results = program()
        .call(SYS_sched_getaffinity, &[0, 128, SCRATCH])
        .keep_word_at(SCRATCH + 24)
        .store(SCRATCH + 64, 1 << 9)
        .call(SYS_sched_setaffinity, &[0, 8, SCRATCH + 64])
        .quiet_call(SYS_sched_getaffinity, &[0, 128, SCRATCH])
        .keep_word_at(SCRATCH)
        .call(SYS_setresuid, &[99, 99, 99])
        .call(SYS_setuid, &[0])
        .call(SYS_geteuid, &[]);
    assert_eq!(results.results(), [32, (1 << 52) - 1, 0, 1 << 9, 0, failure(EPERM), 99]);
}

#[test]
fn paths_stay_within_the_root_and_descriptors_can_be_polled() {
    let word = |text: &[u8; 8]| u64::from_le_bytes(*text);
    let results = program()
        .store(SCRATCH, word(b"lib.rs\0\0"))
        .call(SYS_open, &[SCRATCH])
        .call(SYS_read, &[3, SCRATCH, 3])
        .call(SYS_read, &[3, ELSEWHERE, 3])
        .store(SCRATCH, word(b"/../eu\0\0"))
        .call(SYS_open, &[SCRATCH])
        .call(SYS_eventfd2, &[0, 0])
        .store(SCRATCH, (POLLIN as u64) << 32 | 4)
        .call(SYS_poll, &[SCRATCH, 1, 1])
        .call(SYS_write, &[4, SCRATCH, 8])
        .call(SYS_poll, &[SCRATCH, 1, u64::MAX])
        .call(SYS_close, &[5]);
    assert_eq!(results.results(), [3, 3, failure(EFAULT), failure(ENOENT), 4, 0, 8, 1, failure(EBADF)]);
}
