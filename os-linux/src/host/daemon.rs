//! Reaches the user's daemon on a card.

use std::{fmt, io};

use rustix::io::{Errno, retry_on_intr};
use rustix::rand::{GetRandomFlags, getrandom};
use scoria_core::wire::Fault;
pub use scoria_core::wire::handshake::Verdict as Status;
use scoria_core::wire::handshake::{self, Purpose, Refusal, VERSION};

use super::deployment::{self, Deployment};
use super::phi::Card;
use crate::scif::{Address, Endpoint};

/// Why a card has no daemon for this user and this build.
#[derive(Debug)]
pub enum Absence {
    NotDeployed,
    /// The state file's path, and what is wrong with it.
    State(String, io::Error),
    NoRandomness(Errno),
    NoScif(Errno),
    NotRunning,
    Unreachable(Errno),
    Refused(Refusal),
}

impl Absence {
    /// Whether the recorded daemon is certainly gone.
    pub fn is_gone(&self) -> bool {
        matches!(self, Self::NotRunning | Self::Refused(Refusal::Stranger | Refusal::WrongSecret))
    }
}

impl fmt::Display for Absence {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const DEPLOY: &str = "run `scoria phi deploy`";
        match self {
            Self::NotDeployed => write!(out, "no daemon is deployed; {DEPLOY}"),
            Self::State(path, error) => write!(out, "cannot read {path}: {error}; {DEPLOY}"),
            Self::NoRandomness(error) => write!(out, "the system gives no random bytes: {error}"),
            Self::NoScif(error) => write!(out, "cannot open /dev/mic/scif or /dev/scif: {error}; check that MPSS runs"),
            Self::NotRunning => write!(out, "the daemon is not running, as after a restart of the card; {DEPLOY}"),
            Self::Unreachable(Errno::TIMEDOUT) | Self::Refused(Refusal::Link(Fault::Timeout)) => {
                write!(out, "the daemon does not answer; try again, or {DEPLOY}")
            }
            Self::Unreachable(error) => write!(out, "cannot connect: {error}; check the card with `micctrl --status`"),
            Self::Refused(Refusal::Link(_)) => write!(out, "the daemon closed the connection; try again, or {DEPLOY}"),
            Self::Refused(Refusal::Stranger) => write!(out, "another program has the daemon's port; {DEPLOY}"),
            Self::Refused(Refusal::OtherVersion(theirs)) => write!(
                out,
                "the daemon is from another build of Scoria (protocol version {theirs:016x}, not {VERSION:016x}); {DEPLOY}"
            ),
            Self::Refused(Refusal::WrongSecret) => write!(out, "the daemon does not know your secret; {DEPLOY}"),
            Self::Refused(Refusal::Full) => {
                write!(out, "the card has no room for another program; end one that uses it")
            }
        }
    }
}

impl std::error::Error for Absence {}

/// Enough for a secret or a nonce.
pub fn random_bytes() -> Result<[u8; 32], Absence> {
    let mut bytes = [0; _];
    // The kernel never cuts short a request of this size.
    retry_on_intr(|| getrandom(&mut bytes, GetRandomFlags::empty())).map_err(Absence::NoRandomness)?;
    Ok(bytes)
}

pub fn deployment(card: &Card) -> Result<Deployment, Absence> {
    let path = || deployment::path(&card.name).map_or("the state file".into(), |path| path.display().to_string());
    Deployment::load(&card.name).map_err(|error| Absence::State(path(), error))?.ok_or(Absence::NotDeployed)
}

/// Shakes hands with the daemon that `deployment` describes.
pub fn call(
    card: &Card,
    deployment: &Deployment,
    purpose: Purpose,
    deadline: u64,
) -> Result<(Endpoint, Status), Absence> {
    let endpoint = Endpoint::open().map_err(Absence::NoScif)?;
    endpoint.connect(Address { node: card.node, port: deployment.port }, deadline).map_err(|error| match error {
        Errno::CONNREFUSED => Absence::NotRunning,
        error => Absence::Unreachable(error),
    })?;
    let status = handshake::greet(&endpoint, &deployment.secret, purpose, random_bytes()?, deadline);
    Ok((endpoint, status.map_err(Absence::Refused)?))
}

/// The link to a new process on the card.
pub fn connect(card: &Card, deadline: u64) -> Result<Endpoint, Absence> {
    call(card, &deployment(card)?, Purpose::Session, deadline).map(|(endpoint, _)| endpoint)
}

/// Makes the checks of [`connect`], and starts no process.
pub fn status(card: &Card, deadline: u64) -> Result<Status, Absence> {
    call(card, &deployment(card)?, Purpose::Status, deadline).map(|(_, status)| status)
}
