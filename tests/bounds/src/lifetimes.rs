//! Devices and processes that come and go.

use std::time::Duration;
use std::{mem, thread};

use scoria_suite::case::{Cases, is_on_a_model};

use crate::process::{Footprint, await_driver_threads, driver_threads, heap_bytes, in_child, read};
use crate::scene::Scene;
use crate::work::{assert_computes, new_gpu, rounds, start_endless};

pub fn add(cases: &mut Cases) {
    cases.add_alone("many_instances_and_devices", many_instances_and_devices);
    cases.add_alone("exit_with_work_in_flight", exit_with_work_in_flight);
    cases.add_alone("dlclose_with_work_in_flight", dlclose_with_work_in_flight);
    cases.add_alone("fork_after_making_a_device", fork_after_making_a_device);
    cases.add_alone("an_idle_device_takes_no_time", an_idle_device_takes_no_time);
}

fn many_instances_and_devices() {
    /// What `malloc` keeps at hand for the thread counts as used.
    const SLACK_BYTES: usize = 64 << 10;
    Footprint::steady_the_c_library();
    let scene = Scene::new();
    let live = || scene.play(None).unwrap().assert_right();
    (0..2).for_each(|_| live());
    let (footprint, heap) = (Footprint::now(), heap_bytes());
    (0..rounds(500)).for_each(|_| live());
    footprint.assert_not_exceeded("after all lifetimes");
    assert!(heap_bytes() <= heap + SLACK_BYTES, "the heap grew from {heap} to {} bytes", heap_bytes());
}

/// Lets the work get a different way in each round.
fn pause(round: u32) {
    thread::sleep(Duration::from_micros((round % 10 * 50).into()));
}

fn exit_with_work_in_flight() {
    for round in 0..rounds(1000) {
        in_child(|| {
            let gpu = new_gpu();
            mem::forget(start_endless(&gpu));
            mem::forget(gpu);
            pause(round);
        });
    }
}

fn dlclose_with_work_in_flight() {
    let scene = Scene::new();
    for round in 0..rounds(1000) {
        in_child(|| {
            scene.start_endless();
            pause(round);
            // SAFETY: this copy of the process makes no further call into the library.
            assert_eq!(unsafe { libc::dlclose(scene.library) }, 0);
            thread::sleep(Duration::from_millis(2));
        });
    }
}

fn fork_after_making_a_device() {
    let gpu = new_gpu();
    for _ in 0..rounds(1000) {
        // The driver's threads are then still at work, or on their way to sleep.
        assert_computes(&gpu);
        in_child(|| assert_computes(&new_gpu()));
    }
    assert_computes(&gpu);
}

fn an_idle_device_takes_no_time() {
    let gpu = new_gpu();
    assert_computes(&gpu);
    // A submission that cannot start is no reason to poll either.
    let gate = gpu.timeline(0);
    gpu.submit(&scoria_harness::Submission::default().wait(&gate, 1), None);
    let busy = || -> Duration {
        let nanoseconds = |stats: String| stats.split(' ').next().unwrap().parse().unwrap();
        driver_threads().iter().map(|thread| Duration::from_nanos(nanoseconds(read(thread.join("schedstat"))))).sum()
    };
    await_driver_threads(1);
    thread::sleep(Duration::from_millis(100));
    let before = busy();
    thread::sleep(Duration::from_millis(400));
    // A model does some of its own work on the driver's threads.
    let allowed = Duration::from_millis(if is_on_a_model() { 10 } else { 1 });
    assert!(busy() - before < allowed, "the threads ran for {:?}", busy() - before);
    gate.signal(1);
    gpu.wait_for_queue();
}
