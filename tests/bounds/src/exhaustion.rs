//! Each allocation and each system call of the scene fails in turn.

use std::alloc::{Layout, alloc, dealloc};
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Mutex, mpsc};
use std::{mem, ptr, thread};

use ash::prelude::VkResult;
use scoria_harness::vk;
use scoria_suite::case::{Cases, is_on_a_model};

use crate::process::{Footprint, filter_calls, succeeds};
use crate::scene::{Outcome, Scene};
use crate::work::{new_gpu, require_cpu};

/// Given sound arguments, Linux never fails these. `brk` is for the C library's heap.
const INFALLIBLE: [i64; 15] = {
    use libc::*;
    [
        SYS_brk,
        SYS_clock_gettime,
        SYS_close,
        SYS_exit,
        SYS_futex,
        SYS_getpid,
        SYS_gettid,
        SYS_munmap,
        SYS_rseq,
        SYS_rt_sigprocmask,
        SYS_rt_sigreturn,
        SYS_sched_yield,
        SYS_set_robust_list,
        SYS_sigaltstack,
        SYS_sysinfo,
    ]
};

pub fn add(cases: &mut Cases) {
    cases.add_alone("one_allocation_fails", || each_allocation(|number| number..number + 1));
    cases.add_alone("all_later_allocations_fail", || each_allocation(|number| number..usize::MAX));
    cases.add_alone("one_system_call_fails", each_system_call);
}

/// Allocation callbacks that keep account.
#[derive(Default)]
struct Ledger {
    failing: std::ops::Range<usize>,
    asked: usize,
    live: BTreeMap<usize, Layout>,
}

impl Ledger {
    /// Plays the scene, checks that it has freed everything, and says how many allocations it asked for.
    fn play(self, scene: &Scene) -> (VkResult<Outcome>, usize) {
        let ledger = Mutex::new(self);
        let callbacks = vk::AllocationCallbacks::default()
            .user_data(ptr::from_ref(&ledger).cast_mut().cast())
            .pfn_allocation(Some(Self::allocate))
            .pfn_free(Some(Self::free));
        let outcome = scene.play(Some(&callbacks));
        let Self { failing, asked, live } = ledger.into_inner().unwrap();
        assert!(live.is_empty(), "with {failing:?} failing, these leaked: {:?}", live.values());
        (outcome, asked)
    }

    unsafe extern "system" fn allocate(
        ledger: *mut c_void,
        bytes: usize,
        alignment: usize,
        _: vk::SystemAllocationScope,
    ) -> *mut c_void {
        // SAFETY: this is the pointer that `play` gave.
        let mut ledger = unsafe { &*ledger.cast::<Mutex<Self>>() }.lock().unwrap();
        ledger.asked += 1;
        if ledger.failing.contains(&(ledger.asked - 1)) {
            return ptr::null_mut();
        }
        let layout = Layout::from_size_align(bytes.max(1), alignment).unwrap();
        // SAFETY: the size is not zero.
        let memory = unsafe { alloc(layout) };
        ledger.live.insert(memory.addr(), layout);
        memory.cast()
    }

    unsafe extern "system" fn free(ledger: *mut c_void, memory: *mut c_void) {
        // SAFETY: as above, and the memory was allocated with that layout. Poison shows up any later use.
        unsafe {
            let layout = (*ledger.cast::<Mutex<Self>>()).lock().unwrap().live.remove(&memory.addr());
            let layout = layout.expect("the memory is not allocated");
            memory.write_bytes(0xa5, layout.size());
            dealloc(std::hint::black_box(memory).cast(), layout);
        }
    }
}

/// Says whether the scene failed.
fn judge(outcome: VkResult<Outcome>, allowed: &[vk::Result], number: usize) -> bool {
    outcome.as_ref().inspect(|outcome| outcome.assert_right()).is_err_and(|error| {
        assert!(allowed.contains(error), "failing number {number} gave {error:?}");
        true
    })
}

fn each_allocation(failing: fn(usize) -> std::ops::Range<usize>) {
    Footprint::steady_the_c_library();
    let scene = Scene::new();
    let (outcome, count) = Ledger::default().play(&scene);
    outcome.unwrap().assert_right();
    let footprint = Footprint::now();
    // A model takes a second to make a device.
    let numbers = (0..count).step_by(if is_on_a_model() { 13 } else { 1 });
    let refusals = numbers.clone().filter(|&number| {
        let (outcome, _) = Ledger { failing: failing(number), ..Ledger::default() }.play(&scene);
        footprint.assert_not_exceeded(format_args!("allocation {number}"));
        judge(outcome, &[vk::Result::ERROR_OUT_OF_HOST_MEMORY], number)
    });
    assert!(count > 50 && refusals.count() > numbers.len() / 2, "the callbacks are hardly used");
}

/// Plays the scene on a thread whose calls this one supervises. Gives the call that was failed, if there were so many.
fn fail_call(scene: &Scene, number: usize) -> (VkResult<Outcome>, Option<i32>) {
    let ((sender, receiver), is_playing) = (mpsc::channel(), AtomicBool::new(true));
    thread::scope(|scope| {
        let player = scope.spawn(|| {
            sender.send(filter_calls(&INFALLIBLE, false, libc::SECCOMP_RET_USER_NOTIF)).unwrap();
            let (outcome, _) = Ledger::default().play(scene);
            is_playing.store(false, SeqCst);
            outcome
        });
        let (mut seen, mut failed) = (0, None);
        // SAFETY: the descriptor is new, zeroes are valid in both structures, and each request takes the one it is given.
        unsafe {
            let listener = OwnedFd::from_raw_fd(receiver.recv().unwrap() as i32);
            let mut poll = libc::pollfd { fd: listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // It hangs up when the last thread that has the filter is gone.
            while libc::poll(&mut poll, 1, -1) == 1 && poll.revents & libc::POLLIN != 0 {
                let (mut call, mut reply): (libc::seccomp_notif, libc::seccomp_notif_resp) = mem::zeroed();
                succeeds(libc::ioctl(poll.fd, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call));
                reply.id = call.id;
                if seen == number && is_playing.load(SeqCst) {
                    (reply.error, failed) = (-libc::ENOMEM, Some(call.data.nr));
                } else {
                    reply.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
                }
                seen += 1;
                succeeds(libc::ioctl(poll.fd, libc::SECCOMP_IOCTL_NOTIF_SEND, &mut reply));
            }
        }
        (player.join().unwrap(), failed)
    })
}

/// The models have faults of their own, which `tests/phi` and `tests/gen9` inject.
fn each_system_call() {
    const ALLOWED: [vk::Result; 2] = [vk::Result::ERROR_OUT_OF_HOST_MEMORY, vk::Result::ERROR_OUT_OF_DEVICE_MEMORY];
    Footprint::steady_the_c_library();
    require_cpu(&new_gpu());
    let scene = Scene::new();
    fail_call(&scene, usize::MAX).0.unwrap().assert_right();
    let (footprint, mut refusals) = (Footprint::now(), 0);
    for number in 0.. {
        let (outcome, Some(call)) = fail_call(&scene, number) else { break };
        eprintln!("number {number} is system call {call}: {:?}", outcome.as_ref().err());
        footprint.assert_not_exceeded(format_args!("call {number}"));
        refusals += u32::from(judge(outcome, &ALLOWED, number));
    }
    assert!(refusals > 10, "only {refusals} calls mattered");
}
