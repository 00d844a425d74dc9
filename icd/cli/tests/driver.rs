//! The subcommands that start the driver or hand it to other programs.

mod common;

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime};

use common::{Expect, scoria};
use tempfile::TempDir;

/// A cache and a directory for temporary files, with names that quoting could get wrong.
struct Home(TempDir);

impl Home {
    fn new() -> Self {
        let home = Self(TempDir::with_prefix("a \"b\" 'c' \\ $é ").unwrap());
        fs::create_dir(home.path("cache")).unwrap();
        home
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(name)
    }

    fn scoria(&self, arguments: &[&str]) -> Command {
        let mut command = scoria(arguments);
        command.env("XDG_CACHE_HOME", self.path("cache")).env("TMPDIR", self.path("tmp"));
        command
    }

    fn manifest(&self) -> PathBuf {
        self.scoria(&["manifest"]).succeeds().trim_end().into()
    }
}

#[test]
fn the_loader_offers_this_driver_alone() {
    let home = Home::new();
    let mut command = home.scoria(&["run", "--device", "cpu", "--", "vulkaninfo", "--summary"]);
    let summary = command.env("VK_LOADER_DRIVERS_SELECT", "another").succeeds();
    let names: Vec<_> = summary.lines().filter(|line| line.contains("deviceName")).collect();
    assert!(names.len() == 1 && names[0].contains("Scoria"), "{summary}");
}

#[test]
fn run_passes_on_arguments_and_sets_the_environment() {
    let home = Home::new();
    let script = r#"printf '%s\n' "$VK_DRIVER_FILES" "$SCORIA_CONFORMANCE_VERSION" "$@""#;
    let mut command = home.scoria(&["run", "sh", "-c", script, "sh", "--help", "a  b", "$HOME"]);
    let manifest = home.manifest();
    let expected = |version| format!("{}\n{version}\n--help\na  b\n$HOME\n", manifest.display());
    assert_eq!(command.env_remove("SCORIA_CONFORMANCE_VERSION").succeeds(), expected("1.3.1.1"));
    assert_eq!(command.env("SCORIA_CONFORMANCE_VERSION", "0.0.0.0").succeeds(), expected("0.0.0.0"));
}

#[test]
fn run_ends_as_its_program_does() {
    let home = Home::new();
    let status = |command: &[&str]| home.scoria(&["run", "--"]).args(command).output().unwrap().status;
    assert_eq!(status(&["sh", "-c", "exit 42"]).code(), Some(42));
    assert_eq!(status(&["sh", "-c", "kill -PIPE $$"]).signal(), Some(13));
    assert_eq!(status(&["./no such program"]).code(), Some(127));
    assert_eq!(status(&["./Cargo.toml"]).code(), Some(126));
    home.scoria(&["run", "no-such-program"]).fails_with("cannot run no-such-program");
    home.scoria(&["run", "--device", "abacus", "true"]).fails_with("possible values: cpu, phi, gen9");
}

#[test]
fn racing_commands_agree_on_one_whole_library() {
    let home = Home::new();
    let racers: Vec<_> = (0..6).map(|_| home.scoria(&["manifest"]).stdout(Stdio::piped()).spawn().unwrap()).collect();
    let outputs: Vec<_> = racers.into_iter().map(|racer| racer.wait_with_output().unwrap()).collect();
    assert!(outputs.iter().all(|output| output.status.success() && *output == outputs[0]));
    let build = Path::new(str::from_utf8(&outputs[0].stdout).unwrap()).parent().unwrap();
    assert!(build.starts_with(home.path("cache/scoria")));
    assert_eq!(fs::read_dir(build).unwrap().count(), 2);
    assert!(fs::read(build.join("libvulkan_scoria.so")).unwrap().starts_with(b"\x7fELF"));
}

#[test]
fn a_damaged_library_is_written_again() {
    let home = Home::new();
    let library = home.manifest().with_file_name("libvulkan_scoria.so");
    let whole = fs::read(&library).unwrap();
    fs::write(&library, vec![0; whole.len()]).unwrap();
    home.manifest();
    assert!(fs::read(&library).unwrap() == whole);
}

#[test]
fn only_builds_that_are_old_and_many_are_removed() {
    let home = Home::new();
    let root = home.manifest().ancestors().nth(2).unwrap().to_owned();
    let add = |name: String, minutes| {
        fs::create_dir(root.join(&name)).unwrap();
        File::open(root.join(name)).unwrap().set_modified(SystemTime::now() - Duration::from_mins(minutes)).unwrap();
    };
    let survivors = |prefix| {
        assert!(home.manifest().is_file());
        (0..10).filter(|index| root.join(format!("{prefix}{index}")).exists()).collect::<Vec<_>>()
    };
    (0..10).for_each(|index| add(format!("notes-{index}"), 9000));
    (0..10).for_each(|index| add(format!("driver-old{index}"), 100 + index));
    assert_eq!(survivors("driver-old"), [0, 1, 2, 3, 4, 5, 6]);
    (0..10).for_each(|index| add(format!("driver-new{index}"), 1 + index));
    assert_eq!(["driver-old", "driver-new", "notes-"].map(|prefix| survivors(prefix).len()), [0, 10, 10]);
}

#[test]
fn a_cache_that_others_can_change_is_not_used() {
    let open_up = |path: &Path| {
        fs::create_dir_all(path).unwrap();
        fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
    };
    for exposed in ["cache", "cache/scoria"] {
        let home = Home::new();
        open_up(&home.path(exposed));
        assert!(home.manifest().starts_with(home.path("tmp")));
        open_up(&home.path("tmp"));
        home.scoria(&["manifest"]).fails_with("other users can write");
    }
    let home = Home::new();
    open_up(&home.path("elsewhere"));
    symlink(home.path("elsewhere"), home.path("cache/scoria")).unwrap();
    assert!(home.manifest().starts_with(home.path("tmp")));
}

#[test]
fn a_cache_whose_path_the_loader_would_split_is_not_used() {
    let home = Home::new();
    let manifest = home.scoria(&["manifest"]).env("XDG_CACHE_HOME", home.path("a:b")).succeeds();
    assert!(Path::new(&manifest).starts_with(home.path("tmp")));
}

#[test]
fn uninstall_takes_back_only_what_install_put() {
    let home = Home::new();
    let (data, manifests) = (home.path("data/share"), home.path("data/share/vulkan/icd.d"));
    let run = |verb| {
        let mut command = home.scoria(&[verb]);
        command.env("XDG_DATA_HOME", &data);
        command
    };
    ["install", "install", "uninstall", "uninstall"].into_iter().for_each(|verb| _ = run(verb).succeeds());
    assert!(!home.path("data").exists());

    run("install").succeeds();
    assert!(Command::new("vulkaninfo").arg("--summary").env("XDG_DATA_HOME", &data).succeeds().contains("Scoria CPU"));
    fs::write(manifests.join("other.json"), "theirs").unwrap();
    run("uninstall").succeeds();
    assert_eq!(fs::read_dir(&manifests).unwrap().count(), 1);

    let stranger = manifests.join("scoria_icd.json");
    fs::write(&stranger, "theirs").unwrap();
    run("install").fails_with("was not put there by");
    run("uninstall").succeeds();
    assert_eq!(fs::read_to_string(stranger).unwrap(), "theirs");
}

#[test]
fn devices_lists_the_cpu() {
    let listing = scoria(&["devices"]).succeeds();
    assert!(listing.contains("Scoria") && listing.contains("Vulkan 1."), "{listing}");
    scoria(&["devices"]).env("SCORIA_DEVICE", "abacus").fails_with("SCORIA_DEVICE");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn the_cards_executable_is_written_out() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("scoria-mic");
    scoria(&["phi", "executable", "-o"]).arg(&path).succeeds();
    assert!(scoria_mic_image::EXECUTABLE == Ok(&fs::read(&path).unwrap()));
    assert_ne!(path.metadata().unwrap().permissions().mode() & 0o100, 0);
    scoria(&["phi", "executable", "-o"]).arg(folder.path()).fails_with("cannot write");
}
