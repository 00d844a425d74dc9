//! `vkcube`, unmodified, before and after its window is resized.
//!
//! With `SCORIA_TEST_SCREENSHOTS=DIR`, the pictures that were judged are saved there.

use std::fs::{self, File};
use std::io::Write;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::{Command, Stdio};

use x11rb::connection::Connection;
use x11rb::protocol::xproto::{ConnectionExt, MapState};

use crate::picture::Picture;
use crate::process::{Process, eventually};
use crate::scenes::Window;
use crate::weston::{BACKGROUND, OUTPUT_SIZE, Weston};
use crate::xvfb::{XcbWindow, Xvfb, connect};

const FIRST_SIZE: [u32; 2] = [500, 500];
/// The program clears to 0.2.
const GREY: u32 = 0x33_3333;

/// The cube turns, so this checks what holds of every frame: its place, its outline and its colours.
fn judge(picture: &Picture, size: [u32; 2]) -> Result<(), String> {
    let check = |holds: bool, complaint: &str| holds.then_some(()).ok_or(format!("at {size:?}, {complaint}"));
    check(picture.size == size, &format!("the window shows {:?} pixels", picture.size))?;
    let (cube, corner) = picture.trimmed(GREY);
    let side = size[0].min(size[1]);
    for axis in 0..2 {
        check(
            (side * 45 / 100..side * 85 / 100).contains(&cube.size[axis]),
            &format!("the cube's size is {:?}", cube.size),
        )?;
        check((2 * corner[axis] + cube.size[axis]).abs_diff(size[axis]) < side / 5, "the cube is off the centre")?;
    }
    let rows = cube.pixels.chunks(cube.size[0] as usize);
    let widths: Vec<_> =
        rows.map(|row| Picture { size: [cube.size[0], 1], pixels: row.into() }.trimmed(GREY).0).collect();
    let inside: Vec<_> = widths.iter().flat_map(|row| &row.pixels).map(|pixel| pixel.to_be_bytes()).collect();
    let percent =
        |is_counted: fn(&[u8; 4]) -> bool| 100 * inside.iter().filter(|pixel| is_counted(pixel)).count() / inside.len();
    check(percent(|pixel| u32::from_be_bytes(*pixel) == GREY) < 2, "the cube has holes")?;
    check(
        percent(|&[_, red, green, blue]| green > red.saturating_add(20) && blue > red.saturating_add(20)) >= 5,
        "no blue logo",
    )?;
    check(percent(|&[_, red, _, blue]| red > blue.saturating_add(20)) == 0, "red and blue have changed places")
}

/// Waits for a right picture, and then for another.
fn expect_cube(name: &str, size: [u32; 2], screenshot: impl Fn() -> Picture) {
    let right_picture = |other_than: Option<&Picture>| {
        eventually(|| {
            let picture = screenshot();
            if let Some(folder) = std::env::var_os("SCORIA_TEST_SCREENSHOTS").filter(|_| !picture.pixels.is_empty()) {
                picture.save(&Path::new(&folder).join(name));
            }
            judge(&picture, size)?;
            if other_than == Some(&picture) { Err("the cube stands still".into()) } else { Ok(picture) }
        })
    };
    right_picture(Some(&right_picture(None)));
}

pub fn on_xvfb() {
    let server = Xvfb::start(24, &[]);
    let mut cube = Process::start(Command::new("vkcube").env("DISPLAY", server.display()).stderr(Stdio::null()));
    let connection = connect(&server.display());
    let id = eventually(|| {
        let windows = connection.query_tree(connection.setup().roots[0].root).unwrap().reply().unwrap().children;
        let is_seen =
            |&id: &u32| connection.get_window_attributes(id).unwrap().reply().unwrap().map_state == MapState::VIEWABLE;
        windows.into_iter().find(is_seen).ok_or("vkcube opens no window".into())
    });
    let (window, size) = (XcbWindow { connection, id }, [801, 603]);
    expect_cube("xvfb.png", FIRST_SIZE, || window.screenshot());
    window.resize(size);
    expect_cube("xvfb-resized.png", size, || window.screenshot());
    assert!(cube.is_running());
}

pub fn on_weston() {
    /// The size of `xdg_toplevel.set_maximized`, and its opcode.
    const SET_MAXIMIZED: u32 = 8 << 16 | 9;
    let (weston, trace) = (Weston::start(), tempfile::NamedTempFile::new().unwrap());
    // This compositor has no input to resize with. So the test shares the program's socket, and asks in its name.
    let mut socket = weston.connect();
    let mut command = weston.command("vkcube-wayland");
    command.env("WAYLAND_SOCKET", "0").stdin(OwnedFd::from(socket.try_clone().unwrap()));
    let mut cube = Process::start(command.env("WAYLAND_DEBUG", "client").stderr(File::create(&trace).unwrap()));
    let screenshot = || weston.screenshot().trimmed(BACKGROUND).0;
    expect_cube("weston.png", FIRST_SIZE, screenshot);
    let trace = fs::read_to_string(&trace).unwrap();
    let (_, rest) = trace.split_once("new id xdg_toplevel").expect("vkcube-wayland opens no window");
    let toplevel: u32 = rest[1..rest.find(')').unwrap()].parse().unwrap();
    socket.write_all([toplevel, SET_MAXIMIZED].map(u32::to_ne_bytes).as_flattened()).unwrap();
    expect_cube("weston-resized.png", OUTPUT_SIZE, screenshot);
    assert!(cube.is_running());
}
