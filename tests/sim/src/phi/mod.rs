//! `scoria-sim phi`: a host with Xeon Phi cards.
//!
//! This program also plays two helpers, under other names: `ssh`, and the emulator that a card's shell starts for a
//! k1om executable.

mod emulator;
mod files;
mod ssh;

use std::ffi::OsStr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use scoria_model_knc::linux::Counters;
use scoria_model_scif::{Action, Config, Fabric, Fault, Flavour, Link, Report};
use scoria_sim::{Machine, beside_command};

use self::emulator::SharedTally;
use crate::Run;

const SSH: &str = "ssh";
const EMULATOR: &str = "k1om";
const LOG_LINES: usize = 20;

#[derive(Args)]
pub struct Options {
    /// How many cards there are
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(..=8))]
    cards: u16,
    /// Cores on each card, of four hardware threads each
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u32).range(1..=61))]
    cores: u32,
    /// Memory on each card
    #[arg(long, value_name = "MIB", default_value_t = 8192, value_parser = value_parser!(u64).range(1..=16384))]
    memory: u64,
    /// Whose SCIF driver the host and the cards run
    #[arg(long, default_value = "mpss3")]
    scif: Flavour,
    /// Decides the short counts, the delays of DMA and the moments of faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Faults that strike mic0 while CMD runs; `scoria-sim card` causes one at a chosen moment
    #[arg(long, value_delimiter = ',')]
    fault: Vec<Fault>,
    /// Let code on a card fault without making the model fail
    #[arg(long)]
    allow_card_faults: bool,
    /// Another name by which ssh reaches mic0
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    host_name: Option<String>,
    /// Do not run `scoria phi deploy` first
    #[arg(long)]
    no_deploy: bool,
    #[command(flatten)]
    run: Run,
}

#[derive(Args)]
pub struct Event {
    /// The N of micN
    #[arg(long, default_value_t = 0)]
    card: u16,
    #[command(subcommand)]
    action: Action,
}

pub fn cause(event: &Event) -> Result<u8> {
    Link::of_this_machine()?.act(event.card, event.action).with_context(|| format!("mic{}", event.card))?;
    Ok(0)
}

/// Plays the helper whose name this program was started under, if any.
pub fn run_helper() -> Option<Result<u8>> {
    let mut arguments = env::args_os();
    match Path::new(&arguments.next()?).file_name()?.to_str()? {
        SSH => Some(ssh::run(arguments)),
        EMULATOR => Some(emulator::run(arguments)),
        _ => None,
    }
}

/// The root of the tree that a helper runs in. Its parent is the machine's folder.
fn own_root() -> Result<PathBuf> {
    env::var_os("SCORIA_SIM_ROOT").map(PathBuf::from).context("this must run under `scoria-sim phi`")
}

pub fn run(options: &Options) -> Result<u8> {
    let mut machine = Machine::new()?;
    let folder = machine.folder().to_owned();
    let cards = files::make_host(machine.host(), options)?;
    allow_many_files();
    let mut fabric = Fabric::start(Config { flavour: options.scif, seed: options.seed, cards })?;
    let link = fabric.link();
    link.save(&machine.host().real("/"))?;
    let tally = SharedTally::open(&folder)?;

    let tools = folder.join("bin");
    fs::create_dir(&tools)?;
    symlink(env::current_exe()?, tools.join(SSH))?;
    symlink(env::current_exe()?, folder.join(EMULATOR))?;
    for card in 0..options.cards {
        let tree = machine.tree(&format!("mic{card}"))?;
        files::make_card(&tree, card, options, &folder.join(EMULATOR))?;
        link.save(&tree.real("/"))?;
    }
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    machine.set_variable("PATH", env::join_paths([tools].into_iter().chain(env::split_paths(&path)))?);
    machine.set_variable("XDG_STATE_HOME", folder.join("state"));

    let status = deploy_and_run(&machine, link, options);
    let report = fabric.stop().context("the link's thread failed")?;
    if !matches!(status, Ok(0)) || (!report.faults.is_empty() && !options.allow_card_faults) {
        (0..options.cards).for_each(|card| show_logs(card, &folder.join(format!("mic{card}"))));
    }
    if options.run.stats {
        show_statistics(&report, &tally.executed);
    }
    ensure!(tally.crashes.load(Relaxed) == 0, "the card's emulator crashed");
    if let Some(first) = report.faults.first() {
        ensure!(options.allow_card_faults, "{} fault(s) on the card; the first: {first}", report.faults.len());
    }
    status
}

/// The fabric holds a descriptor for each window.
fn allow_many_files() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both take a pointer to an `rlimit`. If the first fails, the second is not reached.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit) == 0 {
            limit.rlim_cur = limit.rlim_cur.max(limit.rlim_max.min(1 << 16));
            libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
        }
    }
}

fn deploy_and_run(machine: &Machine, link: Link, options: &Options) -> Result<u8> {
    if !options.no_deploy && options.cards > 0 {
        let mut deploy = machine.command(beside_command("scoria")?);
        let status = machine.supervise(deploy.args(["phi", "deploy"]).stdin(Stdio::null()).stdout(Stdio::null()))?;
        ensure!(status == 0, "`scoria phi deploy` ended with status {status}");
    }
    for &fault in &options.fault {
        link.act(0, Action::Arm { fault }).context("a fault needs a card")?;
    }
    machine.run(&options.run.command)
}

/// Shows the end of each `*.log` file on a card, since they are about to vanish.
fn show_logs(card: u16, folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            show_logs(card, &entry.path());
        } else if entry.path().extension() == Some(OsStr::new("log")) {
            let log = fs::read(entry.path()).unwrap_or_default();
            let log = String::from_utf8_lossy(&log);
            let skipped = log.lines().count().saturating_sub(LOG_LINES);
            log.lines().skip(skipped).for_each(|line| eprintln!("mic{card}: {line}"));
        }
    }
}

fn show_statistics(report: &Report, card: &Counters) {
    let link = report.counters;
    let statistics = [
        ("messages", link.messages),
        ("round_trips", link.round_trips),
        ("transfers", link.transfers),
        ("transfer_waits", link.transfer_waits),
        ("dma_bytes", link.dma_bytes),
        ("remote_reads", card.remote_reads.load(Relaxed)),
        ("remote_bytes", card.remote_read_bytes.load(Relaxed)),
        ("daemon_instructions", card.image_instructions.load(Relaxed)),
        ("instructions", card.kernel_instructions.load(Relaxed)),
    ];
    statistics.iter().for_each(|(name, count)| eprintln!("{name}={count}"));
}
