//! The round of a swapchain's images: free, acquired, queued, and free again once its thread has shown them.

use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;

use ash::vk;
use heapless::Vec;
use scoria_core::platform::{FOREVER, Mutex, Platform, Signal, Task};
use scoria_os_linux::host::Host;
use scoria_os_linux::host::window::{self, Fit, Pictures, Screen};

use super::images::Images;
use super::{MAX_IMAGES, Surface, lost};
use crate::Result;
use crate::api::{Queue, deadline_after, queue_error};
use crate::boundary::refuse;

const OUT_OF_DATE: vk::Result = vk::Result::ERROR_OUT_OF_DATE_KHR;
/// A thread that listens to the server cannot be woken, so it looks for a lost device this often.
const LISTEN_NANOSECONDS: u64 = 100_000_000;
/// How long a call waits for a frame that should finish by itself. It may not, if it waits for an event.
const PATIENCE_NANOSECONDS: u64 = 10_000_000_000;

#[derive(Clone)]
struct Frame {
    image: usize,
    /// Among all of its surface.
    number: u64,
    /// Those that differ from the frame before.
    rows: Range<u32>,
}

struct State {
    /// The longest free first. The server may still hold some.
    free: Vec<usize, MAX_IMAGES>,
    /// A frame stays here until it has been shown or replaced.
    queued: Vec<Frame, MAX_IMAGES>,
    last_number: Option<u64>,
    fit: Fit,
    failure: Result,
    is_ending: bool,
}

pub struct Presenter {
    /// Dropped before the screen, whose memory it may have imported.
    pub images: Images,
    screen: Box<dyn Screen>,
    pub surface: Surface,
    mode: vk::PresentModeKHR,
    pictures: Pictures,
    state: Mutex<Host, State>,
    changed: Signal<Host>,
}

// SAFETY: the thread only reads `images`, which does not change, and waits on the device's queue, as any thread may.
unsafe impl Sync for Presenter {}

impl State {
    fn note(&mut self, news: Result<Fit>) {
        match news {
            Ok(fit) => self.fit = fit,
            Err(code) => self.failure = self.failure.and(Err(code)),
        }
    }

    fn status(&self) -> Result {
        self.failure.and(if self.fit == Fit::Exact { Ok(()) } else { Err(vk::Result::SUBOPTIMAL_KHR) })
    }
}

impl Presenter {
    pub fn new(
        images: Images,
        screen: Box<dyn Screen>,
        surface: Surface,
        mode: vk::PresentModeKHR,
        pictures: Pictures,
    ) -> Self {
        let free = (0..pictures.count).collect();
        let state =
            State { free, queued: Vec::new(), last_number: None, fit: Fit::Exact, failure: Ok(()), is_ending: false };
        Self { images, screen, surface, mode, pictures, state: Mutex::new(state), changed: Signal::default() }
    }

    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.changed.notify();
    }

    fn wait(&self, deadline: u64, is_ready: impl Fn(&State) -> bool) {
        self.changed.wait_until(deadline, || is_ready(&self.state.lock()));
    }

    /// Asks the server, unless the swapchain has failed. A failure is for good.
    fn ask(&self, question: impl FnOnce(&dyn Screen) -> window::Result<Option<Fit>>) -> Result {
        self.state.lock().failure?;
        if let Some(news) = question(&*self.screen).map_err(lost).transpose() {
            self.state.lock().note(news);
        }
        self.state.lock().failure
    }

    pub fn status(&self) -> Result {
        self.images.device().queue().check().map_err(queue_error).and(self.state.lock().status())
    }

    /// An image that nothing uses any more.
    pub fn acquire(&self, timeout: u64) -> Result<usize> {
        let deadline = deadline_after(timeout);
        // Otherwise the thread is about to learn of any change, and the answer would wait behind its pixels.
        if self.state.lock().queued.is_empty() {
            self.ask(|screen| screen.fit().map(Some))?;
        }
        let mut is_late = false;
        loop {
            self.images.device().queue().check().map_err(queue_error)?;
            let mut state = self.state.lock();
            state.failure?;
            if let Some(place) = state.free.iter().position(|&image| !self.screen.holds(image)) {
                return Ok(state.free.remove(place));
            }
            if is_late {
                return Err(if timeout == 0 { vk::Result::NOT_READY } else { vk::Result::TIMEOUT });
            }
            let (is_any_free, is_any_queued) = (!state.free.is_empty(), !state.queued.is_empty());
            drop(state);
            if is_any_free {
                self.ask(|screen| screen.listen(deadline.min(Host::now() + LISTEN_NANOSECONDS)).map(|()| None))?;
            } else if is_any_queued || deadline != FOREVER {
                self.wait(deadline, |state| !state.free.is_empty());
            } else {
                return refuse(OUT_OF_DATE, "vkAcquireNextImageKHR would wait for ever: the program holds every image");
            }
            is_late = Host::now() >= deadline;
        }
    }

    /// Queues an acquired image, of which `rows` have changed. [`Self::status`] has what concerns this swapchain alone.
    pub fn present(&self, queue: &Queue, image: usize, rows: Range<u32>) -> Result {
        let mut state = self.state.lock();
        if image >= self.pictures.count
            || state.free.contains(&image)
            || state.queued.iter().any(|frame| frame.image == image)
        {
            state.note(refuse(OUT_OF_DATE, format_args!("vkQueuePresentKHR: image {image} is not acquired")));
            return Ok(());
        }
        let number = self.surface.presented.fetch_add(1, Relaxed) + 1;
        let follows = state.last_number == Some(number - 1);
        drop(state);
        self.images.submit_copy(queue, image, number)?;
        let height = self.pictures.size[1];
        let rows = if follows { rows.start.min(height)..rows.end.min(height) } else { 0..height };
        self.update(|state| {
            state.last_number = Some(number);
            // There is room for every image.
            _ = state.queued.push(Frame { image, number, rows });
        });
        Ok(())
    }

    /// Where a frame takes the application's requests with it, Vulkan has it sent before `vkQueuePresentKHR` returns.
    pub fn settle(&self) {
        if self.screen.commits_requests() {
            self.drain();
        }
    }

    /// Waits for the queued frames to be shown, unless that needs a signal from the application.
    fn drain(&self) {
        if !self.images.device().queue().is_held() {
            self.wait(Host::now() + PATIENCE_NANOSECONDS, |state| state.queued.is_empty());
        }
    }

    /// Has the thread show what is queued without a pause, and end.
    pub fn finish(&self) {
        self.update(|state| state.is_ending = true);
        self.drain();
        self.images.retire();
    }

    /// The queued frame at a place, if there is one by `deadline`.
    fn queued(&self, place: usize, deadline: u64) -> Option<Frame> {
        self.wait(deadline, |state| state.is_ending || place < state.queued.len());
        self.state.lock().queued.get(place).cloned()
    }

    /// Shows the first frame, no sooner than `due`, unless the next replaces it. Says when the next is due.
    fn serve(&self, frame: &Frame, due: u64) -> Result<u64> {
        self.images.await_copy(frame.number, FOREVER)?;
        if self.pictures.is_paced {
            self.wait(due, |state| state.is_ending);
        } else if self.queued(1, due).is_some_and(|next| self.images.await_copy(next.number, due).is_ok()) {
            return Ok(due);
        }
        let period = self.screen.period().filter(|_| self.mode != vk::PresentModeKHR::IMMEDIATE);
        let next_due = period.map_or(0, |period| (Host::now() + 1).next_multiple_of(period));
        let mut shown = self.surface.shown.lock();
        // A retired swapchain must not paint over its successor.
        if *shown < frame.number {
            let follows = core::mem::replace(&mut *shown, frame.number) + 1 == frame.number;
            let rows = if follows { frame.rows.clone() } else { 0..self.pictures.size[1] };
            self.ask(|screen| {
                // SAFETY: the copy is over, and the image was acquired when the server did not hold it, and is not free.
                let pixels = unsafe { self.images.pixels(frame.image, screen.shared().get(frame.image)) };
                screen.show(frame.image, pixels, rows).map(Some)
            })?;
        }
        Ok(next_due)
    }
}

impl Task for Presenter {
    fn run(&self) {
        window::name_thread();
        let mut due = 0;
        while let Some(frame) = self.queued(0, FOREVER) {
            let mut outcome = Err(vk::Result::ERROR_UNKNOWN);
            Host::contain(|| outcome = self.serve(&frame, due));
            due = outcome.unwrap_or(0);
            self.update(|state| {
                state.failure = state.failure.and(outcome.map(drop));
                state.queued.remove(0);
                // There is room for every image.
                _ = state.free.push(frame.image);
            });
        }
    }
}
