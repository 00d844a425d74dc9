//! The executable does not depend on how the host's code is built.

#![cfg(target_arch = "x86_64")]

use std::fs;
use std::path::Path;
use std::process::Command;

#[test]
fn the_users_flags_and_paths_do_not_reach_the_card_and_nothing_is_built_twice() {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("a target with spaces");
    let build = || {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--offline", "--color=never", "--package", env!("CARGO_PKG_NAME"), "--target-dir"]);
        let output = cargo.arg(&target).env("RUSTFLAGS", "-Ctarget-cpu=native -Coverflow-checks").output().unwrap();
        let log = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success() && !log.contains("warning"), "{log}");
        log
    };
    build();
    let again = build();
    assert!(!again.contains("Compiling"), "{again}");

    let builds = fs::read_dir(target.join("debug/build")).unwrap();
    let mut executables = builds.filter_map(|build| fs::read(build.unwrap().path().join("out/scoria-mic")).ok());
    assert!(executables.any(|executable| scoria_mic_image::EXECUTABLE == Ok(&executable)));
}
