//! `scoria phi`, as an owner uses it.

#[path = "../../../icd/cli/tests/common/expect.rs"]
mod expect;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;
use std::{env, fs, thread};

use expect::Expect;
use scoria_model_scif::{Action, Side};
use scoria_os_linux::host::deployment;
use scoria_phi_tests::{cause, eventually, on_machine, report, scoria};
use tempfile::TempDir;

fn phi(arguments: &[&str]) -> Command {
    let mut command = scoria(&["phi"]);
    command.args(arguments);
    command
}

/// The card and the user of each, in order.
fn daemons() -> Vec<(u16, u32)> {
    let listeners = report().processes.into_iter().filter(|process| process.port.is_some());
    let mut daemons: Vec<_> = listeners.map(|process| (process.card, process.user)).collect();
    daemons.sort();
    daemons
}

const NOBODY: u32 = 65534;

#[test]
fn each_card_is_deployed_checked_and_stopped() {
    on_machine(&["--no-deploy", "--cards=2", "--cores=61"], || {
        phi(&["status"]).fails_with("mic1: no daemon is deployed; run `scoria phi deploy`");
        phi(&["deploy"]).succeeds();
        assert_eq!(daemons(), [(0, NOBODY), (1, NOBODY)]);
        assert_eq!(phi(&["status"]).succeeds().matches("with 244 threads").count(), 2);
        phi(&["stop", "mic1"]).succeeds();
        eventually(|| daemons() == [(0, NOBODY)]);
        phi(&["status", "mic0"]).succeeds();
        phi(&["status"]).fails_with("mic1: no daemon");
        phi(&["stop"]).succeeds();
        eventually(|| report().processes.is_empty());
        assert_eq!(report().logins, ["mic0", "mic1"]);
    });
}

#[test]
fn a_host_with_no_card_says_so() {
    on_machine(&["--cards=0"], || phi(&["deploy"]).fails_with("there is no Xeon Phi card"));
}

#[test]
fn one_card_that_is_down_does_not_hold_up_another() {
    on_machine(&["--no-deploy", "--cards=2", "--scif=mainline"], || {
        cause(Action::Reset);
        phi(&["deploy"]).fails_with("micctrl --boot mic0");
        assert_eq!(daemons(), [(1, NOBODY)]);
        phi(&["deploy", "mic2"]).fails_with("this host has mic0, mic1");
    });
}

#[test]
fn a_new_daemon_replaces_the_old_only_if_it_works() {
    on_machine(&[], || {
        let before = phi(&["status"]).succeeds();
        phi(&["deploy", "--ssh=elsewhere"]).fails_with("ssh did not reach the card");
        phi(&["deploy", "--folder=/bin/sh/folder"]).fails_with("the daemon did not start");
        assert_eq!(phi(&["status"]).succeeds(), before);
        assert!(phi(&["deploy"]).succeeds().contains("stopped the earlier daemon"));
        assert_ne!(phi(&["status"]).succeeds(), before);
        eventually(|| daemons().len() == 1);
    });
}

#[test]
fn a_daemon_of_another_build_is_refused_by_name() {
    on_machine(&[], || {
        const VERSION_BYTE: u64 = 8;
        cause(Action::Corrupt { sender: Side::Card, position: VERSION_BYTE });
        phi(&["status"]).fails_with("from another build");
    });
}

#[test]
fn two_users_have_a_daemon_each_and_cannot_stop_the_others() {
    on_machine(&[], || {
        let state = TempDir::new().unwrap();
        let other = |arguments: &[&str]| {
            let mut command = phi(arguments);
            command.env("XDG_STATE_HOME", state.path());
            command
        };
        other(&["deploy", "--ssh=owner@{card}"]).succeeds();
        assert_eq!(daemons(), [(0, 1000), (0, NOBODY)]);

        // After a restart, the first to deploy gets the port that the first user's file still names.
        cause(Action::Reset);
        cause(Action::Boot);
        phi(&["status"]).fails_with("the daemon is not running");
        other(&["deploy"]).succeeds();
        phi(&["status"]).fails_with("does not know your secret");
        assert!(phi(&["stop"]).succeeds().contains("was not running"));
        other(&["status"]).succeeds();
    });
}

#[test]
fn the_secret_is_private_and_a_damaged_file_is_named() {
    on_machine(&[], || {
        let path = deployment::path("mic0").unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        let text = fs::read_to_string(&path).unwrap();
        fs::write(&path, text.replace('\n', " \r\n")).unwrap();
        phi(&["status"]).succeeds();
        fs::write(&path, &text[..text.len() - 9]).unwrap();
        phi(&["status"]).fails_with(&format!("cannot read {}: it is damaged", path.display()));
        phi(&["deploy"]).succeeds();
        phi(&["status"]).succeeds();
    });
}

#[test]
fn destinations_are_never_options_or_shell() {
    on_machine(&["--no-deploy", "--cards=2"], || {
        for destination in ["-oProxyCommand=x", "root@-x", "mic0 true", "mic0;true", "$(true)", "`true`", "", "@"] {
            phi(&["deploy", "mic0", &format!("--ssh={destination}")]).fails_with("is not a destination");
        }
        phi(&["deploy", "--ssh=mic0"]).fails_with("--ssh leads to one card");
        assert!(report().logins.is_empty());
        phi(&["deploy", "mic1", "--ssh=mic0"]).fails_with("not on this card");
    });
}

#[test]
fn folders_stay_text() {
    on_machine(&["--no-deploy"], || {
        let mut folders = [" a  b ", "-", "-rf", "$(touch x)", "'\"; touch y #", "*", "back\\slash"];
        for folder in folders {
            phi(&["deploy", &format!("--folder={folder}")]).succeeds();
        }
        phi(&["deploy", "--folder=a\nb"]).fails_with("line break");
        let listing = Command::new("ssh").args(["mic0", "ls -A"]).succeeds();
        folders.sort();
        assert_eq!(listing.lines().collect::<Vec<_>>(), folders);
    });
}

#[test]
fn the_secret_is_on_no_command_line() {
    on_machine(&["--no-deploy"], || {
        let tools = TempDir::new().unwrap();
        let spy = tools.path().join("ssh");
        fs::write(&spy, "#!/bin/sh\n{ echo \"$@\"; env; } > \"$0.seen\"\nPATH=${PATH#*:}\nexec ssh \"$@\"\n").unwrap();
        fs::set_permissions(&spy, fs::Permissions::from_mode(0o700)).unwrap();
        let path = format!("{}:{}", tools.path().display(), env::var("PATH").unwrap());
        phi(&["deploy"]).env("PATH", path).succeeds();
        let secret = deployment::Deployment::load("mic0").unwrap().unwrap().secret.to_string();
        let seen = fs::read_to_string(spy.with_extension("seen")).unwrap();
        assert!(seen.contains("-- mic0") && !seen.contains(&secret));
    });
}

#[test]
fn devices_says_why_a_card_is_not_offered() {
    on_machine(&["--cards=2"], || {
        phi(&["stop", "mic1"]).succeeds();
        let listing = scoria(&["devices"]).succeeds();
        assert!(listing.contains("Xeon Phi (mic0") && !listing.contains("Xeon Phi (mic1"), "{listing}");
        assert!(listing.contains("mic1\n  Not offered: no daemon is deployed"), "{listing}");
    });
}

#[test]
fn the_demo_is_right_with_a_thread_pinned_to_each_processor() {
    on_machine(&["--cores=61"], || {
        let mut pinned = Vec::new();
        // A thread starts only if work is left when its turn comes, which one run may not show.
        eventually(|| {
            thread::scope(|scope| {
                let demo = scope.spawn(|| scoria(&["demo", "--device=phi"]).succeeds());
                while !demo.is_finished() {
                    for process in report().processes.into_iter().filter(|process| process.pinned.len() == 244) {
                        pinned = process.pinned.into_values().collect();
                    }
                    thread::sleep(Duration::from_millis(20));
                }
                assert_eq!(demo.join().unwrap().matches(" correct").count(), 4);
            });
            !pinned.is_empty()
        });
        pinned.sort();
        assert!(pinned.into_iter().eq(0..244));
    });
}
