//! What a user knows of their daemon on one card, kept in a file that only they can read.

use std::env;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;

use scoria_core::wire::handshake::Secret;

#[derive(Clone)]
pub struct Deployment {
    pub port: u16,
    pub secret: Secret,
}

/// The file for the card of this name.
pub fn path(card: &str) -> io::Result<PathBuf> {
    let state = env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|state| state.is_absolute());
    let state = state.or_else(|| Some(env::home_dir()?.join(".local/state")));
    Ok(state.ok_or_else(|| io::Error::other("neither HOME nor XDG_STATE_HOME is set"))?.join("scoria").join(card))
}

impl Deployment {
    /// `None` if there is no file.
    pub fn load(card: &str) -> io::Result<Option<Self>> {
        let text = match fs::read_to_string(path(card)?) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            text => text?,
        };
        let field = |name| text.lines().find_map(|line| line.trim().strip_prefix(name));
        let parse = || Some(Self { port: field("port=")?.parse().ok()?, secret: field("secret=")?.parse().ok()? });
        parse().map(Some).ok_or_else(|| io::Error::new(ErrorKind::InvalidData, "it is damaged"))
    }
}

/// The right to change one card's file. Readers need none, since the file is replaced whole.
pub struct Record {
    path: PathBuf,
    _lock: File,
}

impl Record {
    /// Waits for any other holder.
    pub fn lock(card: &str) -> io::Result<Self> {
        let path = path(card)?;
        path.parent().map(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder)).transpose()?;
        let lock = OpenOptions::new().append(true).create(true).mode(0o600).open(path.with_extension("lock"))?;
        lock.lock()?;
        Ok(Self { path, _lock: lock })
    }

    pub fn save(&self, deployment: &Deployment) -> io::Result<()> {
        let draft = self.path.with_extension("new");
        // Only a new file is sure to have this mode.
        _ = fs::remove_file(&draft);
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
        write!(file, "port={}\nsecret={}\n", deployment.port, deployment.secret)?;
        fs::rename(draft, &self.path)
    }

    pub fn remove(&self) -> io::Result<()> {
        fs::remove_file(&self.path)
    }
}
