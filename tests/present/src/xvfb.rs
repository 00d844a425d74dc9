//! An X server, ways to reach it, and its windows.

use std::ffi::CString;
use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

use scoria_harness::present::NativeWindow;
use x11rb::connection::Connection;
use x11rb::protocol::xproto::{ConfigureWindowAux, ConnectionExt, ImageFormat, WindowClass};
use x11rb::xcb_ffi::XCBConnection;

use crate::picture::Picture;
use crate::process::Process;
use crate::scenes::Window;

/// The port of display zero.
const FIRST_PORT: u16 = 6000;

pub struct Xvfb {
    pub process: Process,
    number: u32,
}

/// Passes one client's bytes to the server and back, but none of its files.
pub struct Relay {
    pub display: String,
    sent: Arc<AtomicUsize>,
}

impl Relay {
    pub fn bytes_sent(&self) -> usize {
        self.sent.load(Relaxed)
    }
}

fn pump(mut from: File, mut to: File, count: &AtomicUsize) {
    let mut bytes = [0; 1 << 16];
    while let Ok(read @ 1..) = from.read(&mut bytes) {
        count.fetch_add(read, Relaxed);
        _ = to.write_all(&bytes[..read]);
    }
}

impl Xvfb {
    pub fn start(depth: u32, options: &[&str]) -> Self {
        let mut command = Command::new("Xvfb");
        command.args(["-displayfd", "1", "-nolisten", "tcp", "-noreset", "-extension", "GLX", "-screen", "0"]);
        command.arg(format!("1280x1024x{depth}")).args(options).stdout(Stdio::piped()).stderr(Stdio::null());
        let (mut process, mut line) = (Process::start(&mut command), String::new());
        BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Self { process, number: line.trim().parse().expect("Xvfb does not start") }
    }

    pub fn display(&self) -> String {
        format!(":{}", self.number)
    }

    /// How many of the driver's pictures the server has mapped.
    pub fn shared_pictures(&self) -> usize {
        std::fs::read_to_string(format!("/proc/{}/maps", self.process.0.id())).unwrap().matches("memfd:scoria").count()
    }

    fn relay(&self, display: String, accept: impl FnOnce() -> OwnedFd + Send + 'static) -> Relay {
        let server =
            File::from(OwnedFd::from(UnixStream::connect(format!("/tmp/.X11-unix/X{}", self.number)).unwrap()));
        let relay = Relay { display, sent: Arc::default() };
        let sent = relay.sent.clone();
        thread::spawn(move || {
            let client = File::from(accept());
            let (from, to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
            thread::spawn(move || pump(from, to, &AtomicUsize::default()));
            pump(client, server, &sent);
        });
        relay
    }

    pub fn relay_over_tcp(&self) -> Relay {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let display = format!("127.0.0.1:{}", listener.local_addr().unwrap().port() - FIRST_PORT);
        self.relay(display, move || {
            let (client, _) = listener.accept().unwrap();
            client.set_nodelay(true).unwrap();
            client.into()
        })
    }

    pub fn relay_locally(&self) -> Relay {
        let number = 1_000_000 + std::process::id();
        let address = SocketAddr::from_abstract_name(format!("/tmp/.X11-unix/X{number}")).unwrap();
        let listener = UnixListener::bind_addr(&address).unwrap();
        self.relay(format!(":{number}"), move || listener.accept().unwrap().0.into())
    }
}

pub struct XcbWindow {
    pub connection: XCBConnection,
    pub id: u32,
}

pub fn connect(display: &str) -> XCBConnection {
    XCBConnection::connect(Some(&CString::new(display).unwrap())).expect("cannot connect to Xvfb").0
}

impl XcbWindow {
    pub fn open(display: &str, size: [u32; 2]) -> Self {
        let (connection, [width, height]) = (connect(display), size.map(|length| length as u16));
        let (id, root, class) =
            (connection.generate_id().unwrap(), connection.setup().roots[0].root, WindowClass::INPUT_OUTPUT);
        connection
            .create_window(0, id, root, 5, 7, width, height, 0, class, 0, &Default::default())
            .unwrap()
            .check()
            .unwrap();
        connection.map_window(id).unwrap().check().unwrap();
        Self { connection, id }
    }

    pub fn resize(&self, [width, height]: [u32; 2]) {
        self.connection
            .configure_window(self.id, &ConfigureWindowAux::new().width(width).height(height))
            .unwrap()
            .check()
            .unwrap();
    }

    pub fn close(&self) {
        self.connection.destroy_window(self.id).unwrap().check().unwrap();
    }
}

impl Window for XcbWindow {
    fn native(&self) -> NativeWindow {
        NativeWindow::Xcb { connection: self.connection.get_raw_xcb_connection(), window: self.id }
    }

    fn screenshot(&self) -> Picture {
        let shape = self.connection.get_geometry(self.id).unwrap().reply().unwrap();
        let request =
            self.connection.get_image(ImageFormat::Z_PIXMAP, self.id, 0, 0, shape.width, shape.height, u32::MAX);
        let (bytes, pixel_bytes) =
            (request.unwrap().reply().unwrap().data, usize::from(shape.depth).next_power_of_two() / 8);
        let rows = bytes.chunks(bytes.len() / usize::from(shape.height));
        let pixels = rows.flat_map(|row| row.chunks(pixel_bytes).take(shape.width.into()));
        let value = |pixel: &[u8]| {
            pixel.iter().rfold(0, |value, &byte| value << 8 | u32::from(byte)) & ((1 << shape.depth) - 1)
        };
        Picture { size: [shape.width, shape.height].map(u32::from), pixels: pixels.map(value).collect() }
    }
}
