//! Cases, and how they are run: each in a process of its own, so that a crash or a hang fails only that case.

use std::cell::LazyCell;
use std::env;
use std::ffi::CStr;
use std::fmt::{Debug, Display};
use std::process::{self, Command, ExitCode};

use libtest_mimic::{Arguments, Completion, Failed, Trial};
use scoria_harness::{Gpu, Memory, Options, Placement, extended_state, is_full_run, is_in_slice, vk};

/// Names the one case to run in this process. Set it by hand to run a case under a debugger.
const CASE_VARIABLE: &str = "SCORIA_TEST_CASE";
const SKIPPED_STATUS: i32 = 77;
const TIMED_OUT_STATUS: i32 = 124;

pub struct Case {
    name: String,
    body: Body,
    options: Options,
    scoria_only: bool,
    is_checked: bool,
    in_each_memory: bool,
    judge: Judge,
}

enum Body {
    OnDevice(Box<dyn Fn(&Gpu)>),
    /// Runs once, before the process has loaded any driver.
    Alone(fn()),
}

/// What is asked of a case's process besides success.
#[derive(Clone, Copy)]
enum Judge {
    Nothing,
    LogMentions(&'static [&'static str]),
    SameOutputAtAnyThreadCount,
}

impl Case {
    pub fn robust(&mut self) -> &mut Self {
        self.options.robust = true;
        self
    }

    pub fn imports(&mut self) -> &mut Self {
        self.options.imports = true;
        self
    }

    /// Enables a device extension, and skips the case without it.
    pub fn needs(&mut self, extension: &'static CStr) -> &mut Self {
        self.options.extension = Some(extension);
        self
    }

    /// Enables the extensions of dynamic state, and skips the case without them.
    pub fn with_extended_state(&mut self) -> &mut Self {
        self.options.extended_state = true;
        self
    }

    /// For what Scoria promises and Vulkan does not. Such cases run without the validation layers.
    pub fn scoria_only(&mut self) -> &mut Self {
        (self.scoria_only, self.options.validate) = (true, false);
        self
    }

    /// Runs with Scoria's checks on. The case must take every message that they send.
    pub fn checked(&mut self) -> &mut Self {
        self.is_checked = true;
        self.listens()
    }

    /// On Scoria's `cpu` device, with a messenger for the driver's own messages.
    pub fn listens(&mut self) -> &mut Self {
        self.options.listens = true;
        self.scoria_only()
    }

    /// Standard error must contain one of these lower-case phrases, in any case.
    pub fn logs(&mut self, phrases: &'static [&'static str]) {
        self.judge = Judge::LogMentions(phrases);
    }

    /// The case runs with 1, 2 and 7 worker threads, and must print the same each time.
    pub fn at_each_thread_count(&mut self) {
        self.judge = Judge::SameOutputAtAnyThreadCount;
    }

    fn run_here(&self) {
        let body = match &self.body {
            Body::OnDevice(body) => body,
            Body::Alone(body) => return body(),
        };
        if self.is_checked {
            // SAFETY: the process has one thread so far.
            unsafe { env::set_var("SCORIA_DEBUG", "check,validate") };
        }
        // A device that can import memory gets other code, so every other seed has one.
        let devices = [self.options, Options { imports: true, ..self.options }];
        let devices = devices.map(|options| LazyCell::new(move || Gpu::new(options)));
        require(!self.scoria_only || devices[0].name().contains("Scoria"), "Scoria");
        require(
            !self.options.listens || devices[0].properties.device_type == vk::PhysicalDeviceType::CPU,
            "the cpu device",
        );
        let extended = extended_state::EXTENSIONS.into_iter().filter(|_| self.options.extended_state);
        for name in extended.chain(self.options.extension) {
            require(devices[0].extensions.contains(&name), name.to_string_lossy());
        }
        for seed in 0..seed_count() {
            let gpu = &*devices[seed as usize % 2];
            let placements = if self.in_each_memory && gpu.has_two_memories() {
                vec![Placement::Always(Memory::Host), Placement::Always(Memory::Device)]
            } else {
                vec![Placement::Seeded(self.name.bytes().map(u64::from).sum::<u64>() + seed)]
            };
            for placement in placements {
                if gpu.has_two_memories() {
                    eprintln!("seed {seed}, buffers {placement:?}");
                }
                fastrand::seed(seed);
                gpu.place_buffers(placement);
                body(gpu);
            }
        }
    }
}

#[derive(Default)]
pub struct Cases {
    subject: &'static str,
    in_each_memory: bool,
    attachable: bool,
    cases: Vec<Case>,
}

impl Cases {
    /// Files the cases that follow under `subject`.
    pub fn subject(&mut self, subject: &'static str) -> &mut Self {
        (self.subject, self.in_each_memory, self.attachable) = (subject, false, false);
        self
    }

    /// On a device with two kinds of memory, this subject's cases run once in each. Others mix them by the seed.
    pub fn in_each_memory(&mut self) -> &mut Self {
        self.in_each_memory = true;
        self
    }

    /// This subject's images get attachment usage where they can, which may change their layout.
    pub fn attachable(&mut self) -> &mut Self {
        self.attachable = true;
        self
    }

    /// The body runs once for each seed, which `fastrand`'s functions follow.
    pub fn add(&mut self, name: impl Display, body: impl Fn(&Gpu) + 'static) -> &mut Case {
        self.add_body(name, Body::OnDevice(Box::new(body)))
    }

    /// For a case that must prepare its process before it makes a device.
    pub fn add_alone(&mut self, name: impl Display, body: fn()) -> &mut Case {
        self.add_body(name, Body::Alone(body))
    }

    fn add_body(&mut self, name: impl Display, body: Body) -> &mut Case {
        let name = format!("{}{}::{name}", self.subject, if self.attachable { "::attachable" } else { "" });
        assert!(self.cases.iter().all(|case| case.name != name), "two cases are named {name}");
        let options = Options { validate: true, attachable: self.attachable, ..Default::default() };
        let in_each_memory = self.in_each_memory;
        self.cases.push_mut(Case {
            name,
            body,
            options,
            scoria_only: false,
            is_checked: false,
            in_each_memory,
            judge: Judge::Nothing,
        })
    }

    pub fn run(self) -> ExitCode {
        if let Ok(name) = env::var(CASE_VARIABLE) {
            self.cases.iter().find(|case| case.name == name).expect("no case has that name").run_here();
            return ExitCode::SUCCESS;
        }
        let trial = |Case { name, judge, .. }| Trial::ignorable_test(name.clone(), move || supervise(&name, judge));
        let cases = self.cases.into_iter().filter(|case| is_in_slice(&case.name));
        libtest_mimic::run(&Arguments::from_args(), cases.map(trial).collect()).exit_code()
    }
}

/// Adds functions as cases under their own names.
#[macro_export]
macro_rules! add_functions {
    ($cases:expr => $($function:ident),+ $(,)?) => {{
        let cases = &mut *$cases;
        $(cases.add(stringify!($function), $function);)+
    }};
}
pub use add_functions;

fn seed_count() -> u64 {
    if is_full_run() { 8 } else { 1 }
}

pub fn is_on_a_model() -> bool {
    env::var_os("SCORIA_SIM_ROOT").is_some()
}

fn seconds_for_a_seed() -> u64 {
    if is_on_a_model() { 300 } else { 60 }
}

fn supervise(name: &str, judge: Judge) -> Result<Completion, Failed> {
    let thread_counts: &[_] = match judge {
        Judge::SameOutputAtAnyThreadCount => &[Some("1"), Some("2"), Some("7")],
        _ => &[None],
    };
    let mut first_output = None;
    for threads in thread_counts {
        let mut command = Command::new("timeout");
        command
            .arg((seconds_for_a_seed() * seed_count()).to_string())
            .arg(env::current_exe()?)
            .env(CASE_VARIABLE, name);
        let run = command.envs(threads.map(|count| ("SCORIA_THREADS", count))).output()?;
        let [output, log] = [&run.stdout, &run.stderr].map(|bytes| String::from_utf8_lossy(bytes).trim().to_owned());
        match run.status.code() {
            Some(0) => {}
            Some(SKIPPED_STATUS) => return Ok(Completion::ignored_with(output)),
            Some(TIMED_OUT_STATUS) => return Err(format!("timed out\n{log}").into()),
            _ => return Err(format!("{}\n{log}", run.status).into()),
        }
        if let Judge::LogMentions(phrases) = judge
            && !phrases.iter().any(|phrase| log.to_lowercase().contains(phrase))
        {
            return Err(format!("the log mentions none of {phrases:?}:\n{log}").into());
        }
        if *first_output.get_or_insert_with(|| output.clone()) != output {
            return Err(format!("the results change with SCORIA_THREADS={}", threads.unwrap_or_default()).into());
        }
    }
    Ok(Completion::Completed)
}

/// Skips the case, aloud, unless the device has what it needs.
pub fn require(present: bool, what: impl Display) {
    if !present {
        println!("needs {what}");
        process::exit(SKIPPED_STATUS);
    }
}

/// Like `assert_eq!` on long slices, but shows only the first difference.
#[track_caller]
pub fn assert_same<T: PartialEq + Debug>(got: &[T], want: &[T], context: impl Display) {
    assert_eq!(got.len(), want.len(), "{context}: lengths differ");
    let wrong: Vec<_> = (0..got.len()).filter(|&i| got[i] != want[i]).collect();
    if let Some(&i) = wrong.first() {
        panic!("{context}: {} of {} are wrong; [{i}] is {:?}, not {:?}", wrong.len(), got.len(), got[i], want[i]);
    }
}

pub fn random_words(count: usize) -> Vec<u32> {
    (0..count).map(|_| fastrand::u32(..)).collect()
}
