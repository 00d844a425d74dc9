//! Takes one step out of a correct batch, and expects the rule that it served.

use crate::client::*;

const HEAP: u32 = 0x10_0000;
const KERNEL: u32 = 64;
/// Copies r0 to r127, and ends the thread.
const EMPTY_KERNEL: [u32; 8] =
    [0x0060_0001, 0x2fe0_020c, 0x008d_0000, 0x0000_0000, 0x0760_0031, 0x2000_0204, 0x0600_0fe0, 0x8200_0010];

const STALL: u32 = 1 << 20;
const FLUSH: u32 = STALL | 1 << 12 | 1 << 5 | 1;
const TEXTURE: u32 = 1 << 10;
const INSTRUCTION: u32 = 1 << 11;
const INVALIDATE: u32 = INSTRUCTION | TEXTURE | 1 << 3 | 1 << 2;
const POST_SYNC: u32 = 1 << 14;
const VERTEX: u32 = 1 << 4;

fn pipe_control(bits: u32) -> Vec<u32> {
    vec![0x7a00_0004, bits, HEAP + 2048, 0, 0, 0]
}

fn walker() -> Vec<u32> {
    vec![0x7105_000d, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0, 1, 0xff, 0xff]
}

fn front_end() -> Vec<u32> {
    vec![0x7000_0007, 0, 0, 7 << 16 | 2 << 8, 0, 2 << 16 | 2, 0, 0, 0]
}

/// Each step, after the rule that is broken without it, if one is. The kernel has a barrier and shared memory.
fn steps() -> Vec<(&'static str, Vec<u32>)> {
    let (base, size) = (HEAP | 1, 1 << 12 | 1);
    let bases = vec![0x6101_0011, 1, 0, 0, base, 0, base, 0, 1, 0, base, 0, size, size, size, size, 0, 0, 0];
    let descriptor = vec![0x7002_0002, 0, 32, 0];
    vec![
        ("flush-before-pipeline-select", pipe_control(FLUSH)),
        ("invalidate-before-pipeline-select", pipe_control(INVALIDATE)),
        ("clear-colour-state-before-gpgpu", vec![0x780e_0000, 0]),
        ("pipeline-mode", vec![0x6904_0302]),
        ("barrier-mode", set(0x731c, 1 << 23).into()),
        ("flush-before-l3-partition", pipe_control(FLUSH)),
        ("l3-partition", set(0x7034, 0x6000_0021).into()),
        ("state-missing", bases.clone()),
        ("invalidate-after-base-address", pipe_control(INVALIDATE)),
        ("state-missing", front_end()),
        ("curbe-size", vec![0x7001_0002, 0, 64, 1024]),
        ("state-missing", descriptor.clone()),
        ("", walker()),
        ("media-state-flush", vec![0x7004_0000, 0]),
        ("", descriptor),
        ("stall-with-texture-invalidate", pipe_control(STALL)),
        ("", pipe_control(TEXTURE)),
        ("", walker()),
        ("stall-before-post-sync", pipe_control(STALL)),
        ("", pipe_control(POST_SYNC)),
        ("vertex-cache-invalidate", pipe_control(0)),
        ("", pipe_control(VERTEX | POST_SYNC)),
        ("flush-before-base-address", pipe_control(FLUSH)),
        ("", bases),
        ("", pipe_control(INVALIDATE)),
        ("", walker()),
        ("stall-before-vfe-state", pipe_control(FLUSH)),
        ("vfe-state-before-3d", front_end()),
        ("", pipe_control(INVALIDATE)),
        ("", vec![0x6904_0300]),
    ]
}

fn failures(steps: impl Iterator<Item = Vec<u32>>) -> Vec<String> {
    let client = Client::new(&["--part=geminilake", "--strict"]);
    let heap = client.object(&[KERNEL, 0, 0, 0, 0, 1 << 16, 1 << 21 | 1 << 16 | 1, 1]);
    heap.write(KERNEL as usize / 4, &EMPTY_KERNEL);
    let batch = client.object(&steps.flatten().chain([END]).collect::<Vec<_>>());
    client.run(0, &mut [heap.at(HEAP, PINNED), batch.at(0x20_0000, PINNED)], 0).unwrap();
    client.failures()
}

#[test]
fn the_whole_batch_is_correct() {
    assert_eq!(failures(steps().into_iter().map(|(_, words)| words)), [""; 0]);
}

#[test]
fn each_missing_step_names_its_rule() {
    for (missing, (rule, _)) in steps().into_iter().enumerate().filter(|(_, (rule, _))| !rule.is_empty()) {
        let mut rest = steps();
        rest.remove(missing);
        let failures = failures(rest.into_iter().map(|(_, words)| words));
        assert!(failures.concat().contains(&format!("[{rule}]")), "step {missing} gave {failures:?}");
    }
}

#[test]
fn old_code_runs_until_the_instruction_cache_is_invalidated() {
    for (bits, sees_illegal_code) in [(INVALIDATE - INSTRUCTION, false), (INSTRUCTION, true)] {
        let set_up = steps().into_iter().map(|(_, words)| words).take_while(|words| *words != walker());
        let rest = [walker(), pipe_control(FLUSH), store(HEAP + KERNEL, 0).into(), pipe_control(bits), walker()];
        assert_eq!(failures(set_up.chain(rest)).concat().contains("[execution-unit]"), sees_illegal_code);
    }
}
