//! The drivers, each behind a worker process that is started again if it dies.

use std::env;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde::de::DeserializeOwned;

use crate::worker::{Failure, Outcome, Request, StartUp};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    Scoria,
    Lavapipe256,
    Lavapipe512,
    Swiftshader,
    /// The older lavapipe in Debian's mesa-vulkan-drivers
    Debian,
    /// No driver, but hand-written AVX-512, for a few of the large rows
    Hand,
}

impl Kind {
    pub const TIMED: &[Self] = &[Self::Scoria, Self::Lavapipe256, Self::Lavapipe512, Self::Swiftshader];

    pub fn name(self) -> String {
        self.to_possible_value().expect("every driver has a name").get_name().to_owned()
    }

    fn manifest(self) -> Result<PathBuf> {
        let path = match self {
            Self::Scoria | Self::Hand => {
                let scoria = env::current_exe()?.with_file_name("scoria");
                let output = Command::new(&scoria).arg("manifest").stderr(Stdio::inherit()).output();
                let output = output.with_context(|| format!("cannot run {}", scoria.display()))?;
                String::from_utf8(output.stdout)?.trim_end().into()
            }
            Self::Lavapipe256 | Self::Lavapipe512 => PathBuf::from(env!("CARGO_MANIFEST_DIR"))
                .join("../../target/lavapipe/share/vulkan/icd.d/lvp_icd.x86_64.json"),
            Self::Swiftshader => "/usr/lib/chromium/vk_swiftshader_icd.json".into(),
            Self::Debian => "/usr/share/vulkan/icd.d/lvp_icd.x86_64.json".into(),
        };
        ensure!(path.is_file(), "{} has no manifest at {path:?}; tests/bench/run installs it", self.name());
        Ok(path)
    }
}

pub struct Driver {
    pub kind: Kind,
    manifest: PathBuf,
    attachable: bool,
    worker: Option<Worker>,
}

impl Driver {
    pub fn find(kind: Kind) -> Result<Self> {
        Ok(Self { kind, manifest: kind.manifest()?, attachable: false, worker: None })
    }

    pub fn with_attachable_images(self, attachable: bool) -> Self {
        Self { attachable, ..self }
    }

    /// Replaces the worker with a new one.
    pub fn restart(&mut self) -> Result<StartUp, Failure> {
        self.worker = None;
        let mut command = Command::new(env::current_exe().expect("the benchmark cannot find itself"));
        command
            .arg("--worker")
            .args(self.attachable.then_some("--attachable"))
            .args((self.kind == Kind::Hand).then_some("--by-hand"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        command.env("VK_DRIVER_FILES", &self.manifest).env("VK_LOADER_LAYERS_DISABLE", "~implicit~");
        command.env("MESA_SHADER_CACHE_DISABLE", "true");
        command.env("LP_NATIVE_VECTOR_WIDTH", if self.kind == Kind::Lavapipe512 { "512" } else { "256" });
        let mut process = command.spawn().expect("cannot start a worker");
        let answers = BufReader::new(process.stdout.take().expect("the worker's output is piped"));
        self.worker = Some(Worker { process, answers });
        self.receive()
    }

    pub fn ask(&mut self, request: Request) -> Outcome {
        if self.worker.is_none() {
            self.restart()?;
        }
        let requests = self.worker.as_mut().and_then(|worker| worker.process.stdin.as_mut());
        let line = serde_json::to_string(&request).expect("a request is plain data");
        // If the worker has died, `receive` says how.
        _ = writeln!(requests.expect("the worker's input is piped"), "{line}");
        self.receive()?
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Failure> {
        let mut worker = self.worker.take().expect("a worker is running");
        let mut line = String::new();
        match worker.answers.read_line(&mut line).ok().and_then(|_| serde_json::from_str(&line).ok()) {
            Some(answer) => {
                self.worker = Some(worker);
                Ok(answer)
            }
            None => Err(Failure::Crashed(worker.finish())),
        }
    }
}

struct Worker {
    process: Child,
    answers: BufReader<ChildStdout>,
}

impl Worker {
    /// Closes the worker's input, which ends it, and describes how it ended.
    fn finish(&mut self) -> String {
        self.process.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.finish();
    }
}
