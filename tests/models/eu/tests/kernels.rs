//! Kernels that Intel's assembler encodes do on the model what the hardware's manual says.

use std::fs;
use std::process::Command;

use scoria_model_eu::{Bases, Counters, Dispatch, Error, Part, Regions, Scratch, Simulator, buffer_surface};

const CODE: u64 = 1 << 32;
const SURFACES: u64 = 2 << 32;
const BUFFER: u64 = 3 << 32;
const SCRATCH: u64 = 1 << 20;
const BUFFER_DWORDS: usize = 32;

/// r1 holds the thread's index. This leaves the lane's index in r2 and r3, and its dword's offset in r4 and r5.
const PROLOGUE: &str = "
    (W) mov (8|M0) r6.0<1>:uw 0x76543210:v
    (W) add (8|M0) r6.8<1>:uw r6.0<8;8,1>:uw 8:uw
    (W) mov (16|M0) r2.0<1>:ud r6.0<8;8,1>:uw
    (W) shl (16|M0) r4.0<1>:ud r2.0<8;8,1>:ud 2:uw";
const STORE_R10: &str = "sends (16|M0) null:ud r4 r10 0x8C 0x04025E00";
const EPILOGUE: &str = "
    (W) mov (8|M0) r127.0<1>:ud r0.0<8;8,1>:ud
    (W) send (8|M0) null r127 0x27 0x02000010 {EOT}";

fn assemble(part: Part, source: &str, compaction: &str) -> Vec<u8> {
    let stem = format!("{}/{}-{:?}", env!("CARGO_TARGET_TMPDIR"), std::process::id(), std::thread::current().id());
    let (text, binary) = (format!("{stem}.asm"), format!("{stem}.bin"));
    fs::write(&text, source).unwrap();
    let platform = if part == Part::IceLake { "-p=11" } else { "-p=9" };
    let output = Command::new("iga64")
        .args([platform, "-a", compaction, &text, "-o", &binary])
        .output()
        .expect("iga64 is installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let code = fs::read(&binary).unwrap();
    for path in [text, binary] {
        fs::remove_file(path).unwrap();
    }
    code
}

/// Runs a SIMD16 group on a buffer whose dword `n` holds `100 + n`, native and compacted.
fn run(part: Part, threads: u32, body: &str) -> Result<(Vec<u32>, Counters), Error> {
    let [native, compacted] = ["-Xno-autocompact", "-Xautocompact"].map(|compaction| {
        let mut memory = Regions::new(100_000);
        memory.place(CODE, assemble(part, &format!("{PROLOGUE}\n{body}\n{EPILOGUE}\n"), compaction));
        let mut table = vec![0; 64];
        table[0] = 64;
        memory.place(SURFACES, [table, buffer_surface(BUFFER, 4 * BUFFER_DWORDS as u32).to_vec()].concat());
        memory.place(BUFFER, (100u32..).take(BUFFER_DWORDS).flat_map(u32::to_le_bytes).collect());
        memory.place(SCRATCH, vec![0; 1024 * threads as usize]);
        let indices: Vec<u8> = (0..threads).flat_map(|thread| [thread; 8]).flat_map(u32::to_le_bytes).collect();
        let dispatch = Dispatch {
            bases: Bases {
                instruction: CODE,
                surface_state: SURFACES,
                general_state_bytes: 1 << 32,
                ..Bases::default()
            },
            simd_width: 16,
            threads,
            right_mask: u32::MAX,
            per_thread_data: &indices,
            barrier: true,
            shared_bytes: 1024,
            scratch: Some(Scratch { offset: SCRATCH, bytes_per_thread: 1024, slots: threads }),
            ..Dispatch::default()
        };
        let mut simulator = Simulator::new(part);
        simulator.run(&dispatch, &mut [[0; 3]].into_iter(), &mut memory)?;
        Ok((
            memory.placed_at(BUFFER).as_chunks().0.iter().copied().map(u32::from_le_bytes).collect(),
            simulator.counters(),
        ))
    });
    assert_eq!(native.as_ref().ok(), compacted.as_ref().ok());
    native
}

#[track_caller]
fn leaves_in_r10(parts: &[Part], body: &str, expected: impl Fn(u32) -> u32) {
    for &part in parts {
        let (buffer, _) = run(part, 1, &format!("{body}\n{STORE_R10}")).unwrap();
        assert_eq!(buffer[..16], (0..16).map(&expected).collect::<Vec<_>>(), "{part:?}");
    }
}

#[track_caller]
fn breaks(part: Part, threads: u32, body: &str, words: &str) {
    let error = run(part, threads, body).expect_err(body).to_string();
    assert!(error.contains(words), "{body}: {error}");
}

#[test]
fn lanes_diverge_and_meet_again() {
    let body = "
        mov (16|M0) r10.0<1>:d 0:w
        mov (16|M0) r12.0<1>:d 0:w
    again:
        add (16|M0) r12.0<1>:d r12.0<8;8,1>:d 1:w
        cmp (16|M0) (gt)f0.0 null<1>:d r12.0<8;8,1>:d r2.0<8;8,1>:d
        (f0.0) break (16|M0) last last
        cmp (16|M0) (eq)f0.0 null<1>:d r12.0<8;8,1>:d 3:w
        (f0.0) cont (16|M0) last last
        and (16|M0) (ne)f1.0 null<1>:d r2.0<8;8,1>:d 1:w
        (f1.0) if (16|M0) even joined
        add (16|M0) r10.0<1>:d r10.0<8;8,1>:d 100:w
        else (16|M0) joined joined
    even:
        add (16|M0) r10.0<1>:d r10.0<8;8,1>:d 1:w
    joined:
        endif (16|M0) last
    last:
        while (16|M0) again";
    leaves_in_r10(&Part::ALL, body, |lane| (lane - u32::from(lane >= 3)) * if lane % 2 == 1 { 100 } else { 1 });
}

#[test]
fn goto_and_call_move_lanes() {
    let body = "
        mov (16|M0) r10.0<1>:d 0:w
        cmp (16|M0) (lt)f0.0 null<1>:d r2.0<8;8,1>:d 5:w
        (~f0.0) goto (16|M0) joined joined
    again:
        call (16|M0) r20.0 function
        cmp (16|M0) (lt)f0.0 null<1>:d r10.0<8;8,1>:d r2.0<8;8,1>:d
        (f0.0) goto.b (16|M0) joined again
    joined:
        join (16|M0) end
        (W) jmpi end
    function:
        add (16|M0) r10.0<1>:d r10.0<8;8,1>:d 4:w
        ret (16|M0) r20.0
    end:";
    let expected = |lane: u32| if lane < 5 { 0 } else { lane.next_multiple_of(4) };
    leaves_in_r10(&[Part::Skylake, Part::Broxton], body, expected);
    leaves_in_r10(&[Part::IceLake], &body.replace("(~f0.0) goto", "(f0.0) goto"), expected);
}

#[test]
fn the_accumulator_carries_high_halves() {
    let half = |first, at| {
        format!(
            "add (8|M{first}) r12.0<1>:ud r{}.0<8;8,1>:ud 0xfedcba98:ud
            mul (8|M{first}) acc0.0<1>:ud r12.0<8;8,1>:ud r12.0<16;8,2>:uw
            mach (8|M{first}) r13.0<1>:ud r12.0<8;8,1>:ud r12.0<8;8,1>:ud {{AccWrEn}}
            addc (8|M{first}) r14.0<1>:ud r12.0<8;8,1>:ud 0x01234560:ud {{AccWrEn}}
            add (8|M{first}) r{}.0<1>:ud acc0.0<8;8,1>:ud r13.0<8;8,1>:ud\n",
            2 + at,
            10 + at
        )
    };
    leaves_in_r10(&Part::ALL, &(half(0, 0) + &half(8, 1)), |lane| {
        ((0xfedc_ba98 + u64::from(lane)).pow(2) >> 32) as u32 + u32::from(lane >= 8)
    });
}

#[test]
fn three_sources_have_both_encodings() {
    let floats = "mov (16|M0) r12.0<1>:f r2.0<8;8,1>:d\n";
    let expected = |lane| (3.0 - (lane * lane) as f32).to_bits();
    let mad = "mad (16|M0) r10.0<1>:f r12.3<0;0>:f -r12.0<2;1>:f r12.0<1>:f";
    leaves_in_r10(&Part::ALL, &format!("{floats}{mad}"), expected);
    leaves_in_r10(&[Part::IceLake], "mad (16|M0) r10.0<1>:d -7:w r2.0<2;1>:d 300:w", |lane| {
        (300 * lane).wrapping_sub(7)
    });
}

#[test]
fn indirect_addresses_pick_lanes() {
    let body = "
        (W) mul (16|M0) r7.0<1>:w r6.0<8;8,1>:w -4:w
        (W) add (16|M0) a0.0<1>:uw r7.0<8;8,1>:w 92:w
        mov (16|M0) r10.0<1>:ud r[a0.0,32]<1,0>:ud";
    leaves_in_r10(&Part::ALL, body, |lane| 15 - lane);
}

#[test]
fn the_control_register_sets_rounding_and_denormals() {
    let with =
        |mode: u32, body: &str| format!("(W) or (1|M0) cr0.0<1>:ud cr0.0<0;1,0>:ud {mode}:uw {{Switch}}\n{body}");
    let sum = "mov (16|M0) r12.0<1>:f 1.0:f\nadd (16|M0) r10.0<1>:f r12.0<8;8,1>:f -1e-30:f";
    for (mode, bits) in [(0x00, 0x3f80_0000), (0x10, 0x3f80_0000), (0x20, 0x3f7f_ffff), (0x30, 0x3f7f_ffff)] {
        leaves_in_r10(&[Part::Skylake], &with(mode, sum), |_| bits);
    }
    let double = "add (16|M0) r10.0<1>:f r2.0<8;8,1>:f r2.0<8;8,1>:f";
    leaves_in_r10(&[Part::Skylake], &with(0, double), |_| 0);
    leaves_in_r10(&[Part::Skylake], &with(0x80, double), |lane| 2 * lane);
}

#[test]
fn math_is_close_but_not_correctly_rounded() {
    let body =
        format!("add (16|M0) r12.0<1>:f r2.0<8;8,1>:d 17:w\nmath.inv (16|M0) r10.0<1>:f r12.0<8;8,1>:f\n{STORE_R10}");
    let (buffer, _) = run(Part::Skylake, 1, &body).unwrap();
    let errors = (17u8..33).zip(buffer).map(|(value, got)| got.abs_diff(f32::from(value).recip().to_bits()));
    assert_eq!(errors.max(), Some(1));
}

#[test]
fn surfaces_bound_each_channel() {
    let body = "
        add (16|M0) r12.0<1>:ud r4.0<8;8,1>:ud 80:uw
        send (16|M0) r8:ud r12 0xC 0x04405C00";
    leaves_in_r10(&Part::ALL, body, |lane| if 21 + lane < 32 { 121 + lane } else { 0 });
}

#[test]
fn a_barrier_orders_shared_memory() {
    let body = |barrier: &str| {
        format!(
            "shl (1|M0) r7.0<1>:ud r1.0<0;1,0>:ud 6:uw
            add (16|M0) r4.0<1>:ud r4.0<8;8,1>:ud r7.0<0;1,0>:ud
            mov (16|M0) r14.0<1>:ud r4.0<8;8,1>:ud
            sends (16|M0) null:ud r4 r14 0x8C 0x04025EFE
            {barrier}
            xor (16|M0) r12.0<1>:ud r4.0<8;8,1>:ud 64:uw
            send (16|M0) r10:ud r12 0xC 0x04205EFE
            {STORE_R10}"
        )
    };
    let barrier = "
        (W) and (8|M0) r20.0<1>:ud r0.2<0;1,0>:ud 0x8F000000:ud
        (W) send (1|M0) null r20 0x3 0x02000004
        (W) wait n0.0<0;1,0>:ud";
    let expected: Vec<u32> = (0..32).map(|dword| (4 * dword) ^ 64).collect();
    assert_eq!(run(Part::Skylake, 2, &body(barrier)).unwrap().0, expected);
    assert_ne!(run(Part::Skylake, 2, &body("")).unwrap().0, expected);
    let skipped = format!("(W) cmp (1|M0) (eq)f0.0 null<1>:d r1.0<0;1,0>:d 1:w\n(W&f0.0) jmpi end\n{barrier}\nend:");
    breaks(Part::Skylake, 2, &skipped, "waits for ever");
}

#[test]
fn a_spinning_thread_lets_the_others_run() {
    let body = "
        (W) mov (8|M0) r12.0<1>:ud 0:uw
        (W) send (1|M0) null r12 0xC 0x02009500
    again:
        (W) send (1|M0) r13:ud r12 0xC 0x02106E00
        (W) cmp (1|M0) (lt)f0.0 null<1>:d r13.0<0;1,0>:d 103:w
        (W&f0.0) jmpi again";
    assert_eq!(run(Part::Skylake, 3, body).unwrap().0[0], 103);
    assert_eq!(run(Part::Skylake, 2, body), Err(Error::Stopped));
}

#[test]
fn counters_weigh_registers_and_tell_scratch_apart() {
    let body = format!(
        "(W) sends (16|M0) null:ud r0 r2 0x8A 0x020F1003\n(W) send (16|M0) r10:ud r0 0xA 0x022D1003\n{STORE_R10}"
    );
    let (buffer, counters) = run(Part::Skylake, 1, &body).unwrap();
    assert_eq!(buffer[..16], (0..16).collect::<Vec<_>>());
    assert_eq!(counters, Counters { instructions: 6 + 4 + 2, memory_messages: 3, scratch_messages: 2 });
}

#[test]
fn broken_rules_are_named() {
    use Part::*;
    for (part, body, words) in [
        (Skylake, "math.iqot (16|M0) r10.0<1>:d r2.0<8;8,1>:d r4.0<8;8,1>:d", "SIMD8 at most"),
        (Skylake, "math.iqot (8|M0) r10.0<1>:d -r2.0<8;8,1>:d r4.0<8;8,1>:d", "no source modifiers"),
        (Skylake, "add (8|M0) r10.0<1>:f r2.0<8;8,1>:d r4.0<8;8,1>:f", "cannot be mixed"),
        (Skylake, "and (8|M0) r10.0<1>:f r2.0<8;8,1>:f r4.0<8;8,1>:f", "does not take this type"),
        (Skylake, "mov (16|M0) r10.0<2>:d r2.0<8;8,1>:d", "at most two registers"),
        (Skylake, "mov (8|M0) r10.0<1>:w r2.0<8;8,1>:d", "stride of the execution type"),
        (Skylake, "mov (8|M0) r10.0<1>:d r2.4<8;8,1>:d", "a row crosses"),
        (Skylake, "add (16|M0) r2.0<1>:d r2.0<0;1,0>:d 1:w", "overwrites what the second half reads"),
        (Skylake, "(W) send (8|M0) null r2 0x27 0x02000010 {EOT}", "r112 to r127"),
        (Skylake, "send (16|M0) r10:ud r4 0xC 0x04105E00", "the response has 1 registers instead of 2"),
        (Skylake, "send (16|M0) r10:ud r2 0xC 0x04205E00", "misaligned"),
        (Skylake, "(W) send (16|M0) r10:ud r0 0xA 0x022D101F", "the thread's scratch memory"),
        (Broxton, "mul (8|M0) r10.0<1>:d r2.0<8;8,1>:d r4.0<8;8,1>:d", "on Broxton"),
        (Broxton, "mov (8|M0) r10.0<1>:q r2.0<8;8,1>:d", "on Broxton"),
        (IceLake, "mul (8|M0) r10.0<1>:d r2.0<8;8,1>:d r4.0<8;8,1>:d", "no 32x32-bit multiply"),
        (IceLake, "mov (8|M0) r10.0<1>:q r2.0<8;8,1>:d", "no 64-bit types"),
    ] {
        breaks(part, 1, body, words);
    }
}
