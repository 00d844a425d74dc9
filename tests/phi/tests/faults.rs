//! Each fault must give the right Vulkan error soon, claim no success, and leave the program and other clients alive.

use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, fs, thread};

use scoria_core::wire::Channel;
use scoria_core::wire::handshake::{Challenge, Hello, Proof, Verdict};
use scoria_harness::{Gpu, Memory, Submission, is_full_run, vk};
use scoria_model_scif::{Action, Fault, Side};
use scoria_os_linux::base;
use scoria_os_linux::host::{daemon, deployment, phi};
use scoria_os_linux::scif::{Address, Endpoint};
use scoria_phi_tests::work::{Dispatch, RoundTrip, Running, assert_works, finish, open, promptly};
use scoria_phi_tests::{cause, eventually, on_card, report, scoria, seeds, this_test, with_driver};

const LOST: Result<(), vk::Result> = Err(vk::Result::ERROR_DEVICE_LOST);
const FULL: vk::Result = vk::Result::ERROR_OUT_OF_DEVICE_MEMORY;
const NO_DEVICE: vk::Result = vk::Result::ERROR_INITIALIZATION_FAILED;

fn clients() -> usize {
    report().processes.iter().filter(|process| process.port.is_none()).count()
}

/// What an owner does after a mishap.
fn repair() {
    cause(Action::Reset);
    cause(Action::Boot);
    assert!(scoria(&["phi", "deploy"]).stdout(Stdio::null()).status().unwrap().success());
}

#[track_caller]
fn assert_stays_lost(gpu: &Gpu) {
    assert_eq!(finish(gpu, &Submission::default()), LOST);
    // SAFETY: no other thread uses the device.
    assert_eq!(promptly(|| unsafe { gpu.device.device_wait_idle() }), LOST);
    // Vulkan lets an allocation on a lost device succeed or fail, but it must return.
    promptly(|| [Memory::Device, Memory::Host].map(|memory| gpu.allocate(memory, 4096).is_ok()));
}

fn lost_in_mid_dispatch(action: Action) {
    let gpu = open().unwrap();
    let (running, mapped) = (Running::start(&gpu), gpu.upload_to(Memory::Host, &[7u32; 5000]));
    let (gate, queued) = (gpu.timeline(0), gpu.fence());
    gpu.submit(&Submission::default().wait(&gate, 1), Some(&queued));
    thread::scope(|scope| {
        let waiters = [&running.fence, &queued].map(|fence| scope.spawn(|| fence.try_wait(Duration::MAX)));
        cause(action);
        assert_eq!(promptly(|| waiters.map(|waiter| waiter.join().unwrap())), [LOST; 2]);
    });
    assert_eq!(running.fence.try_wait(Duration::ZERO), LOST);
    assert_stays_lost(&gpu);
    assert_eq!(mapped.read::<u32>(), [7; 5000], "a map must outlast its device's loss");
    promptly(|| drop((running, mapped, gate, queued)));
    promptly(|| drop(gpu));

    repair();
    assert_works(&open().unwrap());
}

#[test]
fn a_daemon_killed_in_mid_dispatch() {
    on_card(&[], || lost_in_mid_dispatch(Action::KillDaemon));
}

#[test]
fn a_clients_process_killed_in_mid_dispatch() {
    on_card(&["--scif=mainline"], || lost_in_mid_dispatch(Action::KillClients));
}

#[test]
fn a_reset_in_mid_dispatch() {
    on_card(&[], || lost_in_mid_dispatch(Action::Reset));
}

#[test]
fn a_card_that_hangs_in_mid_dispatch() {
    on_card(&[], || lost_in_mid_dispatch(Action::Freeze));
}

#[test]
fn a_card_lost_while_the_program_rests() {
    on_card(&[], || {
        for action in [Action::KillDaemon, Action::Reset, Action::Freeze] {
            let gpu = open().unwrap();
            let work = RoundTrip::new(&gpu);
            cause(action);
            eventually(|| matches!(action, Action::Freeze) || clients() == 0);
            assert_eq!(work.run(1), LOST, "{action:?}");
            assert_stays_lost(&gpu);
            repair();
        }
    });
}

#[test]
fn short_sends_and_receives_change_nothing() {
    on_card(&["--fault=short-counts"], || seeds().for_each(|_| assert_works(&open().unwrap())));
}

/// Each of these strikes after a seeded number of messages.
const SUDDEN: [Fault; 3] = [Fault::KillDaemon, Fault::KillClients, Fault::Reset];

#[test]
fn faults_at_seeded_moments_of_work() {
    on_card(&[], || {
        for fault in seeds().flat_map(|_| SUDDEN) {
            let gpu = open().unwrap();
            let work = RoundTrip::new(&gpu);
            cause(Action::Arm { fault });
            let step = |salt: u32| {
                let memory = if salt.is_multiple_of(2) { Memory::Host } else { Memory::Device };
                // Only messages bring the fault nearer. A busy card is sent none, except for a block too large for a slab.
                let bytes = if salt % 4 < 2 { 100_000 } else { 300_000 };
                let scratch = promptly(|| gpu.allocate(memory, bytes)).map(drop);
                assert!([Ok(()), Err(FULL), LOST].contains(&scratch), "{scratch:?}");
                work.run(salt)
            };
            assert_eq!((0..100_000).try_for_each(step), LOST, "{fault:?}");
            assert_stays_lost(&gpu);
            repair();
        }
    });
}

#[test]
fn faults_at_seeded_moments_of_creating_devices() {
    on_card(&[], || {
        for fault in seeds().flat_map(|_| [Fault::KillDaemon, Fault::Reset]) {
            cause(Action::Arm { fault });
            let error = (0..1000).try_for_each(|_| finish(&open()?, &Submission::default()));
            assert!([Err(NO_DEVICE), LOST].contains(&error), "{fault:?} gave {error:?}");
            repair();
        }
    });
}

#[test]
fn a_full_card_refuses_and_recovers() {
    const CHUNK: usize = 16 << 20;
    on_card(&["--memory=1024"], || {
        let [greedy, other] = [open().unwrap(), open().unwrap()];
        let (own_work, other_work) = (RoundTrip::new(&greedy), RoundTrip::new(&other));
        let heap = greedy.memory.memory_heaps[0].size as usize;
        let mut held = Vec::new();
        let error = (0..100).try_for_each(|_| greedy.allocate(Memory::Device, CHUNK).map(|chunk| held.push(chunk)));
        assert_eq!(error, Err(FULL));
        assert!((heap / 2..=1 << 30).contains(&(held.len() * CHUNK)), "{} chunks, of a heap of {heap}", held.len());
        assert_eq!((own_work.run(1), other_work.run(2)), (Ok(()), Ok(())));

        held.truncate(held.len() - 2);
        let last = greedy.allocate(Memory::Device, CHUNK).unwrap();
        greedy.run(|commands| _ = commands.fill(&last, 0, vk::WHOLE_SIZE, 9));
        assert!(last.read::<u32>().iter().all(|&word| word == 9));
    });
}

/// The limit is half of the card's free memory, up to 4 GiB. Only the full run has room for that much twice.
#[test]
fn the_longest_command_buffer_runs_and_a_longer_one_loses_the_device() {
    const UPDATE_WORDS: usize = 1 << 14;
    // A memory, the updates of 64 KiB that fit with their headers, those that do not, and what the log says.
    let cards = [("--memory=256", 1 << 10, 1 << 11, "no memory"), ("--memory=16384", 65_500, 1 << 16, "the 4 GiB")];
    let (memory, fitting, too_many, cause) = cards[usize::from(is_full_run())];
    let errors = on_card(&[memory], || {
        let gpu = open().unwrap();
        let target = gpu.allocate(Memory::Device, 4 * UPDATE_WORDS).unwrap();
        let update = |count: u32| {
            let commands = gpu.record(|commands| {
                (1..=count).for_each(|number| _ = commands.barrier().update(&target, 0, &[number; UPDATE_WORDS]));
            });
            let fence = gpu.fence();
            gpu.try_submit(&Submission::of(&commands), Some(&fence)).and_then(|()| fence.try_wait(Duration::MAX))
        };
        assert_eq!(update(fitting), Ok(()));
        assert_eq!(target.read::<u32>(), [fitting; UPDATE_WORDS]);
        assert_eq!(update(too_many), LOST);
        assert_stays_lost(&gpu);
        assert_works(&open().unwrap());
    });
    assert!(errors.is_none_or(|errors| errors.contains(cause)));
}

#[test]
fn a_card_that_others_have_filled_refuses_and_recovers() {
    on_card(&["--memory=1024"], || {
        let gpu = open().unwrap();
        let work = RoundTrip::new(&gpu);
        assert_eq!(work.run(1), Ok(()));
        for free in [0, 1 << 20, 4 << 20, 16 << 20] {
            cause(Action::Occupy { bytes: (1 << 30) - free });
            assert_eq!(gpu.allocate(Memory::Device, 32 << 20).err(), Some(FULL));
            let opened = open().map(drop);
            assert!([Err(FULL), Err(NO_DEVICE)].contains(&opened) || (opened.is_ok() && free > 0), "{opened:?}");
            assert_eq!(work.run(2), Ok(()));
        }
        cause(Action::Occupy { bytes: 0 });
        assert_works(&open().unwrap());
    });
}

/// While `spoil` is in effect no device opens, and one that is open already works on.
fn refused_after(spoil: impl FnOnce()) {
    let earlier = open().unwrap();
    spoil();
    assert_eq!(open().err(), Some(NO_DEVICE));
    eventually(|| clients() == 1);
    assert_works(&earlier);
}

#[test]
fn a_wrong_secret() {
    let errors = on_card(&[], || {
        refused_after(|| {
            let path = deployment::path("mic0").unwrap();
            let text = fs::read_to_string(&path).unwrap();
            let (kept, _) = text.split_once("secret=").unwrap();
            fs::write(path, format!("{kept}secret={}\n", "5a".repeat(32))).unwrap();
        });
    });
    errors.inspect(|errors| assert!(errors.contains("secret"), "{errors}"));
}

#[test]
fn a_wrong_version() {
    const VERSION_BYTE: u64 = 8;
    let errors =
        on_card(&[], || refused_after(|| cause(Action::Corrupt { sender: Side::Card, position: VERSION_BYTE })));
    errors.inspect(|errors| assert!(errors.contains("version"), "{errors}"));
}

/// Any byte of the proofs, and the kind of each side's first message after them.
#[test]
fn a_damaged_message() {
    on_card(&[], || {
        let handshakes = [
            (Side::Host, size_of::<Hello>() + size_of::<Proof>(), 0),
            (Side::Card, size_of::<Challenge>(), size_of::<Verdict>()),
        ];
        let earlier = open().unwrap();
        for (sender, proved, unproved) in handshakes {
            for position in (0..proved).step_by(7).chain([proved + unproved]) {
                cause(Action::Corrupt { sender, position: position as u64 });
                assert_eq!(open().err(), Some(NO_DEVICE), "byte {position} from the {sender:?}");
            }
        }
        eventually(|| clients() == 1);
        assert_works(&earlier);
    });
}

#[test]
fn garbage_on_the_port_or_in_a_session_harms_nobody_else() {
    on_card(&[], || {
        let (gpu, card) = (open().unwrap(), phi::cards().remove(0).unwrap());
        let running = Running::start(&gpu);
        let soon = || base::now() + 20_000_000_000;
        let address = Address { node: card.node, port: daemon::deployment(&card).unwrap().port };
        for seed in 0..5 * seeds().end {
            let mut random = fastrand::Rng::with_seed(seed);
            let stranger = Endpoint::open().unwrap();
            stranger.connect(address, soon()).unwrap();
            for endpoint in [stranger, daemon::connect(&card, soon()).unwrap()] {
                // Small words look like verbs and lengths, and so get further than random bytes do.
                let word = |_| (random.u64(..) >> [0, 40, 52, 61][random.usize(..4)]).to_le_bytes();
                _ = endpoint.send(&(0..100).flat_map(word).collect::<Vec<_>>(), soon());
            }
        }
        eventually(|| clients() == 1);
        running.release();
        assert_works(&open().unwrap());
    });
}

#[test]
fn a_program_that_dies_frees_the_card() {
    const DOOMED: &str = "SCORIA_TEST_DOOMED";
    on_card(&[], || {
        let gpu = open().unwrap();
        let running = Running::start(&gpu);
        if env::var_os(DOOMED).is_some() {
            // Nothing is destroyed, and the kernel is still running.
            std::process::exit(42);
        }
        let (windows, words) = (report().windows, this_test());
        assert_eq!(
            Command::new(&words[0]).args(&words[1..]).env(DOOMED, "1").output().unwrap().status.code(),
            Some(42)
        );
        eventually(|| clients() == 1 && report().windows == windows);
        running.release();
    });
}

fn write_to_a_wild_address() {
    let [culprit, bystander] = [open().unwrap(), open().unwrap()];
    let running = Running::start(&bystander);
    let source = "#extension GL_EXT_buffer_reference : require
        layout(buffer_reference) buffer Word { uint value; };
        layout(binding = 0) buffer Pointer { Word word; };
        void main() { word.value = 1; }";
    let pointer = culprit.upload(&[0x1000u64]);
    assert_eq!(finish(&culprit, &Submission::of(&Dispatch::new(&culprit, source, &[&pointer], 1).commands)), LOST);
    assert_stays_lost(&culprit);
    assert_eq!(report().faults.len(), 1);
    running.release();
    assert_works(&open().unwrap());
}

#[test]
fn a_kernel_that_faults_loses_only_its_own_device() {
    on_card(&["--allow-card-faults"], write_to_a_wild_address);
}

/// Every other test passes on the model's silence, so a fault must be shown to break it.
#[test]
fn a_fault_on_the_card_fails_the_model() {
    let Some(output) = with_driver(&[], &["--device=phi"], write_to_a_wild_address) else { return };
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(125) && errors.contains("FAULT on mic0"), "{}\n{errors}", output.status);
}

/// The model pins only as many windows as it has descriptors for.
#[test]
fn memory_that_cannot_be_pinned_is_refused() {
    const LIMITED: &str = "SCORIA_TEST_FEW_FILES";
    if env::var_os(LIMITED).is_none() {
        let mut limited = Command::new("sh");
        limited.args(["-c", "ulimit -n 600 && exec \"$@\"", "sh"]).args(this_test()).env(LIMITED, "1");
        let output = limited.output().unwrap();
        return assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
    on_card(&[], || {
        let gpu = open().unwrap();
        let work = RoundTrip::new(&gpu);
        for memory in [Memory::Host, Memory::Device] {
            let mut held = Vec::new();
            let error = (0..600).try_for_each(|_| gpu.allocate(memory, 1 << 20).map(|buffer| held.push(buffer)));
            assert_eq!((error, work.run(1)), (Err(FULL), Ok(())), "{memory:?}");
        }
        assert_works(&gpu);
    });
}
