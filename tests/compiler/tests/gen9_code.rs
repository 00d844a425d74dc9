//! What makes Gen9 code fast, and what random programs seldom reach: spills, long descriptor arrays and limits.

use std::fmt::Write;

use scoria_compiler_tests::gen9::{self, Loaded, PARTS};
use scoria_compiler_tests::{Compiled, Dispatch, seeds};
use scoria_core::abi::Isa;
use scoria_core::abi::gen9::{Header, Launch, Part, Target};
use scoria_core::pipeline::Error;
use scoria_model_eu::Counters;

const SKYLAKE: Target = Target::new(Part::Skylake);
const INVOCATIONS: u64 = 64;
/// Of a message to each invocation of the group.
const MESSAGES: u64 = INVOCATIONS / 16;
const BUFFER_BYTES: usize = 16 << 10;

/// `%id` is the local index, `%own` four times that, and `%in` and `%out` are buffers.
fn shader(group: &str, body: &str) -> String {
    format!(
        "{group} \n function 0
        %id = local_index b32 \n %own = shl b32 %id b32:2
        %in = buffer b64 b32:0 offset=0 \n %out = buffer b64 b32:0 offset=16
        {body} \n return \n end"
    )
}

fn lines(count: u32, line: impl Fn(u32) -> String) -> String {
    (0..count).fold(String::new(), |mut text, number| {
        writeln!(text, "{}", line(number)).unwrap();
        text
    })
}

/// Runs one group of 64, and checks what it writes against the referee.
fn run(target: Target, body: &str) -> (Header, Counters) {
    let text = shader("group_size 64 1 1", body);
    let kernel = gen9::compile(&text, target).unwrap();
    let (header, mut loaded) = (Launch::of(&kernel.code).unwrap().header, Loaded::new(&kernel).unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    let buffers = (0..4).map(|_| (0..BUFFER_BYTES).map(|_| random.u8(..)).collect());
    let dispatch = Dispatch::new(buffers.collect(), [1; 3]);
    // SAFETY: any host runs the referee, and no shader here uses a device address.
    let expected = unsafe { dispatch.run(&Compiled::referee(&text, header.lanes), 1) };
    assert!(expected != dispatch.buffers, "the shader writes nothing");
    assert!(loaded.run(&dispatch).unwrap() == expected, "wrong on {target:?} at SIMD{}", header.lanes);
    (header, loaded.counters())
}

#[test]
fn four_neighbouring_words_take_one_message_each_way() {
    let loads = lines(4, |word| format!("%x{word} = load b32 buffer %in %at displacement={}", 4 * word));
    let stores = lines(4, |word| format!("store buffer %out %at %x{} displacement={}", 3 - word, 4 * word));
    let (_, counters) = run(SKYLAKE, &format!("%at = shl b32 %id b32:4 \n {loads} {stores}"));
    assert_eq!(counters.memory_messages, 2 * MESSAGES);
}

#[test]
fn sixteen_uniform_words_take_one_message_for_a_thread() {
    let step = |word| {
        let load = format!("%x{word} = load b32 buffer %in b32:{}", 4 * word);
        format!("{load} \n %sum{} = xor b32 %sum{word} %x{word}", word + 1)
    };
    let body = format!("%sum0 = add b32 %id b32:1 \n {} store buffer %out %own %sum16", lines(16, step));
    let (header, counters) = run(SKYLAKE, &body);
    assert_eq!(counters.memory_messages, u64::from(header.threads) + MESSAGES);
}

#[test]
fn a_word_in_range_is_read_beside_one_that_wraps_around() {
    let body = "%at = sub b32 b32:0 %own
        %x = load b32 buffer %in %at \n %y = load b32 buffer %in %at displacement=4
        %sum = add b32 %x %y \n store buffer %out %own %sum";
    assert_eq!(run(SKYLAKE, body).1.memory_messages, 3 * MESSAGES);
}

#[test]
fn uniform_arithmetic_costs_one_register_a_thread() {
    let weight = |steps| {
        let chain = lines(steps, |step| format!("%u{} = mul b32 %u{step} %u{step}", step + 1));
        let (header, counters) =
            run(SKYLAKE, &format!("%u0 = load b32 buffer %in b32:0 \n {chain} store buffer %out %own %u{steps}"));
        counters.instructions / u64::from(header.threads)
    };
    assert_eq!(weight(12) - weight(2), 10);
}

#[test]
fn a_bit_field_or_a_magnitude_is_one_instruction() {
    let one_step = "%result = xor b32 %x %y";
    let idioms = [
        "%a = ushr b32 %x b32:3 \n %result = and b32 %a b32:31",
        "%a = shl b32 %x b32:5 \n %result = sshr b32 %a b32:21",
        "%a = and b32 %x b32:-1009 \n %b = shl b32 %y b32:4 \n %c = and b32 %b b32:1008 \n %result = or b32 %a %c",
        "%a = sub b32 b32:0 %x \n %result = smax b32 %x %a",
        "%a = xor b32 %x b32:-1 \n %result = and b32 %a %y",
    ];
    for part in PARTS {
        let weight = |idiom| {
            let body = format!(
                "%x = load b32 buffer %in %own \n %y = load b32 buffer %out %own \n {idiom}
                %both = add b32 %y %result \n store buffer %out %own %both"
            );
            run(Target::new(part), &body).1.instructions
        };
        assert_eq!(idioms.map(weight), [weight(one_step); 5]);
    }
}

#[test]
fn a_small_private_array_stays_in_registers() {
    for (words, is_small) in [(16, true), (32, true), (128, false)] {
        let fill = lines(words, |word| {
            format!("%v{word} = add b32 %own b32:{word} \n store private %array b32:{} %v{word}", 4 * word)
        });
        let body = format!(
            "%array = local b32 {} \n {fill} %x = load b32 buffer %in %own \n %y = ushr b32 %x b32:4
            %to = and b32 %x b32:{last} \n %from = and b32 %y b32:{last}
            store private %array %to %x \n %z = load b32 private %array %from \n store buffer %out %own %z",
            4 * words,
            last = 4 * words - 4,
        );
        for part in PARTS {
            assert_eq!(run(Target::new(part), &body).0.scratch_bytes == 0, is_small, "{words} words");
        }
    }
}

#[test]
fn a_private_array_carries_a_write_into_the_next_round() {
    let body = "%array = local b32 8 \n store private %array b32:0 %id \n store private %array b32:4 %id
        %at = and b32 %own b32:4 \n %rounds = or b32 %id b32:1 \n %done = block
        arg b32:0 \n loop \n %round = param b32
        %x = load b32 private %array %at \n store buffer %out %own %x \n store private %array b32:4 %round
        %is_over = ule bool %rounds %round \n if %is_over \n jump %done \n end
        %later = add b32 %round b32:1 \n arg %later \n repeat \n end \n end";
    assert_eq!(run(SKYLAKE, body).0.scratch_bytes, 0);
}

/// `count` values that a divergent loop carries.
fn crowded(count: u32) -> String {
    let each = |line: &dyn Fn(u32) -> String| lines(count, line);
    let first = each(&|n| format!("%first{n} = load b32 buffer %in %own displacement={}", 16 * n % 8192));
    let (args, params) = (each(&|n| format!("arg %first{n}")), each(&|n| format!("%x{n} = param b32")));
    let next = each(&|n| format!("%next{n} = add b32 %x{n} %x{}", (n + 1) % count));
    let (next_args, results) = (each(&|n| format!("arg %next{n}")), each(&|n| format!("%last{n} = param b32")));
    let sums = each(&|n| format!("%sum{} = xor b32 %sum{n} %last{n}", n + 1));
    format!(
        "{first} %rounds = and b32 %id b32:3 \n %done = block
        arg b32:0 \n {args} loop \n %round = param b32 \n {params} {next}
        %is_over = ule bool %rounds %round \n if %is_over \n {next_args} jump %done \n end
        %later = add b32 %round b32:1 \n arg %later \n {next_args} repeat \n end \n end \n {results}
        %sum0 = add b32 %id b32:1 \n {sums} store buffer %out %own %sum{count}"
    )
}

#[test]
fn a_narrower_thread_comes_before_a_spill() {
    for (count, lanes, spills) in [(40, 16, false), (100, 8, false), (200, 8, true)] {
        let (header, counters) = run(SKYLAKE, &crowded(count));
        assert_eq!((header.lanes, counters.scratch_messages > 0), (lanes, spills), "{count} values");
    }
}

#[test]
fn spills_keep_the_values_of_lanes_that_have_left_a_loop() {
    // The last count takes more scratch memory than a descriptor can name.
    for (part, count) in PARTS.into_iter().zip([40, 150, 1200]) {
        let widest = "%size = subgroup_size b32 \n store buffer %out %own %size displacement=256";
        let body = format!("{widest} \n {}", crowded(count));
        let (header, counters) = run(Target::new(part), &body);
        assert!(header.lanes == 32 && counters.scratch_messages > 0);
        assert_eq!(header.scratch_bytes > 128 << 10, count == 1200);
    }
}

/// Lanes pick one of the last two buffers, from an array that may be as long as `length`. Half read past its end.
fn indexed(length: u32) -> String {
    format!(
        "%x = load b32 buffer %in %own \n %y = ushr b32 %x b32:31 \n %z = add b32 %y b32:2
        %index = umin b32 %z b32:{} \n %picked = buffer b64 %index offset=0 \n %size = buffer_size b32 %picked
        %at = and b32 %x b32:0x7ffc \n %found = load b32 buffer %picked %at
        %sum = add b32 %found %size \n store buffer %out %own %sum",
        length - 1,
    )
}

#[test]
fn buffers_past_the_binding_table_are_reached_by_address_and_checked() {
    for part in PARTS {
        for (length, by_address) in [(200, false), (1000, true)] {
            assert_eq!(run(Target::new(part), &indexed(length)).0.uses_addresses == 1, by_address);
        }
    }
}

#[test]
fn what_a_part_cannot_run_is_refused_by_name() {
    let (ice_lake, moving) = (Target::new(Part::IceLake), Target { pinned: false, ..SKYLAKE });
    let small = "group_size 64 1 1";
    let wide = "%x = load b64 buffer %in %own";
    let large = "%a = local b32 300000 \n store private %a %own %id
        %x = load b32 private %a %id \n store buffer %out %own %x";
    let cases = [
        (ice_lake, small, format!("{wide} \n %y = fadd b64 %x %x \n store buffer %out %own %y"), "no 64-bit floats"),
        (SKYLAKE, small, "%x = atomic b64 buffer %out %own b64:1 combine=add".into(), "no 64-bit atomics"),
        (moving, small, format!("{wide} \n store address %x %own %id"), "device addresses"),
        (moving, small, indexed(1000), "do not fit a binding table"),
        (SKYLAKE, small, large.into(), "more than 2 MiB"),
        (
            Target { subgroup_size: Some(8), ..SKYLAKE },
            "group_size 1024 1 1",
            "%x = lane_index b32 \n store buffer %out %own %x".into(),
            "more subgroups",
        ),
    ];
    for (target, group, body, cause) in cases {
        let refusal = gen9::compile(&shader(group, &body), target).map(drop).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn any_workspace_gives_the_same_bytes_or_says_that_it_is_too_small() {
    for (text, target) in gen9::random_programs(Part::IceLake, seeds(3)) {
        let expected = gen9::compile(&text, target).unwrap();
        let mut sizes = std::iter::successors(Some(16usize << 10), |bytes| Some(bytes + bytes / 8));
        let kernel = sizes.find_map(|bytes| match Compiled::within(&text, Isa::Gen9(target), bytes) {
            Err(Error::Workspace(_)) => None,
            outcome => Some(outcome.unwrap()),
        });
        assert!(kernel == Some(expected));
    }
}
