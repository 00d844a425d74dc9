//! The map in which `perf` looks up addresses that belong to no file.

use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;

pub fn name_code(address: u64, bytes: usize, name: impl Display) -> io::Result<()> {
    let path = format!("/tmp/perf-{}.map", std::process::id());
    // Others can write to that folder, so a link there is not followed.
    let mut map =
        std::fs::File::options().append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path)?;
    // In one write, since other threads add lines too.
    map.write_all(format!("{address:x} {bytes:x} {name}\n").as_bytes())
}
