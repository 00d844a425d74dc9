//! Builds this package alone, so that no other turns on a dependency's `std` or `alloc` feature.

use std::process::Command;

#[test]
fn the_compiler_links_and_runs_with_no_allocator() {
    let output = Command::new(env!("CARGO"))
        .args(["run", "--offline", "--package", env!("CARGO_PKG_NAME")])
        .args(["--config", "profile.dev.panic='abort'", "--config", "profile.dev.opt-level=0"])
        .args(["--target-dir", concat!(env!("CARGO_TARGET_TMPDIR"), "/no-allocator")])
        .output()
        .expect("cargo starts");
    assert!(output.status.success(), "{}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
}
