//! Wayland surfaces, through the application's display.
//!
//! Our objects send their events to queues of our own, each of which one thread reads. The socket is read only while
//! a call needs an event.

use core::ffi::c_void;
use core::ops::Range;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use wayland_client::backend::{Backend, ObjectId, WaylandError};
use wayland_client::protocol::wl_buffer::WlBuffer;
use wayland_client::protocol::wl_callback::{self, WlCallback};
use wayland_client::protocol::wl_registry::{self, WlRegistry};
use wayland_client::protocol::wl_shm::{Format, WlShm};
use wayland_client::protocol::wl_shm_pool::WlShmPool;
use wayland_client::protocol::wl_surface::{self, WlSurface};
use wayland_client::{Connection, Dispatch, EventQueue, Proxy, QueueHandle, delegate_noop};

use super::{Description, Fit, Lost, Pictures, Pixel, Result, Screen, SharedPixels, Window};
use crate::base::{now, timespec};

/// A compositor invites no frames for a surface that is hidden, and a program must still get on.
const HIDDEN_PERIOD_NANOSECONDS: u64 = 250_000_000;

/// # Safety
/// These must be a `wl_display` and a `wl_surface` of it, which outlive the result and its screens.
pub unsafe fn window(display: *mut c_void, surface: *mut c_void) -> Result<impl Window> {
    if !wayland_sys::client::is_lib_available() {
        return Err(Lost("Wayland windows need libwayland-client.so.0, which does not load".into()));
    }
    // SAFETY: as the caller promises.
    let surface = unsafe { ObjectId::from_ptr(WlSurface::interface(), surface.cast()) }?;
    Ok(WaylandWindow { display: display.expose_provenance(), surface, memory: OnceLock::new() })
}

/// What the events of one queue have said.
#[derive(Default)]
struct Heard {
    memory: Option<WlShm>,
    /// A bit for each picture.
    held: u64,
    awaits_frame: bool,
}

impl Dispatch<WlRegistry, ()> for Heard {
    fn event(
        heard: &mut Self,
        registry: &WlRegistry,
        event: wl_registry::Event,
        _: &(),
        _: &Connection,
        queue: &QueueHandle<Self>,
    ) {
        if let wl_registry::Event::Global { name, interface, .. } = event
            && interface == WlShm::interface().name
        {
            heard.memory = Some(registry.bind(name, 1, queue, ()));
        }
    }
}

impl Dispatch<WlBuffer, usize> for Heard {
    /// The only event is the release.
    fn event(
        heard: &mut Self,
        _: &WlBuffer,
        _: <WlBuffer as Proxy>::Event,
        picture: &usize,
        _: &Connection,
        _: &QueueHandle<Self>,
    ) {
        heard.held &= !(1 << picture);
    }
}

impl Dispatch<WlCallback, ()> for Heard {
    fn event(heard: &mut Self, _: &WlCallback, _: wl_callback::Event, _: &(), _: &Connection, _: &QueueHandle<Self>) {
        heard.awaits_frame = false;
    }
}

delegate_noop!(Heard: ignore WlShm);
delegate_noop!(Heard: WlShmPool);

/// An event queue of libwayland. An object is on that of the connection through which it was asked for.
struct Channel {
    connection: Connection,
    events: Mutex<(EventQueue<Heard>, Heard)>,
}

fn broken(error: impl core::fmt::Display) -> Lost {
    Lost(format!("the connection to the compositor is broken: {error}"))
}

/// Says whether a call on the socket was done, rather than put off.
fn is_done<T>(outcome: core::result::Result<T, WaylandError>) -> Result<bool> {
    match outcome {
        Err(WaylandError::Io(error)) if error.kind() == ErrorKind::WouldBlock => Ok(false),
        outcome => outcome.map(|_| true).map_err(broken),
    }
}

impl Channel {
    fn events(&self) -> MutexGuard<'_, (EventQueue<Heard>, Heard)> {
        self.events.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends all requests, and waits until `deadline` at most for events.
    fn listen(&self, deadline: u64) -> Result {
        let is_sent = is_done(self.connection.flush())?;
        // There is no reading to do if another thread has put events on this queue.
        let reading = self.connection.prepare_read();
        if self.dispatch()? > 0 {
            return Ok(());
        }
        if let Some(reading) = reading {
            let socket = reading.connection_fd();
            let mut watched =
                [PollFd::new(&socket, if is_sent { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT })];
            match poll(&mut watched, Some(&timespec(deadline.saturating_sub(now())))) {
                Ok(0) | Err(Errno::INTR) => {}
                Ok(_) => _ = is_done(reading.read())?,
                Err(error) => return Err(broken(error)),
            }
        }
        self.dispatch().map(drop)
    }

    fn dispatch(&self) -> Result<usize> {
        let (queue, heard) = &mut *self.events();
        let count = queue.dispatch_pending(heard).map_err(broken)?;
        self.connection.backend().last_error().map_or(Ok(count), |error| Err(broken(error)))
    }
}

struct WaylandWindow {
    display: usize,
    surface: ObjectId,
    /// Bound once, since a compositor keeps each registry until its client leaves.
    memory: OnceLock<Result<(Channel, WlShm)>>,
}

impl WaylandWindow {
    fn channel(&self) -> Channel {
        // SAFETY: the display outlives the window and its screens.
        let backend = unsafe { Backend::from_foreign_display(core::ptr::with_exposed_provenance_mut(self.display)) };
        let connection = Connection::from_backend(backend);
        Channel { events: Mutex::new((connection.new_event_queue(), Heard::default())), connection }
    }

    fn bind_memory(&self) -> Result<(Channel, WlShm)> {
        let channel = self.channel();
        let memory = {
            let (queue, heard) = &mut *channel.events();
            let registry = channel.connection.display().get_registry(&queue.handle(), ());
            channel.connection.roundtrip().map_err(broken)?;
            queue.dispatch_pending(heard).map_err(broken)?;
            channel.connection.backend().destroy_object(&registry.id())?;
            heard.memory.take()
        };
        Ok((channel, memory.ok_or_else(|| Lost("the compositor offers no shared memory".into()))?))
    }
}

impl Window for WaylandWindow {
    fn describe(&self) -> Result<Description> {
        // Every compositor takes these pixels.
        Ok(Description { size: None, pixels: &[Pixel::Bgra8], can_ignore_alpha: true, can_blend: true })
    }

    fn open(&self, pictures: Pictures) -> Result<Box<dyn Screen>> {
        let (_, memory) = self.memory.get_or_init(|| self.bind_memory()).as_ref().map_err(Lost::clone)?;
        let (releases, frames) = (self.channel(), self.channel());
        let (memory, queue) = (WlShm::from_id(&releases.connection, memory.id())?, releases.events().0.handle());
        let surface = WlSurface::from_id(&frames.connection, self.surface.clone())?;
        let mut screen = WaylandScreen {
            surface,
            is_paced: pictures.is_paced,
            buffers: Vec::new(),
            shared: Vec::new(),
            releases,
            frames,
        };
        let [width, height] = pictures.size.map(|length| length as i32);
        let format = if pictures.blends { Format::Argb8888 } else { Format::Xrgb8888 };
        for picture in 0..pictures.count {
            let (pixels, file) = SharedPixels::new(pictures.bytes())?;
            let pool = memory.create_pool(file.as_fd(), pixels.file_bytes().try_into()?, &queue, ());
            let (offset, row_bytes) = (SharedPixels::OFFSET as i32, pictures.row_bytes() as i32);
            screen.buffers.push(pool.create_buffer(offset, width, height, row_bytes, format, &queue, picture));
            screen.shared.push(pixels);
            pool.destroy();
        }
        screen.releases.listen(0)?;
        Ok(Box::new(screen))
    }
}

struct WaylandScreen {
    surface: WlSurface,
    is_paced: bool,
    buffers: Vec<WlBuffer>,
    shared: Vec<SharedPixels>,
    releases: Channel,
    frames: Channel,
}

impl WaylandScreen {
    /// Waits for the compositor to invite this frame, and asks it to invite the next.
    fn keep_pace(&self) -> Result {
        let deadline = now() + HIDDEN_PERIOD_NANOSECONDS;
        while self.frames.events().1.awaits_frame && now() < deadline {
            self.frames.listen(deadline)?;
        }
        let (queue, heard) = &mut *self.frames.events();
        if !core::mem::replace(&mut heard.awaits_frame, true) {
            self.surface.frame(&queue.handle(), ());
        }
        Ok(())
    }
}

impl Screen for WaylandScreen {
    fn shared(&self) -> &[SharedPixels] {
        &self.shared
    }

    fn show(&self, picture: usize, _: &[u8], rows: Range<u32>) -> Result<Fit> {
        if self.is_paced {
            self.keep_pace()?;
        }
        self.releases.events().1.held |= 1 << picture;
        self.surface.attach(Some(&self.buffers[picture]), 0, 0);
        if self.surface.version() >= wl_surface::REQ_DAMAGE_BUFFER_SINCE {
            self.surface.damage_buffer(0, rows.start as i32, i32::MAX, rows.len() as i32);
        } else {
            self.surface.damage(0, 0, i32::MAX, i32::MAX);
        }
        self.surface.commit();
        is_done(self.frames.connection.flush()).map(|_| Fit::Exact)
    }

    fn commits_requests(&self) -> bool {
        true
    }

    fn holds(&self, picture: usize) -> bool {
        self.releases.events().1.held >> picture & 1 == 1
    }

    fn listen(&self, deadline: u64) -> Result {
        self.releases.listen(deadline)
    }
}

impl Drop for WaylandScreen {
    fn drop(&mut self) {
        self.buffers.iter().for_each(WlBuffer::destroy);
        _ = self.releases.connection.flush();
    }
}
