//! Threads from `clone`, each on a stack with a guard below it.

use core::arch::asm;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Acquire;

use linux_raw_sys::general::{
    __NR_clone, __NR_exit, CLONE_CHILD_CLEARTID, CLONE_FILES, CLONE_FS, CLONE_PARENT_SETTID, CLONE_SIGHAND,
    CLONE_SYSVSEM, CLONE_THREAD, CLONE_VM,
};
use rustix::mm::{MprotectFlags, mprotect};
use rustix::process::Pid;
use rustix::thread::futex;
use scoria_core::platform::{Mapping, Task};

use super::{Card, processors};

/// Kernels keep their variables in scratch memory, so this is for the daemon's own code.
const STACK_BYTES: usize = 512 << 10;
const GUARD_BYTES: usize = 64 << 10;
/// The top of the mapping holds the thread's id. What is left is as aligned as a call needs.
const ID_BYTES: usize = 64;
const FLAGS: u32 = CLONE_VM
    | CLONE_FS
    | CLONE_FILES
    | CLONE_SIGHAND
    | CLONE_THREAD
    | CLONE_SYSVSEM
    | CLONE_PARENT_SETTID
    | CLONE_CHILD_CLEARTID;

/// Dropping it leaves the thread running, on a stack that is never given back.
pub struct Thread(core::mem::ManuallyDrop<Mapping<Card>>);

fn top(stack: &Mapping<Card>) -> *mut u32 {
    stack.start().wrapping_add(stack.bytes() - ID_BYTES).cast()
}

impl Thread {
    /// # Safety
    /// `task` must stay in place until the thread is joined.
    pub unsafe fn spawn<T: Task>(task: &T) -> Option<Self> {
        extern "sysv64" fn start<T: Task>(task: &T) {
            task.run();
        }

        let stack = Mapping::<Card>::new(GUARD_BYTES + STACK_BYTES)?;
        // SAFETY: the mapping is new.
        unsafe { mprotect(stack.start().cast(), GUARD_BYTES, MprotectFlags::empty()) }.ok()?;
        let id: i64;
        // SAFETY: the new thread never leaves this block, and uses only its own stack and the task.
        unsafe {
            asm!(
                "syscall",
                "test rax, rax",
                "jnz 2f",
                "mov rdi, r12",
                "call r13",
                "xor edi, edi",
                "mov eax, {exit}",
                "syscall",
                "2:",
                exit = const __NR_exit,
                inlateout("rax") i64::from(__NR_clone) => id,
                in("rdi") u64::from(FLAGS),
                in("rsi") top(&stack),
                in("rdx") top(&stack),
                in("r10") top(&stack),
                in("r8") 0_u64,
                in("r12") task,
                in("r13") start::<T> as extern "sysv64" fn(&T),
                out("rcx") _,
                out("r11") _,
            );
        }
        // The thread has inherited this one's processor, and would wait for a turn on it before it could move itself.
        processors::assign(Some(Pid::from_raw(id.max(0) as i32)?), task.place());
        Some(Self(core::mem::ManuallyDrop::new(stack)))
    }

    pub fn join(self) {
        let stack = core::mem::ManuallyDrop::into_inner(self.0);
        // SAFETY: the word is aligned, and mapped until `stack` is dropped. Only the kernel writes it.
        let id = unsafe { AtomicU32::from_ptr(top(&stack)) };
        while let running @ 1.. = id.load(Acquire) {
            // The kernel's wake is not a private one.
            _ = futex::wait(id, futex::Flags::empty(), running, None);
        }
    }
}
