//! `scoria-sim` itself, as a way to run any command.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::{fs, path::Path};

use scoria_phi_tests::{eventually, sim};
use tempfile::TempDir;

fn shell(options: &[&str], script: &str) -> Command {
    sim(&[&["phi"], options, &["--", "sh", "-c", script]].concat())
}

/// How many living processes have that folder in their environment, as all on a card do.
fn processes_under(folder: &Path) -> usize {
    let environments =
        fs::read_dir("/proc").unwrap().flatten().flat_map(|entry| fs::read(entry.path().join("environ")));
    let marker = format!("SCORIA_SIM_ROOT={}", folder.display());
    environments.filter(|environment| String::from_utf8_lossy(environment).contains(&marker)).count()
}

/// A machine whose daemon runs, and whose command waits for its input to end.
fn waiting(folder: &TempDir) -> Child {
    let mut command = shell(&[], "echo ready; exec cat");
    let mut child = command.env("TMPDIR", folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap(), "ready");
    // A process shows no environment in the middle of `exec`.
    eventually(|| processes_under(folder.path()) == 2);
    child
}

#[test]
fn the_commands_status_is_passed_on() {
    let status = |mut command: Command| command.stderr(Stdio::null()).status().unwrap().code();
    assert_eq!(status(shell(&[], "exit 3")), Some(3));
    assert_eq!(status(shell(&["--no-deploy"], "kill -9 $$")), Some(137));
    assert_eq!(status(sim(&["phi", "--no-deploy", "--", "/no/such/program"])), Some(127));
}

#[test]
fn machines_run_side_by_side_and_leave_nothing_behind() {
    let folders = [(); 3].map(|()| TempDir::new().unwrap());
    let [mut finished, mut terminated, mut killed] = folders.each_ref().map(waiting);
    assert!(finished.wait().unwrap().success());
    let _input = terminated.stdin.take();
    assert!(Command::new("sh").arg("-c").arg(format!("kill {}", terminated.id())).status().unwrap().success());
    assert_eq!(terminated.wait().unwrap().code(), Some(143));
    for folder in &folders[..2] {
        assert_eq!((processes_under(folder.path()), fs::read_dir(folder).unwrap().count()), (0, 0));
    }
    killed.kill().unwrap();
    killed.wait().unwrap();
    eventually(|| processes_under(folders[2].path()) == 0);
}

#[test]
fn ordinary_tools_see_the_card_and_its_own_files() {
    let script = "test -c /dev/mic/scif && cat /sys/class/mic/mic0/active_cores && ls /sys/class/mic \
        && echo text | ssh -l owner -oBatchMode=yes mic0 -T 'cat > /tmp/only-on-the-card;' pwd \
        && ! test -e /tmp/only-on-the-card && ssh mic0 cat /tmp/only-on-the-card && ! ssh mic1 true";
    let output = shell(&["--no-deploy", "--cores=61"], script).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(String::from_utf8_lossy(&output.stdout), "3d\nctrl\nmic0\nscif\n/home/owner\ntext\n");
}
