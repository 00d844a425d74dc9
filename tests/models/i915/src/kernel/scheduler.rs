//! The queue of requests, and the thread that takes them to the GPU.

use std::collections::BTreeMap;
use std::io;
use std::mem::MaybeUninit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::context::Standing;
use super::{Device, lock};
use crate::gpu::{Batch, Gpu, Image, Progress, Stop};

/// Nothing tells the model when the program writes a semaphore, so it looks: soon at first, then seldom.
const FIRST_LOOK: Duration = Duration::from_micros(50);
const SLOWEST_LOOK: Duration = Duration::from_millis(5);

/// The numbers of requests. It has signalled when none of them is in the queue.
pub type Fence = Vec<u64>;

pub struct Work {
    pub batch: Batch,
    pub standing: Arc<Standing>,
    pub image: Arc<Mutex<Image>>,
    /// The injected fault that takes the batch's place.
    pub fate: Option<Stop>,
}

struct Request {
    after: Fence,
    submitted: f64,
    /// Taken while it runs.
    work: Option<Box<Work>>,
}

#[derive(Default)]
pub struct Queue {
    requests: BTreeMap<u64, Request>,
    last: u64,
    /// Modelled time, in milliseconds. While every request waits, it follows the host's clock.
    now: f64,
}

impl Queue {
    pub fn has_signalled(&self, fence: &[u64]) -> bool {
        !fence.iter().rev().any(|request| self.requests.contains_key(request))
    }

    /// Forgets requests that are older than all in the queue.
    pub fn prune(&self, fence: &mut Fence) {
        let oldest = self.requests.keys().next().map_or(u64::MAX, |&oldest| oldest);
        fence.drain(..fence.partition_point(|&request| request < oldest));
    }

    pub fn push(&mut self, after: Fence, work: Work) -> u64 {
        self.last += 1;
        self.requests.insert(self.last, Request { after, submitted: self.now, work: Some(Box::new(work)) });
        self.last
    }

    fn take_work(&mut self, number: u64) -> Box<Work> {
        let request = self.requests.get_mut(&number).expect("only this thread removes requests");
        let mut work = request.work.take().expect("one request runs at a time");
        work.batch.milliseconds = self.now - request.submitted;
        work
    }

    fn first_ready(&self, from: u64) -> Option<u64> {
        self.requests.range(from..).find(|(_, request)| self.has_signalled(&request.after)).map(|(&number, _)| number)
    }
}

impl Device {
    /// Starts the thread with all signals blocked, so that it takes none that are meant for the program.
    pub fn start_gpu(self: &Arc<Self>) -> io::Result<JoinHandle<()>> {
        let device = self.clone();
        let [mut all, mut before] = [MaybeUninit::<libc::sigset_t>::uninit(); 2];
        // SAFETY: each set is filled before it is read.
        unsafe {
            libc::sigfillset(all.as_mut_ptr());
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        }
        let thread = thread::Builder::new().name("modelled GPU".into()).spawn(move || device.serve());
        // SAFETY: `before` was filled above.
        unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
        thread
    }

    /// Runs the oldest request that can run. One that waits for a semaphore yields to other contexts.
    fn serve(&self) {
        let mut gpu = Gpu::new(&self.config);
        let (mut from, mut pause) = (0, FIRST_LOOK);
        let mut state = self.state();
        while !self.closed.load(Relaxed) {
            let Some(number) = state.queue.first_ready(from) else {
                let (idle, start) = (state.queue.requests.is_empty(), Instant::now());
                let limit = if idle { Duration::MAX } else { pause };
                state = self.doorbell.wait_timeout(state, limit).unwrap_or_else(PoisonError::into_inner).0;
                state.queue.now += if idle { 0.0 } else { start.elapsed().as_secs_f64() * 1e3 };
                (from, pause) = (0, SLOWEST_LOOK.min(2 * pause));
                continue;
            };
            let mut work = state.queue.take_work(number);
            drop(state);
            let age = work.batch.milliseconds;
            let progress = self.advance(&mut gpu, &mut work);
            state = self.state();
            state.queue.now += work.batch.milliseconds - age;
            if let Progress::Waiting = progress {
                state.queue.requests.entry(number).and_modify(|request| request.work = Some(work));
                from = number + 1;
            } else {
                state.queue.requests.remove(&number);
                self.progress.notify_all();
                (from, pause) = (0, FIRST_LOOK);
            }
        }
    }

    /// A request that is lost has finished too.
    fn advance(&self, gpu: &mut Gpu, work: &mut Work) -> Progress {
        let Work { batch, standing, image, fate } = work;
        let abandoned = || self.closed.load(Relaxed) || standing.banned.load(Relaxed);
        let outcome = match fate.take() {
            _ if abandoned() => Err(Stop::Abandoned),
            Some(stop) => Err(stop),
            None => catch_unwind(AssertUnwindSafe(|| gpu.run(batch, &mut lock(image), &abandoned)))
                .unwrap_or_else(|_| Err(Stop::Failure("the model panicked".into()))),
        };
        self.record.count(gpu.take_counters());
        match outcome {
            Ok(progress) => return progress,
            Err(Stop::Abandoned) => return Progress::Finished,
            Err(Stop::Cancelled(why)) => self.record.remark(&format!("request cancelled: {why}")),
            Err(Stop::Hang(why)) => {
                self.record.remark(&format!("GPU hang: {why}"));
                standing.blame();
            }
            Err(Stop::Failure(failure)) => {
                self.record.fail(failure);
                standing.blame();
            }
        }
        *lock(image) = Image::default();
        Progress::Finished
    }
}
