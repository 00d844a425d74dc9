//! An `ssh` that reads its arguments as OpenSSH does, and reaches only the modelled cards. It uses no network.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail};
use scoria_model_scif::{Link, Note};

use super::files::Facts;
use super::own_root;

/// What OpenSSH exits with when it, and not the remote command, fails.
const SSH_FAILED: u8 = 255;
const FLAGS: &[u8] = b"1246AaCfGgKkMNnPqsTtVvXxYy";
const OPTIONS_WITH_VALUES: &[u8] = b"BbcDEeFIiJLlmOopQRSWw";

#[derive(Default)]
struct Invocation {
    user: Option<String>,
    destination: String,
    command: Vec<OsString>,
    no_input: bool,
}

impl Invocation {
    /// Options may also follow the destination, unless `--` came before it.
    fn parse(mut words: impl Iterator<Item = OsString>) -> Result<Self> {
        let (mut invocation, mut destination, mut options_ended) = (Self::default(), None, false);
        while let Some(word) = words.next() {
            match word.as_bytes() {
                b"--" if !options_ended => options_ended = true,
                [b'-', letters @ ..] if !options_ended && !letters.is_empty() => {
                    invocation.options(letters, &mut words)?
                }
                _ if destination.is_none() => destination = Some(word),
                _ => invocation.command = [word].into_iter().chain(&mut words).collect(),
            }
        }
        invocation.destination =
            destination.context("usage: ssh [options] destination [command]")?.display().to_string();
        Ok(invocation)
    }

    fn options(&mut self, letters: &[u8], words: &mut impl Iterator<Item = OsString>) -> Result<()> {
        for (index, &letter) in letters.iter().enumerate() {
            if OPTIONS_WITH_VALUES.contains(&letter) {
                let attached =
                    Some(OsStr::from_bytes(&letters[index + 1..]).to_owned()).filter(|rest| !rest.is_empty());
                let value = attached.or_else(|| words.next());
                let value = value.with_context(|| format!("option requires an argument -- {}", letter as char))?;
                if letter == b'l' {
                    self.user.get_or_insert(value.display().to_string());
                }
                break;
            } else if !FLAGS.contains(&letter) {
                bail!("unknown option -- {}", letter as char);
            }
            self.no_input |= letter == b'n';
        }
        Ok(())
    }
}

pub fn run(arguments: impl Iterator<Item = OsString>) -> Result<u8> {
    Ok(log_in(arguments).unwrap_or_else(|error| {
        eprintln!("ssh: {error:#}");
        SSH_FAILED
    }))
}

fn log_in(arguments: impl Iterator<Item = OsString>) -> Result<u8> {
    let Invocation { user, destination, command, no_input } = Invocation::parse(arguments)?;
    let link = Link::of_this_machine()?;
    link.note(Note::Login(destination.clone()))?;
    let (named_user, host) =
        destination.rsplit_once('@').map_or((None, &*destination), |(user, host)| (Some(user), host));
    // Most owners log in as root, which is also the harder case for a daemon that must give up its privileges.
    let user = user.as_deref().or(named_user).unwrap_or("root");

    let mut cards = (0..).map_while(|card| {
        let root = own_root().ok()?.with_file_name(format!("mic{card}"));
        Some((Facts::read(&root).ok()?, root))
    });
    let (facts, root) = cards
        .find(|(facts, _)| host == format!("mic{}", facts.card) || (!host.is_empty() && host == facts.alias))
        .with_context(|| format!("Could not resolve hostname {host}: Name or service not known"))?;
    let _session = link
        .attach(facts.card, None, 0)
        .ok()
        .with_context(|| format!("connect to host {host} port 22: No route to host"))?;
    run_shell(&root, user, &command, no_input)
}

fn run_shell(root: &Path, user: &str, command: &[OsString], no_input: bool) -> Result<u8> {
    let home = if user == "root" { "root" } else { "home/owner" };
    fs::create_dir_all(root.join(home))?;
    let mut shell = Command::new("/bin/sh");
    if !command.is_empty() {
        shell.arg("-c").arg(command.join(OsStr::new(" ")));
    }
    let mut shell = shell
        .current_dir(root.join(home))
        .env_clear()
        .envs([
            ("HOME", format!("/{home}")),
            ("PWD", format!("/{home}")),
            ("PATH", "/bin".into()),
            ("USER", user.into()),
        ])
        .env("LD_PRELOAD", env::var_os("LD_PRELOAD").unwrap_or_default())
        .env("SCORIA_SIM_ROOT", root)
        .stdin(if no_input { Stdio::null() } else { Stdio::inherit() })
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()?;

    // As with the real one, the session lasts until the last process on the card has closed these.
    let (output, errors) = (shell.stdout.take().context("no pipe")?, shell.stderr.take().context("no pipe")?);
    thread::scope(|scope| {
        scope.spawn(|| relay(errors, io::stderr()));
        relay(output, io::stdout());
    });
    Ok(shell.wait()?.code().map_or(SSH_FAILED, |code| code as u8))
}

fn relay(mut from: impl Read, mut to: impl Write) {
    // If our reader has gone, the remote command finds its own pipe broken.
    _ = io::copy(&mut from, &mut to).and_then(|_| to.flush());
}
