//! What crosses the link, and what the card does with it, as a Vulkan program sees them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use scoria_harness::{Gpu, Memory, Options, Submission, vk};
use scoria_model_scif::Action;
use scoria_phi_tests::work::{Dispatch, PROMPTLY, RoundTrip, Running, assert_works, finish, open};
use scoria_phi_tests::{cause, eventually, on_any_device, on_card, report, scoria};

fn works_under_validation() {
    assert_works(&Gpu::new(Options { validate: true, ..Default::default() }));
}

#[test]
fn mpss3_works() {
    on_card(&["--scif=mpss3"], works_under_validation);
}

#[test]
fn mainline_works() {
    on_card(&["--scif=mainline"], works_under_validation);
}

#[test]
fn a_thousand_submissions_cost_no_round_trip_each() {
    const COUNT: u64 = 1000;
    on_card(&[], || {
        let gpu = open().unwrap();
        let source = "layout(binding = 0) buffer Total { uint total; }; void main() { total += 1; }";
        let (total, done) = (gpu.upload_to(Memory::Device, &[0u32]), gpu.timeline(0));
        let Dispatch { pipeline, set, .. } = &Dispatch::new(&gpu, source, &[&total], 1);
        let record = |_| gpu.record(|commands| _ = commands.bind(pipeline, &[set]).dispatch([1; 3]));
        let all: Vec<_> = (0..COUNT).map(record).collect();
        let waits = || Some(report().counters).map(|link| link.round_trips + link.transfer_waits).unwrap();

        // A frozen card cannot answer, so there a single submission that needed an answer would not return.
        for (first, is_frozen) in [(1, true), (COUNT + 1, false)] {
            let before = waits();
            if is_frozen {
                cause(Action::Freeze);
            }
            (first..).zip(&all).for_each(|(value, one)| gpu.submit(&Submission::of(one).signal(&done, value), None));
            if is_frozen {
                assert_eq!(done.value(), 0);
                cause(Action::Thaw);
            }
            assert!(gpu.wait_for_timelines(&[(&done, first + COUNT - 1)], true, PROMPTLY));
            assert!(waits() - before <= COUNT / 50, "{} waits for the link", waits() - before);
        }
        assert_eq!(total.read::<u32>(), [2 * COUNT as u32]);
    });
}

#[test]
fn all_244_workers_are_pinned_and_give_the_results_of_one() {
    const GROUPS: u32 = 2000;
    on_card(&["--cores=61"], || {
        let gpu = open().unwrap();
        let source = "layout(local_size_x = 50) in;
            layout(binding = 0) buffer Sums { float sums[]; };
            layout(binding = 1) buffer Count { uint count; };
            shared float terms[50];
            void main() {
                float x = gl_GlobalInvocationID.x * 1e-5, powers[3] = {1.0, x, x * x};
                for (uint n = 0; n < gl_WorkGroupID.x % 40; n++) x = sin(x) + 0.25;
                terms[gl_LocalInvocationID.x] = exp(x) / 3.0 + powers[gl_GlobalInvocationID.x % 3];
                barrier();
                if (gl_LocalInvocationID.x != 0) return;
                float sum = 0.0;
                for (uint i = 0; i < 50; i++) sum += terms[i];
                sums[gl_WorkGroupID.x] = sum;
                atomicAdd(count, 1);
            }";
        let (sums, count) = (gpu.upload_to(Memory::Device, &[0u32; GROUPS as usize]), gpu.zeroed(4));
        let dispatch = Dispatch::new(&gpu, source, &[&sums, &count], GROUPS);
        finish(&gpu, &Submission::of(&dispatch.commands)).unwrap();
        let together = sums.read::<u32>();

        // One group cannot be shared, so these run on one thread.
        gpu.run(|commands| {
            commands.fill(&sums, 0, vk::WHOLE_SIZE, 0).bind(&dispatch.pipeline, &[&dispatch.set]);
            (0..GROUPS).for_each(|group| _ = commands.barrier().dispatch_base([group, 0, 0], [1; 3]));
        });
        assert!(together == sums.read::<u32>() && !together.contains(&0));
        assert_eq!(count.read::<u32>(), [2 * GROUPS]);

        // A worker starts when it is first invited, and one dispatch may be over before the last is.
        eventually(|| {
            finish(&gpu, &Submission::of(&dispatch.commands)).unwrap();
            assert!(together == sums.read::<u32>());
            let client = report().processes.into_iter().find(|process| process.port.is_none()).unwrap();
            client.pinned.len() == 244 && client.pinned.into_values().collect::<BTreeSet<_>>().len() == 244
        });
    });
}

#[test]
fn bulk_data_goes_by_dma_and_is_not_read_across_the_link() {
    const WORDS: u32 = 1 << 20;
    let errors = on_card(&["--stats"], || {
        let gpu = open().unwrap();
        let source = "layout(local_size_x = 64) in;
            layout(binding = 0) readonly buffer Source { uint source[]; };
            layout(binding = 1) writeonly buffer Target { uint target[]; };
            void main() { target[gl_GlobalInvocationID.x] = source[gl_GlobalInvocationID.x] + 1; }";
        let input = gpu.upload_to(Memory::Host, &(0..WORDS).collect::<Vec<_>>());
        let output = gpu.allocate(Memory::Device, input.size()).unwrap();
        finish(&gpu, &Submission::of(&Dispatch::new(&gpu, source, &[&input, &output], WORDS / 64).commands)).unwrap();
        assert!(output.read::<u32>().into_iter().eq(1..=WORDS));
    });
    let Some(errors) = errors else { return };
    let counters = errors.lines().filter_map(|line| line.split_once('='));
    let counters: BTreeMap<_, u64> = counters.filter_map(|(name, count)| Some((name, count.parse().ok()?))).collect();
    let bytes = 4 * u64::from(WORDS);
    assert!(counters["dma_bytes"] >= 2 * bytes && counters["remote_bytes"] < bytes / 100, "{errors}");
    assert!(counters["instructions"] >= u64::from(WORDS) / 16, "{errors}");
    assert!(errors.lines().last().unwrap().starts_with("instructions="), "{errors}");
}

#[test]
fn a_device_leaves_nothing_on_the_card() {
    on_card(&[], || {
        let gpu = open().unwrap();
        assert_works(&gpu);
        let settled = || {
            gpu.run(|_| {});
            report().windows
        };
        let windows = settled();
        (0..5).for_each(|_| assert_works(&gpu));
        eventually(|| settled() <= windows);

        let processes = report().processes;
        assert!(processes.len() == 2 && processes.iter().all(|process| process.user != 0), "{processes:?}");
        drop(gpu);
        eventually(|| Some(report()).is_some_and(|report| report.processes.len() == 1 && report.windows == 0));
    });
}

#[test]
fn more_small_allocations_than_are_advertised_work_and_are_given_back() {
    on_card(&[], || {
        let gpu = open().unwrap();
        let before = report();
        let pairs = gpu.properties.limits.max_memory_allocation_count / 2;
        let allocate = |_| [Memory::Device, Memory::Host].map(|memory| gpu.allocate(memory, 64).unwrap());
        let buffers: Vec<_> = (0..pairs).map(allocate).collect();
        assert!(report().counters.round_trips - before.counters.round_trips < u64::from(pairs) / 10);
        gpu.run(|commands| {
            for (value, [on_card, _]) in (0..).zip(&buffers) {
                commands.fill(on_card, 0, vk::WHOLE_SIZE, value);
            }
            commands.barrier();
            for [on_card, on_host] in &buffers {
                commands.copy(on_card, on_host, &[vk::BufferCopy::default().size(64)]);
            }
        });
        assert!((0..).zip(&buffers).all(|(value, [_, on_host])| on_host.read::<u32>() == [value; 16]));
        assert_works(&gpu);
        drop(buffers);
        eventually(|| report().windows <= before.windows + 10);
    });
}

/// Longer than the driver waits for a card that is silent.
#[test]
fn neither_a_long_kernel_nor_a_long_rest_loses_the_device() {
    on_card(&[], || {
        let [busy, idle] = [open().unwrap(), open().unwrap()];
        let (running, later) = (Running::start(&busy), RoundTrip::new(&idle));
        assert_eq!(running.fence.try_wait(Duration::from_secs(9)), Err(vk::Result::TIMEOUT));
        assert_eq!(later.run(1), Ok(()));
        running.release();
    });
}

#[test]
fn a_second_card_serves_while_the_first_is_lost() {
    on_card(&["--cards=2"], || {
        assert!(open().unwrap().name().contains("mic0"));
        cause(Action::Reset);
        let gpu = open().unwrap();
        assert!(gpu.name().contains("mic1"));
        assert_works(&gpu);
    });
}

#[test]
fn loading_the_driver_runs_no_ssh_and_waits_for_no_absent_card() {
    on_any_device(&["--no-deploy"], || {
        let assert_only_the_cpu = |logins: usize| {
            let gpu = open().unwrap();
            assert_eq!((gpu.properties.device_type, report().logins.len()), (vk::PhysicalDeviceType::CPU, logins));
            assert_works(&gpu);
        };
        assert_only_the_cpu(0);
        assert!(scoria(&["phi", "deploy"]).status().unwrap().success());
        assert_eq!(open().unwrap().properties.device_type, vk::PhysicalDeviceType::DISCRETE_GPU);
        for action in [Action::Freeze, Action::KillDaemon, Action::Reset] {
            cause(action);
            assert_only_the_cpu(1);
        }
    });
}

/// The child does what a careless `exit` handler would.
#[test]
fn a_forked_child_loses_the_device_and_does_no_harm() {
    on_card(&[], || {
        let gpu = open().unwrap();
        let (buffer, event) = (gpu.upload_to(Memory::Host, &[1u32; 4]), gpu.event());
        // SAFETY: the child only calls the driver, and then `_exit`.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let is_refused = finish(&gpu, &Submission::default()).is_err();
            drop((buffer, event));
            drop(gpu);
            // SAFETY: it has no preconditions.
            unsafe { libc::_exit((!is_refused).into()) };
        }
        let mut status = -1;
        // SAFETY: the child is this test's.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!(status, 0);
        buffer.write(&[2u32; 4]);
        gpu.run(|commands| _ = commands.fill(&buffer, 0, 8, 3));
        assert_eq!(buffer.read::<u32>(), [3, 3, 2, 2]);
        assert_works(&gpu);
    });
}
