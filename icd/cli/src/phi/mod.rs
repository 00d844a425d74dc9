//! `scoria phi`

mod ssh;

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use scoria_core::wire::handshake::{Purpose, Secret};
use scoria_os_linux::base;
use scoria_os_linux::host::daemon::{self, Absence, Status};
use scoria_os_linux::host::deployment::{self, Deployment, Record};
use scoria_os_linux::host::phi::{self, Card};
use scoria_os_linux::scif::Endpoint;

const PATIENCE_NANOSECONDS: u64 = 10_000_000_000;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Copy the daemon to each card over ssh and start it, in place of your earlier one
    ///
    /// Do this after a card has booted, and after an upgrade of Scoria.
    Deploy {
        #[command(flatten)]
        cards: Cards,
        #[command(flatten)]
        route: ssh::Route,
    },
    /// Say whether your daemon on each card answers; fail unless all do
    Status(Cards),
    /// End your daemon on each card, and with it your programs' work there
    Stop(Cards),
    /// Write out the daemon's executable
    Executable {
        /// The file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct Cards {
    /// Cards by name, such as mic0 [default: all]
    #[arg(value_name = "CARD")]
    names: Vec<String>,
}

/// A card's name, and the card if it is ready.
type Found = (String, Result<Card>);

impl Cards {
    fn find(&self) -> Result<Vec<Found>> {
        let name = |card: Result<Card, phi::Unusable>| match card {
            Ok(card) => (card.name.clone(), Ok(card)),
            Err(unusable) => (unusable.name, Err(anyhow!(unusable.reason))),
        };
        let mut found: Vec<_> = phi::cards().into_iter().map(name).collect();
        ensure!(
            !found.is_empty(),
            "there is no Xeon Phi card in /sys/class/mic; check that MPSS is installed and runs"
        );
        let known: Vec<_> = found.iter().map(|(name, _)| name.clone()).collect();
        for name in &self.names {
            ensure!(known.contains(name), "there is no card {name:?}; this host has {}", known.join(", "));
        }
        found.retain(|(name, _)| self.names.is_empty() || self.names.contains(name));
        Ok(found)
    }
}

pub fn run(command: &Command, out: &mut impl Write) -> Result<ExitCode> {
    match command {
        Command::Deploy { cards, route } => {
            let cards = cards.find()?;
            route.check(cards.len())?;
            for_each(cards, out, |card| deploy(card, route))
        }
        Command::Status(cards) => for_each(cards.find()?, out, status),
        Command::Stop(cards) => for_each(cards.find()?, out, stop),
        Command::Executable { output } => write_executable(output).map(|()| ExitCode::SUCCESS),
    }
}

/// Prints a line for each card. Trouble with one does not keep the others from their turn.
fn for_each(cards: Vec<Found>, out: &mut impl Write, act: impl Fn(&Card) -> Result<String>) -> Result<ExitCode> {
    let mut code = ExitCode::SUCCESS;
    for (name, card) in cards {
        match card.and_then(|card| act(&card)) {
            Ok(news) => writeln!(out, "{name}: {news}")?,
            Err(error) => {
                eprintln!("scoria: {name}: {error:#}");
                code = ExitCode::FAILURE;
            }
        }
    }
    Ok(code)
}

fn executable() -> Result<&'static [u8]> {
    scoria_mic_image::EXECUTABLE.map_err(|reason| anyhow!("this build of Scoria has no daemon for the card: {reason}"))
}

fn write_executable(path: &Path) -> Result<()> {
    fs::write(path, executable()?).with_context(|| format!("cannot write {}", path.display()))?;
    if path.is_file() {
        let mode = path.metadata()?.permissions().mode();
        // Whoever may read it may run it.
        fs::set_permissions(path, Permissions::from_mode(mode | (mode & 0o444) >> 2))?;
    }
    Ok(())
}

fn call(card: &Card, deployment: &Deployment, purpose: Purpose) -> Result<Status, Absence> {
    daemon::call(card, deployment, purpose, base::now() + PATIENCE_NANOSECONDS).map(|(_, status)| status)
}

fn lock(card: &Card) -> Result<Record> {
    let path = deployment::path(&card.name)?;
    Record::lock(&card.name).with_context(|| format!("cannot write {}; XDG_STATE_HOME moves it", path.display()))
}

fn programs(status: Status) -> String {
    format!("{} program{}", status.clients, if status.clients == 1 { "" } else { "s" })
}

fn describe(deployment: &Deployment, status: Status) -> String {
    format!("running on port {}, with {} threads, for {}", deployment.port, status.threads, programs(status))
}

/// The old daemon goes only once the new one works, so a failure loses nothing.
fn deploy(card: &Card, route: &ssh::Route) -> Result<String> {
    // A daemon that cannot be reached cannot be stopped either.
    Endpoint::open().map_err(Absence::NoScif)?;
    let record = lock(card)?;
    let old = daemon::deployment(card).ok();
    let secret = Secret(daemon::random_bytes()?);
    let new = Deployment { port: route.start_daemon(&card.name, &secret, executable()?)?, secret };
    let status = call(card, &new, Purpose::Status).map_err(|absence| match absence.is_gone() {
        true => anyhow!("the daemon started, but not on this card; check where ssh leads, or give --ssh"),
        false => anyhow!(absence).context("the daemon started, but cannot be reached"),
    })?;
    if let Err(error) = record.save(&new) {
        _ = call(card, &new, Purpose::Stop);
        return Err(error).context("cannot save the daemon's secret");
    }
    let fate = match old.map(|old| call(card, &old, Purpose::Stop)) {
        Some(Ok(old)) => format!("; stopped the earlier daemon, which served {}", programs(old)),
        Some(Err(absence)) if !absence.is_gone() => "; the earlier daemon did not answer, and may still run".into(),
        _ => String::new(),
    };
    Ok(describe(&new, status) + &fate)
}

fn status(card: &Card) -> Result<String> {
    let deployment = daemon::deployment(card)?;
    Ok(describe(&deployment, call(card, &deployment, Purpose::Status)?))
}

fn stop(card: &Card) -> Result<String> {
    let record = lock(card)?;
    let news = match daemon::deployment(card).and_then(|deployment| call(card, &deployment, Purpose::Stop)) {
        Ok(status) => format!("stopped the daemon, which served {}", programs(status)),
        Err(Absence::NotDeployed) => return Ok("no daemon is deployed".into()),
        Err(absence) if absence.is_gone() => "your daemon was not running".into(),
        Err(absence) => return Err(absence.into()),
    };
    record.remove().context("cannot remove the daemon's secret")?;
    Ok(news)
}
