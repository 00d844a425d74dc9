//! What makes the code fast, read from the code itself.

use iced_x86::{FlowControl, Instruction, Mnemonic, OpKind, Register};
use scoria_compiler_tests::{Compiled, Decoded};
use scoria_core::abi::Isa;

/// `%id` is the global id, `%own` four times that, `%count` a push constant, and `%in` and `%out` are buffers.
fn for_each_target(body: &str, mut check: impl FnMut(&Compiled, &Decoded)) {
    let text = format!(
        "group_size 64 1 1 \n function 0
        %id = global_id b32 0 \n %own = shl b32 %id b32:2 \n %count = load b32 push none b32:0
        %in = buffer b64 b32:0 offset=0 \n %out = buffer b64 b32:0 offset=16
        {body} \n return \n end"
    );
    for isa in [Isa::Avx2, Isa::Avx512] {
        let kernel = Compiled::from_text(&text, isa).unwrap_or_else(|error| panic!("{error}"));
        let decoded = kernel.decode().unwrap();
        // Shown if the test fails.
        println!("{isa:?}\n{}", decoded.lines().join("\n"));
        check(&kernel, &decoded);
    }
}

/// Cold paths follow the entry point's `ret`.
fn usual_path(decoded: &Decoded) -> &[Instruction] {
    decoded.instructions.split(|instruction| instruction.mnemonic() == Mnemonic::Ret).next().unwrap()
}

/// The shortest stretch that a jump back closes around the first instruction with this mnemonic.
fn loop_around(decoded: &Decoded, mnemonic: Mnemonic) -> &[Instruction] {
    let code = usual_path(decoded);
    let inside = code.iter().position(|instruction| instruction.mnemonic() == mnemonic).unwrap();
    let jumps = (inside..code.len()).filter(|&end| code[end].op0_kind() == OpKind::NearBranch64);
    let loops = jumps.map(|end| (decoded.index_at(code[end].near_branch64()), end));
    loops
        .filter(|&(head, _)| head <= inside)
        .map(|(head, end)| &code[head..=end])
        .min_by_key(|body| body.len())
        .unwrap()
}

fn has_gather(code: &[Instruction]) -> bool {
    code.iter().any(Instruction::is_vsib)
}

fn tests_a_mask(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.mnemonic(), Vtestps | Vptest | Vmovmskps | Kortestw | Ktestw)
        || (instruction.op0_register().is_gpr() && instruction.op1_register().is_k())
}

/// The reads into vector registers from outside the frame and the constants.
fn buffer_reads(code: &[Instruction]) -> Vec<Instruction> {
    let is_read = |instruction: &Instruction| {
        instruction.op0_register().is_vector_register()
            && instruction.op_kinds().any(|kind| kind == OpKind::Memory)
            && !matches!(instruction.memory_base(), Register::RBX | Register::RIP)
    };
    code.iter().copied().filter(is_read).collect()
}

#[test]
fn a_scattered_load_is_a_gather() {
    let body = "%at = load b32 %in %own \n %x = load b32 %in %at \n store %out %own %x";
    for_each_target(body, |_, decoded| assert!(has_gather(usual_path(decoded))));
}

#[test]
fn a_unit_stride_load_is_whole_vectors() {
    for_each_target("%x = load b32 %in %own \n store %out %own %x", |kernel, decoded| {
        assert!(!has_gather(&decoded.instructions));
        let bytes: Vec<_> = buffer_reads(usual_path(decoded)).iter().map(|read| read.memory_size().size()).collect();
        let width = kernel.isa.subgroup_size();
        assert_eq!(bytes, vec![4 * width as usize; (kernel.stats.lanes / width) as usize]);
    });
}

#[test]
fn a_uniform_address_is_one_broadcast() {
    let body = "%at = shl b32 %count b32:2 \n %x = load b32 %in %at \n %y = fmul b32 %x %id \n store %out %own %y";
    for_each_target(body, |_, decoded| {
        assert!(!has_gather(&decoded.instructions));
        let reads = buffer_reads(usual_path(decoded));
        assert!(matches!(reads[..], [read] if read.memory_size().size() == 4), "{} reads", reads.len());
        assert!(matches!(reads[0].mnemonic(), Mnemonic::Vpbroadcastd | Mnemonic::Vbroadcastss));
    });
}

#[test]
fn a_vec4_array_needs_no_gather() {
    let body = "%at = shl b32 %id b32:4
        %x = load b32 %in %at \n %y = load b32 %in %at displacement=4
        %z = load b32 %in %at displacement=8 \n %w = load b32 %in %at displacement=12
        %xy = fmul b32 %x %y \n %zw = fmul b32 %z %w \n %sum = fadd b32 %xy %zw \n store %out %own %sum";
    for_each_target(body, |kernel, decoded| {
        assert!(!has_gather(&decoded.instructions));
        let bytes: usize = buffer_reads(usual_path(decoded)).iter().map(|read| read.memory_size().size()).sum();
        assert_eq!(bytes, 16 * kernel.stats.lanes as usize, "each byte is read once");
    });
}

fn square_roots(times: &str) -> String {
    format!(
        "%done = block \n arg b32:0 \n arg %id \n loop \n %i = param b32 \n %x = param b32
        %stop = ule bool {times} %i \n if %stop \n arg %x \n jump %done \n end
        %next = add b32 %i b32:1 \n %root = sqrt b32 %x \n arg %next \n arg %root \n repeat \n end \n end
        %result = param b32 \n store %out %own %result"
    )
}

#[test]
fn only_a_divergent_loop_tests_a_mask() {
    for (times, diverges) in [("%count", false), ("%id", true)] {
        for_each_target(&square_roots(times), |_, decoded| {
            let body = loop_around(decoded, Mnemonic::Vsqrtps);
            assert_eq!(body.iter().any(tests_a_mask), diverges);
            assert!(body.iter().any(|instruction| instruction.flow_control() == FlowControl::ConditionalBranch));
        });
    }
}

/// Fills eight words of a local array in one loop, and multiplies the first `length` of them in another.
fn local_array(bytes: u32, length: &str) -> String {
    format!(
        "%array = local b32 {bytes}
        %filled = block \n arg b32:0 \n loop \n %i = param b32
          %full = ule bool b32:8 %i \n if %full \n jump %filled \n end
          %to = shl b32 %i b32:2 \n %x = add b32 %id %i \n store private %array %to %x
          %i1 = add b32 %i b32:1 \n arg %i1 \n repeat \n end \n end
        %done = block \n arg b32:0 \n arg %id \n loop \n %j = param b32 \n %product = param b32
          %stop = ule bool {length} %j \n if %stop \n arg %product \n jump %done \n end
          %from = shl b32 %j b32:2 \n %y = load b32 private %array %from \n %more = mul b32 %product %y
          %j1 = add b32 %j b32:1 \n arg %j1 \n arg %more \n repeat \n end \n end
        %result = param b32 \n store %out %own %result"
    )
}

#[test]
fn short_constant_loops_over_a_local_array_leave_no_private_memory() {
    for (length, stays) in [("b32:8", false), ("%count", true)] {
        let [small, large] = [32, 64].map(|bytes| {
            let mut scratch = Vec::new();
            for_each_target(&local_array(bytes, length), |kernel, _| scratch.push(kernel.info.scratch_bytes));
            scratch
        });
        assert!(small.iter().zip(&large).all(|(small, large)| (small < large) == stays), "{small:?}, {large:?}");
    }
}

#[test]
fn a_bounds_test_and_a_clamp_cost_no_vector_work() {
    let body = "%done = block \n %outside = ule bool %count %id \n if %outside \n jump %done \n end
        %left = sub b32 %id b32:1 \n %above = smax b32 %left b32:0 \n %index = smin b32 %above %count
        %at = shl b32 %index b32:2 \n %x = load b32 %in %at \n store %out %own %x \n jump %done \n end";
    for_each_target(body, |_, decoded| {
        let mut on_vectors = usual_path(decoded)
            .iter()
            .filter(|instruction| instruction.op0_register().is_vector_register() || instruction.op0_register().is_k());
        assert!(on_vectors.all(|instruction| instruction.mnemonic() == Mnemonic::Vmovups));
    });
}

#[test]
fn a_short_table_needs_no_gather() {
    let body = "%x = load b32 %in %own \n %index = and b32 %x b32:15 \n %at = shl b32 %index b32:2
        %y = load b32 push none %at \n store %out %own %y";
    for_each_target(body, |_, decoded| assert!(!has_gather(&decoded.instructions)));
}

#[test]
fn an_address_made_by_arithmetic_is_whole_vectors() {
    let body = "%base = load b64 push none b32:8 \n %wide = zero_extend b64 %id \n %far = shl b64 %wide b64:2
        %address = add b64 %base %far \n %x = load b32 address %address b32:0 \n store %out %own %x";
    for_each_target(body, |kernel, decoded| {
        let reads = buffer_reads(usual_path(decoded));
        assert_eq!(reads.len() as u32, kernel.stats.lanes / kernel.isa.subgroup_size());
    });
}

#[test]
fn a_continue_leaves_a_loop_uniform() {
    let body = "%done = block \n arg b32:0 \n arg %id \n loop \n %i = param b32 \n %x = param b32
        %next = block
          %stop = ule bool %count %i \n if %stop \n arg %x \n jump %done \n end
          %root = sqrt b32 %x \n %skip = flt bool %x b32:2.0 \n if %skip \n arg %x \n jump %next \n end
          %small = flt bool %root b32:9.0 \n if %small \n arg %id \n jump %next \n end
          arg %root \n jump %next \n end
        %y = param b32 \n %i1 = add b32 %i b32:1 \n arg %i1 \n arg %y \n repeat \n end \n end
        %result = param b32 \n store %out %own %result";
    for_each_target(body, |_, decoded| assert!(!loop_around(decoded, Mnemonic::Vsqrtps).iter().any(tests_a_mask)));
}
