//! Checks what the behaviour suite cannot on the Gen9 device: flushes, faults, the watchdog and discovery.
//!
//! Each test starts the model with some options, and under it this program again, to play one scene.

mod model;
mod scenes;

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use model::{SCENE_VARIABLE, finish, play, scoria};

const MACHINES: [(&str, &str); 6] = [
    ("skylake", "--part skylake"),
    ("broxton", "--part broxton"),
    ("icelake", "--part icelake"),
    ("gemini_lake", "--part geminilake"),
    ("skylake_relocated", "--part skylake --no-softpin"),
    ("broxton_relocated", "--part broxton --no-softpin"),
];
const FLUSHES: [&str; 8] = ["stall", "data", "render-target", "depth", "constant", "state", "instruction", "texture"];
/// Each fault, and the cause that the driver is to give.
const FAULTS: [(&str, &str); 4] = [
    ("hang", "its work hung"),
    ("cancel", "the kernel cancelled its work"),
    ("ban", "the kernel has banned its context"),
    ("execbuffer-enomem", "there was no memory"),
];
/// Linux's limits, scaled down to what the model can run in seconds.
const SHORT_LIMITS: &str = "--watchdog 0.032 --request-limit 1";
/// Devices that are left alone, and what is said of each.
const STRANGERS: [(&str, &str, &str); 5] = [
    ("haswell", "--pci-id 0412", "Haswell (Gen7.5) is older than Gen9"),
    ("broadwell", "--pci-id 1616", "Broadwell (Gen8) is older than Gen9"),
    ("tiger_lake", "--pci-id 9a49", "Tiger Lake (Gen12) is newer than Gen11"),
    ("xe", "--pci-id 9a49 --driver xe", "bound to the kernel driver xe"),
    ("unknown", "--pci-id 7fff", "not a known Gen9 or Gen11 chip"),
];

#[derive(Default)]
struct Tests(Vec<Trial>);

impl Tests {
    fn add(&mut self, name: impl Into<String>, body: impl FnOnce() + Send + 'static) {
        self.0.push(Trial::test(name, move || {
            body();
            Ok(())
        }));
    }

    fn add_scenes(&mut self) {
        for (machine, options) in MACHINES {
            for scene in ["long_chain", "transfers", "signals", "grids", "settings", "many_buffers"] {
                self.add(format!("{machine}::{scene}"), move || _ = play(scene, options).succeeded());
            }
            self.add(format!("{machine}::interrupted_calls_are_made_again"), move || {
                play("rounds", &format!("{options} --interrupt")).succeeded().says("round 29 is right");
            });
        }
    }

    fn add_flushes(&mut self) {
        self.add("flushes::all_together_are_enough", || _ = play("chain", "").succeeded());
        for flush in FLUSHES {
            self.add(format!("flushes::the_rules_demand_{flush}"), move || {
                let outcome = play("chain", &format!("--ignore-flush {flush}"));
                assert_ne!(outcome.says("broken rule").status, Some(0));
            });
        }
        for flush in ["stall", "data"] {
            self.add(format!("flushes::answers_depend_on_{flush}"), move || {
                assert_ne!(play("chain", &format!("--ineffective-flush {flush}")).status, Some(0));
            });
        }
    }

    fn add_faults(&mut self) {
        for (fault, cause) in FAULTS {
            self.add(format!("faults::{fault}_loses_the_device"), move || {
                let outcome = play("rounds", &format!("--fault {fault}:10"));
                outcome.succeeded().says("round 0 is right").says("the loss was reported").says(cause);
            });
            self.add(format!("faults::{fault}_amid_a_dispatch_loses_the_device"), move || {
                play("many_groups", &format!("--fault {fault}:6")).succeeded().says("the loss was reported");
            });
            self.add(format!("faults::{fault}_at_once_fails_device_creation"), move || {
                play("chain", &format!("--fault {fault}:1"))
                    .says("cannot create a device: ERROR_DEVICE_LOST")
                    .says(cause);
            });
        }
        for fault in ["create-enomem", "mmap-enomem"] {
            self.add(format!("faults::{fault}_fails_only_the_allocation"), move || {
                play("allocations", &format!("--fault {fault}:30..")).succeeded();
            });
            // The first run that gets its buffers has no chunk to spare, and has to use one again and again.
            self.add(format!("faults::{fault}_at_any_call_is_an_error_or_harmless"), move || {
                let works = (1..20).any(|call| {
                    let outcome = play("long_chain", &format!("--fault {fault}:{call}.."));
                    outcome.status == Some(0) || outcome.says("ERROR_OUT_OF_DEVICE_MEMORY").status == Some(0)
                });
                assert!(works);
            });
        }
    }

    fn add_watchdog(&mut self) {
        for (machine, options) in &MACHINES[..3] {
            self.add(format!("watchdog::long_dispatches_finish_on_{machine}"), move || {
                play("many_groups", &format!("{options} {SHORT_LIMITS}")).succeeded().never_says("loss");
            });
        }
        self.add("watchdog::fires_on_one_slow_group", || {
            play("one_slow_group", SHORT_LIMITS).succeeded().says("the loss was reported").says("its work hung");
        });
    }

    fn add_discovery(&mut self) {
        self.add("discovery::is_not_offered_unasked", || {
            finish(scoria("").arg("devices")).succeeded().says("offered only with SCORIA_DEVICE=gen9");
            let listing = finish(scoria("").args(["run", "--", "vulkaninfo", "--summary"]));
            listing.succeeded().says("Scoria CPU").never_says("Gen9");
        });
        for (name, options, reason) in STRANGERS {
            self.add(format!("discovery::{name}_is_explained_and_left_alone"), move || {
                finish(scoria(options).arg("devices")).succeeded().says("Scoria CPU").says(reason);
                let asked = finish(scoria(options).arg("devices").env("SCORIA_DEVICE", "gen9"));
                assert_ne!(asked.says("no device is offered").says(reason).status, Some(0));
            });
        }
        for (options, has_addresses) in [("", true), ("--no-softpin", false)] {
            self.add(format!("discovery::device_addresses_{has_addresses}"), move || {
                let listing = finish(scoria(options).args(["run", "--device", "gen9", "--", "vulkaninfo"]));
                listing.succeeded().says("Scoria Gen9 (Skylake").never_says("Scoria CPU");
                for feature in ["bufferDeviceAddress ", "descriptorBindingStorageBufferUpdateAfterBind "] {
                    let line = listing.text.lines().find(|line| line.contains(feature)).expect(feature);
                    assert!(line.ends_with(&has_addresses.to_string()), "{line}");
                }
            });
        }
    }
}

fn main() -> ExitCode {
    if let Ok(scene) = std::env::var(SCENE_VARIABLE) {
        scenes::play(&scene);
        return ExitCode::SUCCESS;
    }
    let mut tests = Tests::default();
    tests.add_scenes();
    tests.add_flushes();
    tests.add_faults();
    tests.add_watchdog();
    tests.add_discovery();
    libtest_mimic::run(&Arguments::from_args(), tests.0).exit_code()
}
