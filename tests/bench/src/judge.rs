//! Compares a driver's picture of a scene with another driver's.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use crate::driver::{Driver, Kind};
use crate::scenes::Frame;
use crate::worker::{Failure, Outcome, Request};
use crate::workload::Task;

pub struct Judge {
    kind: Kind,
    folder: PathBuf,
    _scratch: TempDir,
    /// The last row that it drew.
    known: Option<(String, Frame)>,
}

impl Judge {
    pub fn new(kind: Kind, folder: Option<&Path>) -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let folder = folder.unwrap_or(scratch.path()).to_owned();
        fs::create_dir_all(&folder)?;
        Ok(Self { kind, folder, _scratch: scratch, known: None })
    }

    /// Judges the picture of `driver`'s last check.
    pub fn compare(&mut self, driver: &mut Driver, task: Task, label: &str) -> Outcome {
        let got = self.fetch(driver, label)?;
        let wrong = |why| Failure::Wrong(format!("against {}: {why}", self.kind.name()));
        let want = match self.known.take().filter(|(known, _)| known == label) {
            Some((_, picture)) => picture,
            None => self.draw(task, label).map_err(|failure| wrong(format!("the judge failed: {failure}")))?,
        };
        let verdict = got.compare(&want).map(|()| 0.0).map_err(|error| wrong(error.to_string()));
        self.known = Some((label.into(), want));
        verdict
    }

    fn draw(&self, task: Task, label: &str) -> Result<Frame, Failure> {
        let mut driver = Driver::find(self.kind).map_err(|error| Failure::Lacks(error.to_string()))?;
        driver.ask(Request::Prepare(task))?;
        driver.ask(Request::Check)?;
        self.fetch(&mut driver, label)
    }

    fn fetch(&self, driver: &mut Driver, label: &str) -> Result<Frame, Failure> {
        let path = self.folder.join(format!("{label} {}.png", driver.kind.name()).replace(' ', "-"));
        driver.ask(Request::Save(path.clone()))?;
        Ok(Frame::load(&path).expect("cannot read the worker's picture"))
    }
}
