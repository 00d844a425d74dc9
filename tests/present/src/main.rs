//! Presents on the first device that the loader offers, to servers of its own. It takes the arguments of Rust's test
//! runner: `scoria run -- target/release/scoria-present-tests [FILTER]`.

mod cube;
mod headless;
mod picture;
mod process;
mod scenes;
mod wayland;
mod weston;
mod x11;
mod xvfb;

use std::process::ExitCode;
use std::sync::mpsc::{RecvTimeoutError, channel};

use libtest_mimic::{Arguments, Trial};

macro_rules! cases {
    ($($module:ident::{$($function:ident),* $(,)?}),* $(,)?) => {
        [$($((concat!(stringify!($module), "::", stringify!($function)), $module::$function as fn())),*),*]
    };
}

/// Fails a case that hangs.
fn supervise(case: fn()) -> Result<(), libtest_mimic::Failed> {
    let (sender, receiver) = channel();
    let thread = std::thread::spawn(move || {
        case();
        _ = sender.send(());
    });
    match receiver.recv_timeout(4 * process::patience()) {
        Err(RecvTimeoutError::Timeout) => Err("it hangs".into()),
        _ => thread.join().or(Err("it panicked".into())),
    }
}

fn main() -> ExitCode {
    // SAFETY: there is no other thread yet. Mesa's layer for choosing devices would talk to the user's own servers.
    unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    let cases = cases![
        headless::{
            every_format_and_mode,
            acquiring_times_out,
            a_retired_swapchain_is_out_of_date,
            presenting_waits_for_no_signal,
            the_thread_sleeps_and_ends,
            the_driver_links_no_window_library,
        },
        x11::{
            shared_memory,
            without_shared_memory,
            over_tcp,
            through_a_proxy_that_drops_files,
            xlib,
            other_depths,
            longer_than_a_request,
            an_image_in_a_swapchains_memory,
            fifo_is_paced,
            mailbox_replaces_frames,
            only_changed_rows_are_sent,
            resizing,
            presenting_waits_for_no_signal,
            one_of_two_windows_is_closed,
            the_server_dies,
        },
        wayland::{
            every_mode,
            resizing,
            blending,
            fifo_is_paced,
            a_frame_precedes_later_requests,
            presenting_waits_for_no_signal,
            a_closed_window_stalls_nothing,
            the_compositor_dies,
        },
        cube::{on_xvfb, on_weston},
    ];
    let chosen = cases.into_iter().filter(|(name, _)| scoria_harness::is_in_slice(name));
    let trials = chosen.map(|(name, case)| Trial::test(name, move || supervise(case))).collect();
    // One at a time, since a case counts the threads of the process.
    libtest_mimic::run(&Arguments { test_threads: Some(1), ..Arguments::from_args() }, trials).exit_code()
}
