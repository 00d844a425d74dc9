//! Copies the daemon to a card and starts it, in one ssh session.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use rustix::process::geteuid;
use scoria_core::wire::handshake::{PORT_REPORT, Secret};

const CARD: &str = "{card}";
/// The status with which ssh reports its own failure.
const SSH_FAILED: i32 = 255;

/// All that varies comes on standard input, so no shell parses it and no process list shows it: `read` and `echo` are
/// built into BusyBox's shell. `set -C` keeps a link that someone else has planted from being followed.
const SCRIPT: &str = "IFS= read -r folder && read -r name && read -r secret && umask 077 \
    && mkdir -p \"$folder\" && cd \"$folder\" && rm -f \"$name\" \"$name.log\" \
    && set -C && cat > \"$name\" && chmod 700 \"$name\" \
    && { echo \"$secret\" | \"./$name\" 2> \"$name.log\" || { cat \"$name.log\" >&2; exit 1; }; }";

#[derive(clap::Args)]
pub struct Route {
    /// How ssh reaches the card, such as root@{card}; {card} stands for its name
    #[arg(long = "ssh", value_name = "DESTINATION", default_value = CARD)]
    destination: String,
    /// The folder on the card for the daemon and its log; a relative one is in your home there
    #[arg(long, value_name = "DIR", default_value = ".scoria")]
    folder: PathBuf,
}

impl Route {
    pub fn check(&self, cards: usize) -> Result<()> {
        // ssh itself can pass a name to a shell, in a ProxyCommand.
        let is_plain = |part: &str| {
            !part.is_empty()
                && !part.starts_with('-')
                && part.chars().all(|c| c.is_alphanumeric() || "._-+:%/[]".contains(c))
        };
        ensure!(
            self.destination.replace(CARD, "card").split('@').all(is_plain),
            "{:?} is not a destination for ssh; give [USER@]HOST, and put options in ~/.ssh/config",
            self.destination
        );
        ensure!(
            cards == 1 || self.destination.contains(CARD),
            "--ssh leads to one card, and there are {cards}; name the card, or write {CARD} in the destination"
        );
        ensure!(!self.folder.as_os_str().as_bytes().contains(&b'\n'), "the folder's name has a line break in it");
        Ok(())
    }

    /// Gives the daemon's port.
    pub fn start_daemon(&self, card: &str, secret: &Secret, executable: &[u8]) -> Result<u16> {
        let destination = self.destination.replace(CARD, card);
        // A path that starts with a dot or a slash is never taken for an option.
        let folder = Path::new(".").join(self.folder.strip_prefix("~").unwrap_or(&self.folder));
        // Users may share an account on the card, and cards may share a home.
        let lines = format!("\nscoria-{card}-{}\n{secret}\n", geteuid().as_raw());
        let input = [folder.as_os_str().as_bytes(), lines.as_bytes(), executable].concat();

        let mut command = Command::new("ssh");
        command.args(["-T", "-o", "ConnectTimeout=20", "--", &destination, SCRIPT]);
        let mut ssh = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().context("cannot run ssh")?;
        let mut pipe = ssh.stdin.take().context("ssh has no standard input")?;
        let output = thread::scope(|scope| {
            // If ssh stops reading, its status says why.
            scope.spawn(move || pipe.write_all(&input));
            ssh.wait_with_output()
        })?;
        match output.status.code() {
            Some(0) => {}
            Some(SSH_FAILED) | None => {
                bail!("ssh did not reach the card; make `ssh {destination}` work, or give --ssh")
            }
            Some(_) => {
                bail!("the daemon did not start in {} on {destination}; --folder names another", folder.display())
            }
        }
        // A login script may have printed something first.
        let report = String::from_utf8_lossy(&output.stdout);
        let port = report.rsplit_once(PORT_REPORT).and_then(|(_, rest)| rest.lines().next()?.parse().ok());
        port.with_context(|| format!("the daemon reported no port; {destination} printed {report:?}"))
    }
}
