//! The environment variables, read when an instance is made, and the log.

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use ash::vk;
use scoria_core::pipeline::Debug;

const DEBUG_HELP: &str = "SCORIA_DEBUG takes words separated by commas:
  validate   check the IR after every pass, and the register allocation
  bounds     hold each phase of a compile to the workspace that it declares, and print that
  passes     print the IR after every pass
  ir         print the optimised IR
  timings    print each compile's time and size
  dump=DIR   write each SPIR-V module and its code to files in DIR (by default the working directory)
  perf       name generated code for `perf report`, as `dump` names its files
  check      report shaders' races and accesses out of range, as `scoria run --check` does
  profile    keep times by pipeline and pass in SCORIA_REPORTS, for `scoria run --profile`
  help       print this list";

#[derive(Default)]
pub struct Settings {
    /// The only kind of device to offer.
    pub device: Option<String>,
    /// The name of the CPU device's code path.
    pub isa: Option<String>,
    pub threads: Option<NonZeroUsize>,
    pub conformance_version: vk::ConformanceVersion,
    pub debug: Debug,
    pub timings: bool,
    pub names_code: bool,
    pub dump_folder: Option<PathBuf>,
    pub checks: bool,
    pub profiles: bool,
    /// Where `scoria run` looks for faults and times once the program has ended.
    pub report_folder: Option<PathBuf>,
}

impl Settings {
    pub fn from_environment() -> Self {
        let mut settings = Self {
            device: variable("SCORIA_DEVICE"),
            isa: variable("SCORIA_ISA"),
            threads: parsed("SCORIA_THREADS", "a number above zero", |text| text.parse().ok()),
            conformance_version: parsed("SCORIA_CONFORMANCE_VERSION", "like 1.3.1.1", parse_version)
                .unwrap_or_default(),
            report_folder: std::env::var_os("SCORIA_REPORTS").map(PathBuf::from),
            ..Self::default()
        };
        for word in variable("SCORIA_DEBUG").unwrap_or_default().split(',').map(str::trim) {
            match word {
                "" => {}
                "validate" => settings.debug |= Debug::VALIDATE,
                "bounds" => settings.debug |= Debug::BOUNDS,
                "passes" => settings.debug |= Debug::PASSES,
                "ir" => settings.debug |= Debug::IR,
                "timings" => settings.timings = true,
                "check" => settings.checks = true,
                "profile" => settings.profiles = true,
                "perf" => settings.names_code = true,
                "dump" => settings.dump_folder = Some(".".into()),
                "help" => log::info!("{DEBUG_HELP}"),
                _ => match word.strip_prefix("dump=") {
                    Some(folder) => settings.dump_folder = Some(folder.into()),
                    None => log::warn!("ignored {word:?} in SCORIA_DEBUG.\n{DEBUG_HELP}"),
                },
            }
        }
        settings
    }

    pub fn asks_for(&self, kind: &str) -> bool {
        self.device.as_ref().is_some_and(|asked| asked.eq_ignore_ascii_case(kind))
    }
}

fn variable(name: &str) -> Option<String> {
    Some(std::env::var_os(name)?.to_string_lossy().trim().to_owned()).filter(|text| !text.is_empty())
}

fn parsed<T>(name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
    let text = variable(name)?;
    let value = parse(&text);
    if value.is_none() {
        log::warn!("ignored {name}={text}: it must be {expected}");
    }
    value
}

fn parse_version(text: &str) -> Option<vk::ConformanceVersion> {
    let numbers: Vec<u8> = text.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
    let [major, minor, subminor, patch] = numbers.try_into().ok()?;
    Some(vk::ConformanceVersion { major, minor, subminor, patch })
}

/// Sends the log to standard error.
pub fn start_log() {
    struct StandardError;

    impl log::Log for StandardError {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }

        fn log(&self, record: &log::Record) {
            // A closed standard error is no reason to fail the call.
            _ = writeln!(std::io::stderr(), "scoria: {}", record.args());
        }

        fn flush(&self) {}
    }

    if log::set_logger(&StandardError).is_ok() {
        log::set_max_level(log::LevelFilter::Info);
    }
}
