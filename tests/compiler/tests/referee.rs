//! The interpreter against answers worked out in Rust.

use scoria_compiler_tests::{Compiled, Dispatch};

const SUBGROUP_SIZE: u32 = 4;

/// Wraps `body` in an entry point where `%id` is the global id, `%out` the buffer and `%own` the offset of the
/// invocation's word. `rest` comes before it.
fn kernel(rest: &str, body: &str) -> Compiled {
    let start = "%id = global_id b32 0 \n %out = buffer b64 b32:0 \n %own = mul b32 %id b32:4";
    Compiled::referee(&format!("{rest}\n function 0 \n {start} \n {body} \n return \n end"), SUBGROUP_SIZE)
}

fn run(kernel: &Compiled, dispatch: &Dispatch) -> Vec<u32> {
    // SAFETY: the interpreter runs anywhere, and these kernels use one buffer and no addresses beyond it.
    let buffers = unsafe { dispatch.run(kernel, 3) };
    buffers[0].as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

fn check(rest: &str, body: &str, groups: u32, expected: impl Fn(u32) -> u32) {
    let kernel = kernel(rest, body);
    let expected: Vec<_> = (0..groups * kernel.info.group_size[0]).map(expected).collect();
    assert_eq!(run(&kernel, &Dispatch::new(vec![vec![0; expected.len() * 4]], [groups, 1, 1])), expected);
}

#[test]
fn a_divergent_loop_swaps_its_parameters_and_leaves_its_latest_values() {
    let body = "
        %done = block
          arg b32:0 \n arg b32:0 \n arg b32:1
          loop
            %i = param b32 \n %a = param b32 \n %b = param b32
            %stop = eq bool %i %id
            if %stop \n jump %done \n end
            %next = add b32 %i b32:1 \n %sum = add b32 %a %b
            arg %next \n arg %sum \n arg %a
            repeat
          end
        end
        store %out %own %a";
    check("group_size 10 1 1", body, 3, |id| (0..id).fold((0, 1), |(a, b), _| (b, a + b)).0);
}

#[test]
fn subgroups_part_at_an_if_and_meet_at_the_end_of_the_block() {
    let body = "
        %third = urem b32 %id b32:3 \n %taken = eq bool %third b32:0
        %done = block
          if %taken \n %sum = reduce b32 %id combine=add \n arg %sum \n jump %done \n end
          %below = exclusive_scan b32 %id combine=umin \n arg %below \n jump %done
        end
        %value = param b32
        %all = ballot b32 true \n %high = shl b32 %all b32:16 \n %both = xor b32 %value %high
        store %out %own %both";
    check("group_size 10 1 1", body, 1, |id| {
        let first = id / SUBGROUP_SIZE * SUBGROUP_SIZE;
        let subgroup = first..(first + SUBGROUP_SIZE).min(10);
        let all = (1 << subgroup.len()) - 1;
        let value = match id % 3 {
            0 => subgroup.filter(|other| other % 3 == 0).sum(),
            _ => (first..id).find(|other| other % 3 != 0).unwrap_or(u32::MAX),
        };
        value ^ all << 16
    });
}

#[test]
fn each_invocation_calls_the_function_that_it_names() {
    let functions = "
        group_size 6 1 1
        function 40 \n %x = param b32 \n %doubled = add b32 %x %x \n arg %doubled \n return \n end
        function 9
          %y = param b32 \n arg %y \n call 40 \n %z = param b32
          %more = add b32 %z b32:100 \n arg %more \n return
        end";
    let body = "
        %f = function_address b64 40 \n %g = function_address b64 9
        %low = ult bool %id b32:4 \n %callee = select b64 %low %g %f
        arg %id \n call_indirect %callee \n %result = param b32
        store %out %own %result";
    check(functions, body, 2, |id| 2 * id + if id < 4 { 100 } else { 0 });
}

#[test]
fn a_barrier_in_a_callee_passes_once_some_invocations_have_ended() {
    let functions = "group_size 12 1 1 \n shared_bytes 48 \n function 1 \n barrier \n return \n end";
    let body = "
        %local = local_index b32 \n %ends = ule bool b32:9 %local
        %exit = block
          if %ends \n jump %exit \n end
          %mine = mul b32 %local b32:4 \n store shared none %mine %id
          call 1
          %mirror = sub b32 b32:32 %mine \n %theirs = load b32 shared none %mirror
          store %out %own %theirs
          jump %exit
        end";
    check(functions, body, 2, |id| if id % 12 < 9 { id / 12 * 12 + 8 - id % 12 } else { 0 });
}

#[test]
fn accesses_out_of_range_give_zero_and_write_nothing() {
    let body = "
        %byte = load b32 table none %id displacement=-1 stored=b16
        store %out %own %byte
        store %out %own b32:-1 displacement=20
        store %out %own b32:-1 displacement=-20";
    check("group_size 5 1 1 \n table 010203", body, 1, |id| [0, 0x0201, 0x0302, 0, 0][id as usize]);
}

#[test]
fn private_arrays_are_the_invocations_own_and_addresses_are_signed() {
    let body = "
        store private %first b32:4 %id \n store private %second b32:0 b32:1000
        %kept = load b32 private %first b32:4
        %base = load b64 push none b32:0 \n %back = sub b32 b32:0 %id
        store address %base %back %kept scale=4 displacement=28";
    check("group_size 8 1 1 \n %first = local b32 8 \n %second = local b32 4", body, 1, |id| 7 - id);
}

#[test]
fn atomics_from_many_threads_lose_nothing() {
    let kernel = kernel("group_size 64 1 1", "%old = atomic b32 %out b32:0 b32:1 combine=add");
    assert_eq!(run(&kernel, &Dispatch::new(vec![vec![0; 4]], [500, 20, 1])), [640_000]);
}

#[test]
fn ids_include_the_base() {
    let body = "
        %index = local_index b32 \n %at = mul b32 %index b32:4
        %y = global_id b32 1 \n %z = global_id b32 2 \n %count = group_count b32 1
        %tens = mul b32 %y b32:10 \n %hundreds = mul b32 %z b32:100
        %a = add b32 %id %tens \n %b = add b32 %a %hundreds \n %c = mul b32 %b %count
        store %out %at %c";
    let dispatch = Dispatch { base: [1, 2, 3], ..Dispatch::new(vec![vec![0; 48]], [1, 1, 1]) };
    let expected: Vec<u32> = (0..12).map(|i| (3 + i % 3) + (4 + i / 3 % 2) * 10 + (6 + i / 6) * 100).collect();
    assert_eq!(run(&kernel("group_size 3 2 2", body), &dispatch), expected);
}

#[test]
fn cancellation_ends_an_endless_loop() {
    let body = "
        %never = block
          loop
            store %out %own b32:7
            %stop = eq bool %id b32:-1
            if %stop \n jump %never \n end
            repeat
          end
        end";
    let dispatch = Dispatch { cancelled: true, ..Dispatch::new(vec![vec![0; 8]], [1, 1, 1]) };
    assert_eq!(run(&kernel("group_size 2 1 1", body), &dispatch), [7, 7]);
}
