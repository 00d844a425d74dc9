//! The files through which `scoria-sim` and the models in its programs talk.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use scoria_model_eu::Counters;
use serde::{Deserialize, Serialize};

use crate::Config;

/// A configuration, and a log to which every process appends whole lines.
pub struct Record {
    config: PathBuf,
    log: PathBuf,
}

#[derive(Serialize, Deserialize)]
enum Line {
    Executed([u64; 3]),
    Failure(String),
}

/// What all processes did together.
#[derive(Default)]
pub struct Summary {
    pub counters: Counters,
    /// Broken rules, and uses of what is not modelled.
    pub failures: Vec<String>,
}

impl Record {
    pub fn in_folder(folder: &Path) -> Self {
        Self { config: folder.join(".i915-config"), log: folder.join(".i915-log") }
    }

    pub fn begin(&self, config: &Config) -> io::Result<()> {
        fs::write(&self.config, serde_json::to_vec(config)?)?;
        fs::write(&self.log, "")
    }

    pub fn summary(&self) -> io::Result<Summary> {
        let mut summary = Summary::default();
        for line in fs::read_to_string(&self.log)?.lines() {
            match serde_json::from_str(line)? {
                Line::Executed([instructions, memory_messages, scratch_messages]) => {
                    summary.counters += Counters { instructions, memory_messages, scratch_messages };
                }
                Line::Failure(failure) => summary.failures.push(failure),
            }
        }
        Ok(summary)
    }

    pub(crate) fn config(&self) -> io::Result<Config> {
        Ok(serde_json::from_slice(&fs::read(&self.config)?)?)
    }

    pub(crate) fn count(&self, counters: Counters) {
        if counters != Counters::default() {
            self.append(&Line::Executed([counters.instructions, counters.memory_messages, counters.scratch_messages]));
        }
    }

    /// Says it at once, and makes `scoria-sim` fail at the end.
    pub(crate) fn fail(&self, failure: String) {
        self.remark(&failure);
        self.append(&Line::Failure(failure));
    }

    /// What the kernel would put in its log.
    pub(crate) fn remark(&self, remark: &str) {
        _ = io::stderr().write_all(format!("scoria-sim gen9: {remark}\n").as_bytes());
    }

    fn append(&self, line: &Line) {
        let line = serde_json::to_string(line).expect("a line is plain data") + "\n";
        let log = OpenOptions::new().append(true).open(&self.log);
        if let Err(error) = log.and_then(|mut log| log.write_all(line.as_bytes())) {
            self.remark(&format!("cannot write {}: {error}", self.log.display()));
        }
    }
}
