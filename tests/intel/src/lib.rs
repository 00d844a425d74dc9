//! Runs drivers on the Gen9 model.
//!
//! It uses the commands of its own profile: run `cargo build --workspace` first.

pub mod comparison;
pub mod kernels;

use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::{env, thread};

use scoria_harness::is_full_run;

const ANV_MANIFEST: &str = "/usr/share/vulkan/icd.d/intel_icd.x86_64.json";
const OPENCL_MANIFEST: &str = "/etc/OpenCL/vendors/intel.icd";
/// Set in the copy of a test that runs on the model.
const INSIDE: &str = "SCORIA_TEST_ON_MODEL";
/// The status of that copy when its scene has ended. Zero could also mean that it never began.
const SCENE_ENDED: i32 = 77;

#[derive(Clone, Copy)]
pub enum Driver {
    Scoria,
    Anv,
    OpenCl,
}

fn built(name: &str) -> PathBuf {
    let this = env::current_exe().expect("the program cannot find itself");
    let mut places = this.ancestors().skip(1).take(2).map(|folder| folder.join(name));
    places.find(|path| path.exists()).unwrap_or_else(|| panic!("there is no {name}; run `cargo build --workspace`"))
}

fn installed(manifest: &str) -> &str {
    assert!(Path::new(manifest).exists(), "there is no {manifest}; run `tests/setup intel`");
    manifest
}

impl Driver {
    /// The start of a command that runs a program on the model, with this driver alone.
    pub fn launcher(self, options: &[&str]) -> Command {
        let mut command = Command::new(built("scoria-sim"));
        command.arg("gen9").args(options).env("VK_LOADER_LAYERS_DISABLE", "~implicit~");
        match self {
            Self::Scoria => command.args(["--strict", "--"]).arg(built("scoria")).args(["run", "--device=gen9"]),
            // On its usual queue, ANV copies and fills by drawing.
            Self::Anv => command.envs([
                ("VK_DRIVER_FILES", installed(ANV_MANIFEST)),
                ("ANV_QUEUE_OVERRIDE", "gc=0,c=1"),
                ("MESA_SHADER_CACHE_DISABLE", "true"),
            ]),
            // The runtime maps its objects write-back and polls them without asking for snooping, which the model's
            // Broxton does not let it do. Told so, it lends the GPU its own memory instead.
            Self::OpenCl if options.contains(&"--part=broxton") => command.envs([
                ("OCL_ICD_VENDORS", installed(OPENCL_MANIFEST)),
                ("NEOReadDebugKeys", "1"),
                ("EnableBOMmapCreate", "0"),
            ]),
            Self::OpenCl => command.env("OCL_ICD_VENDORS", installed(OPENCL_MANIFEST)),
        };
        command.arg("--");
        command
    }

    /// Starts the calling test again on the model, where it plays `scene` and ends. So a test can have only one scene.
    ///
    /// If the scene panics or the model objects, this gives the standard error.
    pub fn try_play(self, options: &[&str], scene: impl FnOnce()) -> Result<(), String> {
        if env::var_os(INSIDE).is_some() {
            scene();
            process::exit(SCENE_ENDED);
        }
        let mut command = self.launcher(options);
        command
            .args(["timeout", if is_full_run() { "1800" } else { "120" }])
            .arg(env::current_exe().unwrap())
            .env(INSIDE, "1");
        let output = command.args(["--exact", "--nocapture", thread::current().name().unwrap()]).output().unwrap();
        match output.status.code() {
            Some(SCENE_ENDED) => Ok(()),
            _ => Err(format!("with {options:?}, {}:\n{}", output.status, String::from_utf8_lossy(&output.stderr))),
        }
    }

    #[track_caller]
    pub fn play(self, options: &[&str], scene: impl FnOnce()) {
        if let Err(errors) = self.try_play(options, scene) {
            panic!("{errors}");
        }
    }
}
