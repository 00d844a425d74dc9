//! However threads interleave, a wait ends, and sees all that came before its signal.

use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::thread;
use scoria_core::command::Cycles;
use scoria_interleavings::platform::{FOREVER, Signal};
use scoria_interleavings::queue::{Activity, Error, Executor, LastUse, Point, Queue, Runner, Step, Timeline};
use scoria_interleavings::{Model, explore};

/// Its one stream doubles a number. Loom reports any access to that which is not ordered.
struct Device {
    queue: Queue<Model>,
    gate: Timeline,
    done: Timeline,
    last_use: LastUse,
    number: UnsafeCell<u32>,
    /// Where there is a thread to wake.
    bell: Option<Signal<Model>>,
}

impl Executor for Device {
    unsafe fn execute(&self, _: &[u64], _: Cycles) {
        self.update(|number| 2 * number);
    }

    fn summon(&self) -> bool {
        self.bell.as_ref().inspect(|bell| bell.notify()).is_some()
    }
}

impl Device {
    #[expect(clippy::arc_with_non_send_sync, reason = "loom's threads all run on one real one")]
    fn new(has_thread: bool) -> Arc<Self> {
        let (gate, done, bell) = (Timeline::new(0), Timeline::new(0), has_thread.then(Signal::default));
        Arc::new(Self {
            queue: Queue::new(false),
            gate,
            done,
            last_use: LastUse::default(),
            number: UnsafeCell::new(0),
            bell,
        })
    }

    fn update(&self, change: impl FnOnce(u32) -> u32) -> u32 {
        // SAFETY: loom panics unless this thread has the cell to itself.
        self.number.with_mut(|number| unsafe { number.replace(change(*number)) })
    }

    fn submit(&self) {
        let work = Step::Execute { stream: &[0], cost: Cycles::UNKNOWN, last_use: &self.last_use };
        let steps = [Step::Wait(first(&self.gate)), work, Step::Signal(first(&self.done))];
        // SAFETY: the steps refer only to the device, and the stream has no addresses.
        unsafe { self.queue.submit(self.into(), steps.len(), steps.into_iter()) }.unwrap();
    }

    fn open_gate(&self) {
        self.update(|_| 21);
        self.queue.signal(self.into(), first(&self.gate));
    }

    fn assert_finishes(&self) {
        self.queue.wait(Runner::Threads(self), first(&self.done), FOREVER).unwrap();
        assert_eq!(self.update(|number| number), 42);
    }

    fn spawn(self: &Arc<Self>, work: fn(&Self)) -> thread::JoinHandle<()> {
        let device = self.clone();
        thread::spawn(move || work(&device))
    }
}

fn first(timeline: &Timeline) -> Point<'_> {
    Point { timeline, value: 1 }
}

#[test]
fn a_signal_races_with_a_submission_and_its_wait() {
    explore(2, || {
        let device = Device::new(false);
        let signaller = device.spawn(Device::open_gate);
        device.submit();
        device.assert_finishes();
        signaller.join().unwrap();
    });
}

#[test]
fn a_wait_races_with_the_submission_that_ends_it() {
    explore(2, || {
        let device = Device::new(false);
        let waiter = device.spawn(Device::assert_finishes);
        device.submit();
        device.open_gate();
        waiter.join().unwrap();
    });
}

#[test]
fn a_waiter_and_the_devices_thread_race_for_the_work() {
    explore(2, || {
        let device = Device::new(true);
        device.submit();
        let steward = device.spawn(|device| {
            let has_news = || device.queue.is(Activity::Ready) || device.queue.check().is_err();
            device.bell.as_ref().unwrap().wait_until(FOREVER, has_news);
            device.queue.serve(device);
        });
        device.open_gate();
        device.assert_finishes();
        device.queue.cancel();
        device.summon();
        steward.join().unwrap();
    });
}

#[test]
fn losing_the_device_ends_a_wait() {
    explore(2, || {
        let device = Device::new(false);
        device.submit();
        let loser = device.spawn(|device| device.queue.abandon(device));
        assert_eq!(device.queue.wait(Runner::Threads(&*device), first(&device.done), FOREVER), Err(Error::DeviceLost));
        loser.join().unwrap();
        assert_eq!(device.update(|number| number), 0);
    });
}
