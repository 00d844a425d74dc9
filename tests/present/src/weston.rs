//! A compositor with no display, and its windows.

use std::cell::RefCell;
use std::fs;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use scoria_harness::present::NativeWindow;
use tempfile::TempDir;
use wayland_client::globals::{GlobalListContents, registry_queue_init};
use wayland_client::protocol::{wl_compositor::WlCompositor, wl_registry::WlRegistry, wl_surface::WlSurface};
use wayland_client::{Connection, Dispatch, EventQueue, Proxy, QueueHandle, delegate_noop};
use wayland_protocols::xdg::shell::client::xdg_surface::{self, XdgSurface};
use wayland_protocols::xdg::shell::client::{xdg_toplevel::XdgToplevel, xdg_wm_base::XdgWmBase};

use crate::picture::Picture;
use crate::process::{Process, eventually};
use crate::scenes::Window;

pub const OUTPUT_SIZE: [u32; 2] = [720, 560];
pub const BACKGROUND: u32 = 0x10_2030;
const SOCKET: &str = "weston";

pub struct Weston {
    pub process: RefCell<Process>,
    folder: TempDir,
}

/// A program that finds no compositor but the one in `folder`.
fn command(folder: &TempDir, program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("XDG_RUNTIME_DIR", folder.path()).env("WAYLAND_DISPLAY", SOCKET).env_remove("DISPLAY");
    command
}

impl Weston {
    pub fn start() -> Self {
        let (folder, [width, height]) = (tempfile::tempdir().unwrap(), OUTPUT_SIZE);
        let (settings, plain) =
            (folder.path().join("weston.ini"), "panel-position=none\nstartup-animation=none\nclose-animation=none");
        fs::write(&settings, format!("[shell]\nbackground-color=0xff{BACKGROUND:06x}\n{plain}\n")).unwrap();
        let mut weston = command(&folder, "weston");
        // Only a compositor that is being debugged lets any client take screenshots.
        weston.args(["--backend=headless-backend.so", "--use-pixman", "--idle-time=0", "--debug", "--socket", SOCKET]);
        weston.args([format!("--width={width}"), format!("--height={height}")]).arg("--config").arg(settings);
        Self { process: Process::start(weston.stdout(Stdio::null()).stderr(Stdio::null())).into(), folder }
    }

    pub fn command(&self, program: &str) -> Command {
        command(&self.folder, program)
    }

    pub fn connect(&self) -> UnixStream {
        eventually(|| {
            UnixStream::connect(self.folder.path().join(SOCKET)).map_err(|error| format!("no Weston: {error}"))
        })
    }

    pub fn screenshot(&self) -> Picture {
        let folder = tempfile::tempdir().unwrap();
        assert!(
            self.command("weston-screenshooter").env("XDG_PICTURES_DIR", folder.path()).status().unwrap().success()
        );
        Picture::load(&fs::read_dir(folder.path()).unwrap().next().expect("no screenshot").unwrap().path())
    }
}

#[derive(Default)]
struct Client {
    is_configured: bool,
}

impl Dispatch<WlRegistry, GlobalListContents> for Client {
    fn event(
        _: &mut Self,
        _: &WlRegistry,
        _: <WlRegistry as Proxy>::Event,
        _: &GlobalListContents,
        _: &Connection,
        _: &QueueHandle<Self>,
    ) {
    }
}

impl Dispatch<XdgSurface, ()> for Client {
    fn event(
        client: &mut Self,
        surface: &XdgSurface,
        event: xdg_surface::Event,
        _: &(),
        _: &Connection,
        _: &QueueHandle<Self>,
    ) {
        if let xdg_surface::Event::Configure { serial } = event {
            surface.ack_configure(serial);
            client.is_configured = true;
        }
    }
}

delegate_noop!(Client: ignore WlCompositor);
delegate_noop!(Client: ignore WlSurface);
delegate_noop!(Client: ignore XdgWmBase);
delegate_noop!(Client: ignore XdgToplevel);

pub struct WaylandWindow {
    pub toplevel: XdgToplevel,
    surface: WlSurface,
    events: RefCell<EventQueue<Client>>,
    connection: Connection,
    pub weston: Weston,
}

impl WaylandWindow {
    /// The one window of a new compositor.
    pub fn open() -> Self {
        let weston = Weston::start();
        let connection = Connection::from_socket(weston.connect()).unwrap();
        let (globals, events) = registry_queue_init::<Client>(&connection).unwrap();
        let queue = events.handle();
        let surface = globals.bind::<WlCompositor, _, _>(&queue, 4..=4, ()).unwrap().create_surface(&queue, ());
        let shell: XdgWmBase = globals.bind(&queue, 1..=1, ()).unwrap();
        let toplevel = shell.get_xdg_surface(&surface, &queue, ()).get_toplevel(&queue, ());
        surface.commit();
        let window = Self { toplevel, surface, events: events.into(), connection, weston };
        window.accept_configuration();
        window
    }

    pub fn accept_configuration(&self) {
        let mut client = Client::default();
        while !client.is_configured {
            self.events.borrow_mut().blocking_dispatch(&mut client).unwrap();
        }
    }

    /// Fails if the compositor has found fault with any request so far.
    pub fn assert_in_order(&self) {
        self.connection.roundtrip().unwrap();
    }
}

impl Window for WaylandWindow {
    fn native(&self) -> NativeWindow {
        NativeWindow::Wayland {
            display: self.connection.backend().display_ptr().cast(),
            surface: self.surface.id().as_ptr().cast(),
        }
    }

    fn screenshot(&self) -> Picture {
        self.weston.screenshot().trimmed(BACKGROUND).0
    }
}
