//! Fences, semaphores and events.

use std::thread;
use std::time::{Duration, Instant};

use scoria_harness::{Gpu, Memory, Submission, vk};

use super::Digits;
use crate::case::{Cases, add_functions, assert_same, random_words};

/// Long enough for work that should not have started to show itself.
const BRIEFLY: Duration = Duration::from_millis(30);
const PATIENTLY: Duration = Duration::from_secs(30);

pub fn add(cases: &mut Cases) {
    add_functions!(cases => fence_states, fence_after_earlier_work, polling_makes_progress, binary_semaphores);
    add_functions!(cases => timeline_on_the_host, wait_before_signal, host_wakes_from_another_thread);
    add_functions!(cases => event_states, event_orders_commands, event_set_by_the_host, event_polled_by_the_host);
    add_functions!(cases => a_thousand_submissions_in_flight);
    cases.add("events_destroyed_while_pending", events_destroyed_while_pending).scoria_only();
}

/// Asserts that a wait fails, and no sooner than it should.
#[track_caller]
fn assert_times_out(wait: impl Fn(Duration) -> bool) {
    assert!(!wait(Duration::ZERO), "the wait succeeded at once");
    let start = Instant::now();
    assert!(!wait(BRIEFLY), "the wait succeeded");
    assert!(start.elapsed() >= BRIEFLY - Duration::from_millis(2), "the wait gave up early");
}

fn fence_states(gpu: &Gpu) {
    let (mut signalled, idle) = (gpu.fence_with(vk::FenceCreateFlags::SIGNALED), gpu.fence());
    assert!(signalled.is_signalled() && !idle.is_signalled());
    assert!(gpu.wait_for_fences(&[*idle, *signalled], false, Duration::ZERO));
    assert_times_out(|timeout| gpu.wait_for_fences(&[*signalled, *idle], true, timeout));
    signalled.reset();
    assert_times_out(|timeout| gpu.wait_for_fences(&[*signalled, *idle], false, timeout));
    gpu.submit(&Submission::default(), Some(&idle));
    assert!(gpu.wait_for_fences(&[*signalled, *idle], false, PATIENTLY));
    idle.wait();
    assert!(!signalled.is_signalled());
}

fn fence_after_earlier_work(gpu: &Gpu) {
    let (digits, mut fence) = (Digits::mapped(gpu), gpu.fence());
    let commands = [1, 2, 3].map(|digit| digits.appending(gpu, digit));
    for expected in [123, 123_123] {
        commands.iter().for_each(|commands| gpu.submit(&Submission::of(commands), None));
        gpu.submit(&Submission::default(), Some(&fence));
        fence.wait();
        assert_eq!(digits.value(), expected);
        fence.reset();
    }
}

/// Work must finish though nobody ever blocks on it.
fn polling_makes_progress(gpu: &Gpu) {
    let (digits, fence, timeline) = (Digits::mapped(gpu), gpu.fence(), gpu.timeline(0));
    let [first, second] = [1, 2].map(|digit| digits.appending(gpu, digit));
    gpu.submit(&Submission::of(&first), Some(&fence));
    while !fence.is_signalled() {
        thread::yield_now();
    }
    gpu.submit(&Submission::of(&second).signal(&timeline, 1), None);
    while timeline.value() == 0 {
        thread::yield_now();
    }
    assert_eq!(digits.value(), 12);
    gpu.wait_for_queue();
}

fn binary_semaphores(gpu: &Gpu) {
    let (digits, [a, b]) = (Digits::mapped(gpu), [(); 2].map(|()| gpu.binary_semaphore()));
    let commands = [1, 2, 3].map(|digit| digits.appending(gpu, digit));
    for submit in [Gpu::submit, Gpu::submit2] {
        submit(gpu, &Submission::of(&commands[0]).signal(&a, 0).signal(&b, 0), None);
        submit(gpu, &Submission::of(&commands[1]).wait(&a, 0), None);
        submit(gpu, &Submission::default().wait(&b, 0).signal(&a, 0), None);
        submit(gpu, &Submission::of(&commands[2]).wait(&a, 0), None);
        gpu.wait_for_queue();
    }
    assert_eq!(digits.value(), 123_123);
}

fn timeline_on_the_host(gpu: &Gpu) {
    let start = 1 << 40;
    let (a, b) = (gpu.timeline(start), gpu.timeline(0));
    assert_eq!(a.value(), start);
    assert!(gpu.wait_for_timelines(&[(&a, start), (&b, 0)], true, Duration::ZERO));
    assert!(gpu.wait_for_timelines(&[(&b, 1), (&a, 5)], false, Duration::ZERO));
    assert_times_out(|timeout| gpu.wait_for_timelines(&[(&a, start), (&b, 1)], true, timeout));
    assert_times_out(|timeout| gpu.wait_for_timelines(&[(&a, start + 1), (&b, 1)], false, timeout));
    a.signal(start + 7);
    assert!(gpu.wait_for_timelines(&[(&a, start + 3)], true, Duration::ZERO));
    assert_eq!([a.value(), b.value()], [start + 7, 0]);
}

fn wait_before_signal(gpu: &Gpu) {
    for submit in [Gpu::submit, Gpu::submit2] {
        let (digits, fence) = (Digits::mapped(gpu), gpu.fence());
        let [gate, second_gate, done] = [0; 3].map(|value| gpu.timeline(value));
        let [first, second] = [1, 2].map(|digit| digits.appending(gpu, digit));
        submit(gpu, &Submission::of(&first).wait(&gate, 2).signal(&done, 10), None);
        submit(gpu, &Submission::of(&second).wait(&second_gate, 4).wait(&done, 10).signal(&done, 20), Some(&fence));

        gate.signal(1);
        assert_times_out(|timeout| gpu.wait_for_timelines(&[(&done, 1)], true, timeout));
        assert_eq!(digits.value(), 0);
        gate.signal(3);
        assert!(gpu.wait_for_timelines(&[(&done, 10)], true, PATIENTLY));
        assert_times_out(|timeout| gpu.wait_for_fences(&[*fence], true, timeout));
        assert_eq!((digits.value(), done.value()), (1, 10));
        second_gate.signal(4);
        fence.wait();
        assert_eq!((digits.value(), done.value()), (12, 20));
    }
}

fn host_wakes_from_another_thread(gpu: &Gpu) {
    let (digits, [gate, done, never]) = (Digits::mapped(gpu), [0; 3].map(|value| gpu.timeline(value)));
    let (commands, fence) = (digits.appending(gpu, 1), gpu.fence());
    thread::scope(|scope| {
        scope.spawn(|| assert!(gpu.wait_for_timelines(&[(&never, 1), (&done, 1)], false, Duration::MAX)));
        scope.spawn(|| assert!(gpu.wait_for_timelines(&[(&gate, 1), (&done, 1)], true, Duration::MAX)));
        gpu.submit(&Submission::of(&commands).wait(&gate, 1).signal(&done, 1), Some(&fence));
        scope.spawn(|| {
            thread::sleep(BRIEFLY);
            gate.signal(1);
        });
        fence.wait();
    });
    assert_eq!(digits.value(), 1);
}

fn event_states(gpu: &Gpu) {
    let mut event = gpu.event();
    assert!(!event.is_set());
    event.set();
    assert!(event.is_set());
    gpu.run(|commands| _ = commands.reset_event(&event));
    assert!(!event.is_set());
    gpu.run(|commands| _ = commands.set_event(&event));
    assert!(event.is_set());
    event.reset();
    assert!(!event.is_set());
}

fn event_orders_commands(gpu: &Gpu) {
    let (digits, event) = (Digits::mapped(gpu), gpu.event());
    gpu.run(|commands| {
        commands.fill(&digits.buffer, 0, vk::WHOLE_SIZE, 1).set_event(&event);
        digits.append(commands.wait_event(&event, vk::PipelineStageFlags::ALL_COMMANDS), 2);
    });
    assert_eq!(digits.value(), 12);
}

fn event_set_by_the_host(gpu: &Gpu) {
    let (digits, mut event) = (Digits::mapped(gpu), gpu.event());
    let (commands, fence) = (
        gpu.record(|commands| digits.append(commands.wait_event(&event, vk::PipelineStageFlags::HOST), 1)),
        gpu.fence(),
    );
    event.set();
    gpu.submit(&Submission::of(&commands), Some(&fence));
    fence.wait();
    assert_eq!(digits.value(), 1);
}

/// The host learns of the event though it never waits, and though later work is held up.
fn event_polled_by_the_host(gpu: &Gpu) {
    let (digits, [first, second], gate) = (Digits::mapped(gpu), [gpu.event(), gpu.event()], gpu.timeline(0));
    let [early, late] = [&first, &second].map(|event| {
        gpu.record(|commands| {
            digits.append(commands, 4);
            commands.set_event(event);
        })
    });
    gpu.submit(&Submission::of(&early), None);
    gpu.submit(&Submission::of(&late).wait(&gate, 1), None);
    while !first.is_set() {
        thread::sleep(Duration::from_millis(1));
    }
    assert!(!second.is_set());
    gate.signal(1);
    gpu.wait_for_queue();
    assert!(second.is_set() && digits.value() == 44);
}

fn a_thousand_submissions_in_flight(gpu: &Gpu) {
    let (words, log, done) = (random_words(1000), gpu.upload_to(Memory::Host, &[0u32; 1000]), gpu.timeline(0));
    let record = |(at, word): (u64, &u32)| gpu.record(|commands| _ = commands.update(&log, 4 * at, &[*word]));
    let all: Vec<_> = (0..).zip(&words).map(record).collect();
    (1..).zip(&all).for_each(|(value, commands)| gpu.submit(&Submission::of(commands).signal(&done, value), None));
    for value in [1, 333, 999, 1000] {
        assert!(gpu.wait_for_timelines(&[(&done, value as u64)], true, Duration::MAX));
        assert_same(&log.read()[..value], &words[..value], "words of finished submissions");
    }
    gpu.wait_for_queue();
}

fn events_destroyed_while_pending(gpu: &Gpu) {
    let (digits, gate, fence) = (Digits::mapped(gpu), gpu.timeline(0), gpu.fence());
    let (written, awaited) = (gpu.event(), gpu.event());
    let commands = gpu.record(|commands| {
        digits.append(commands.set_event(&written).wait_event(&awaited, vk::PipelineStageFlags::HOST), 1);
    });
    gpu.submit(&Submission::of(&commands).wait(&gate, 1), Some(&fence));
    drop((written, awaited));
    let later: Vec<_> = (0..3000).map(|_| gpu.event()).collect();
    gate.signal(1);
    fence.wait();
    assert_eq!(digits.value(), 1);
    assert!(!later.iter().any(|event| event.is_set()), "work on a destroyed event reached a new one");
    assert!(!gpu.event().is_set(), "a new event has the state of a destroyed one");
}
