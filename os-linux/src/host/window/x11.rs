//! X11 windows, through the application's XCB connection.
//!
//! Every request is checked or has its errors discarded, so none reaches the application's queue of events.

use core::ffi::c_void;
use core::ops::Range;
use std::sync::{Arc, OnceLock};

use rustix::net::{AddressFamily, getsockname};
use x11rb::connection::{Connection, RequestConnection};
use x11rb::cookie::VoidCookie;
use x11rb::errors::{ConnectionError, ReplyError};
use x11rb::protocol::randr::{ConnectionExt as _, ModeInfo};
use x11rb::protocol::shm::{self, ConnectionExt as _};
use x11rb::protocol::xproto::{self, ConnectionExt as _, CreateGCAux, ImageFormat, ImageOrder, VisualClass};
use x11rb::xcb_ffi::{XCBConnection, load_libxcb};

use super::{Description, Fit, Lost, Pictures, Pixel, Result, Screen, SharedPixels, Window};

/// With the longer length of the BIG-REQUESTS extension.
const PUT_IMAGE_HEADER_BYTES: usize = 28;
/// For servers that name no rate, such as Xvfb.
const USUAL_PERIOD_NANOSECONDS: u64 = 1_000_000_000 / 60;

#[derive(Clone)]
pub struct Server(Arc<XCBConnection>);

impl Server {
    /// # Safety
    /// `connection` must be an `xcb_connection_t` that outlives every call on the result, its windows and their screens.
    pub unsafe fn of_xcb(connection: *mut c_void) -> Result<Self> {
        load_libxcb()?;
        // SAFETY: as the caller promises. The connection stays the application's to close.
        Ok(Self(Arc::new(unsafe { XCBConnection::from_raw_xcb_connection(connection, false) }?)))
    }

    /// # Safety
    /// As for [`Self::of_xcb`], with a `Display` of Xlib.
    pub unsafe fn of_xlib(display: *mut c_void) -> Result<Self> {
        type GetConnection = unsafe extern "C" fn(*mut c_void) -> *mut c_void;
        static FUNCTION: OnceLock<Option<GetConnection>> = OnceLock::new();
        // SAFETY: the library is never closed, and Xlib-xcb.h gives the function this type.
        let function = FUNCTION.get_or_init(|| unsafe {
            let library = core::ptr::NonNull::new(libc::dlopen(c"libX11-xcb.so.1".as_ptr(), libc::RTLD_NOW))?;
            let symbol = libc::dlsym(library.as_ptr(), c"XGetXCBConnection".as_ptr());
            core::mem::transmute::<*mut c_void, Option<GetConnection>>(symbol)
        });
        let function =
            function.ok_or_else(|| Lost("Xlib windows need libX11-xcb.so.1, which is not installed".into()))?;
        // SAFETY: as the caller promises.
        unsafe { Self::of_xcb(function(display)) }
    }

    pub fn window(self, id: u32) -> impl Window {
        X11Window { server: self, id }
    }

    /// What the windows of a visual take. Empty if their pixels are none of ours.
    pub fn pixels(&self, visual: u32) -> &'static [Pixel] {
        let setup = self.0.setup();
        let depths = setup.roots.iter().flat_map(|screen| &screen.allowed_depths);
        let mut visuals = depths.flat_map(|depth| depth.visuals.iter().map(|visual| (depth.depth, visual)));
        let Some((depth, visual)) = visuals.find(|(_, known)| known.visual_id == visual) else { return &[] };
        let storage = setup.pixmap_formats.iter().find(|format| format.depth == depth && format.scanline_pad == 32);
        let is_direct = [VisualClass::TRUE_COLOR, VisualClass::DIRECT_COLOR].contains(&visual.class);
        match (storage.map(|format| format.bits_per_pixel), [visual.red_mask, visual.green_mask, visual.blue_mask]) {
            _ if !is_direct || setup.image_byte_order != ImageOrder::LSB_FIRST => &[],
            (Some(32), [0xff_0000, 0xff00, 0xff]) => &[Pixel::Bgra8],
            (Some(32), [0xff, 0xff00, 0xff_0000]) => &[Pixel::Rgba8],
            (Some(32), [0x3ff0_0000, 0xf_fc00, 0x3ff]) => &[Pixel::Bgr10],
            (Some(32), [0x3ff, 0xf_fc00, 0x3ff0_0000]) => &[Pixel::Rgb10],
            (Some(16), [0xf800, 0x7e0, 0x1f]) => &[Pixel::Bgr565],
            _ => &[],
        }
    }

    /// Sending a file down a socket that cannot carry one would break the connection.
    fn takes_files(&self) -> bool {
        let version = || self.0.shm_query_version().ok()?.reply().ok();
        getsockname(&*self.0).is_ok_and(|address| address.address_family() == AddressFamily::UNIX)
            && version().is_some_and(|version| (version.major_version, version.minor_version) >= (1, 2))
    }

    /// Between the refreshes of the fastest monitor.
    fn period(&self, root: xproto::Window) -> Option<u64> {
        self.0.randr_query_version(1, 3).ok()?.reply().ok()?;
        let resources = self.0.randr_get_screen_resources_current(root).ok()?.reply().ok()?;
        let period_of = |mode: &ModeInfo| {
            (1_000_000_000 * u64::from(mode.htotal) * u64::from(mode.vtotal)).checked_div(mode.dot_clock.into())
        };
        let periods = resources.crtcs.iter().filter_map(|&crtc| {
            let shown = self.0.randr_get_crtc_info(crtc, resources.config_timestamp).ok()?.reply().ok()?.mode;
            resources.modes.iter().find(|mode| mode.id == shown).and_then(period_of)
        });
        // Virtual servers make up modes that no monitor has.
        periods.filter(|period| (1_000_000..50_000_000).contains(period)).min()
    }
}

fn explain(error: ReplyError) -> Lost {
    use x11rb::protocol::ErrorKind::{Drawable, Window};
    Lost(match error {
        ReplyError::X11Error(error) if matches!(error.error_kind, Drawable | Window) => "the window is closed".into(),
        ReplyError::X11Error(error) => format!("the X server refused a request: {:?}", error.error_kind),
        ReplyError::ConnectionError(_) => "the connection to the X server is broken".into(),
    })
}

#[derive(Clone)]
struct X11Window {
    server: Server,
    id: xproto::Window,
}

impl X11Window {
    fn geometry(&self) -> Result<xproto::GetGeometryReply> {
        (|| self.server.0.get_geometry(self.id)?.reply())().map_err(explain)
    }
}

impl Window for X11Window {
    fn describe(&self) -> Result<Description> {
        let attributes = (|| self.server.0.get_window_attributes(self.id)?.reply())().map_err(explain)?;
        let geometry = self.geometry()?;
        Ok(Description {
            size: Some([geometry.width.into(), geometry.height.into()]),
            pixels: self.server.pixels(attributes.visual),
            can_ignore_alpha: geometry.depth != 32,
            can_blend: geometry.depth == 32,
        })
    }

    fn open(&self, pictures: Pictures) -> Result<Box<dyn Screen>> {
        let (connection, geometry) = (&*self.server.0, self.geometry()?);
        let context = connection.generate_id()?;
        connection.create_gc(context, self.id, &CreateGCAux::new().graphics_exposures(0))?.check().map_err(explain)?;
        let mut screen = X11Screen {
            window: self.clone(),
            pictures,
            depth: geometry.depth,
            context,
            period: self.server.period(geometry.root).unwrap_or(USUAL_PERIOD_NANOSECONDS),
            segments: Vec::new(),
            shared: Vec::new(),
        };
        // A proxy may stand between a local socket and a remote server.
        if self.server.takes_files() && screen.share().is_err() {
            screen.unshare();
        }
        Ok(Box::new(screen))
    }
}

struct X11Screen {
    window: X11Window,
    pictures: Pictures,
    depth: u8,
    context: xproto::Gcontext,
    period: u64,
    segments: Vec<shm::Seg>,
    shared: Vec<SharedPixels>,
}

type Sent<'c> = core::result::Result<VoidCookie<'c, XCBConnection>, ConnectionError>;

impl X11Screen {
    fn share(&mut self) -> Result {
        let connection = &*self.window.server.0;
        for _ in 0..self.pictures.count {
            let ((pixels, file), segment) = (SharedPixels::new(self.pictures.bytes())?, connection.generate_id()?);
            connection.shm_attach_fd(segment, file, true)?.check()?;
            self.segments.push(segment);
            self.shared.push(pixels);
        }
        Ok(())
    }

    fn unshare(&mut self) {
        for segment in self.segments.drain(..) {
            _ = self.window.server.0.shm_detach(segment).map(VoidCookie::ignore_error);
        }
        self.shared.clear();
    }

    /// The size of a swapchain is within that of the protocol's numbers.
    fn put(&self, picture: usize, pixels: &[u8], rows: Range<u32>) -> Sent<'_> {
        let (connection, window, format) = (&*self.window.server.0, self.window.id, ImageFormat::Z_PIXMAP);
        let (width, height, top) = (self.pictures.size[0] as u16, rows.len() as u16, rows.start as i16);
        let [start, end] = [rows.start, rows.end].map(|row| row as usize * self.pictures.row_bytes());
        let Self { context, depth, .. } = *self;
        let Some(&segment) = self.segments.get(picture) else {
            return connection.put_image(format, window, context, width, height, 0, top, 0, depth, &pixels[start..end]);
        };
        let (format, offset) = (format.into(), (SharedPixels::OFFSET + start) as u32);
        connection.shm_put_image(
            window, context, width, height, 0, 0, width, height, 0, top, depth, format, false, segment, offset,
        )
    }
}

impl Screen for X11Screen {
    fn shared(&self) -> &[SharedPixels] {
        &self.shared
    }

    fn show(&self, picture: usize, pixels: &[u8], rows: Range<u32>) -> Result<Fit> {
        let room = match self.segments.is_empty() {
            true => self.window.server.0.maximum_request_bytes().saturating_sub(PUT_IMAGE_HEADER_BYTES),
            false => self.pictures.bytes(),
        };
        let step = (room / self.pictures.row_bytes()).max(1);
        let bands = rows.clone().step_by(step).map(|top| top..rows.end.min(top + step as u32));
        let sent: Vec<_> = bands.map(|band| self.put(picture, pixels, band)).collect();
        // The server answers in order, so with this answer it has read the pixels, and the checks wait for nothing.
        let fit = self.fit();
        let checked = sent.into_iter().map(|request| request?.check()).fold(Ok(()), core::result::Result::and);
        checked.map_err(explain).and(fit)
    }

    fn fit(&self) -> Result<Fit> {
        let geometry = self.window.geometry()?;
        Ok(if [geometry.width, geometry.height].map(u32::from) == self.pictures.size {
            Fit::Exact
        } else {
            Fit::Resized
        })
    }

    fn period(&self) -> Option<u64> {
        Some(self.period)
    }
}

impl Drop for X11Screen {
    fn drop(&mut self) {
        self.unshare();
        _ = self.window.server.0.free_gc(self.context).map(VoidCookie::ignore_error);
        _ = self.window.server.0.flush();
    }
}
