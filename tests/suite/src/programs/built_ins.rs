//! Invocation ids, for groups of every shape and dispatches of every kind.

use scoria_harness::{Gpu, Specialisation};

use crate::case::{Cases, assert_same, require};
use crate::glsl;

/// Each invocation adds to a slot of its own, so that running twice shows as well as not running.
const SOURCE: &str = "
layout(local_size_x_id = 0, local_size_y_id = 1, local_size_z_id = 2) in;
layout(constant_id = 3) const bool SYNCHRONISE = false;
layout(binding = 0) buffer Results { uvec4 results[]; };
layout(push_constant) uniform Extent { uvec3 extent; };
shared uint indices[gl_WorkGroupSize.x * gl_WorkGroupSize.y * gl_WorkGroupSize.z];
uint pack(uvec3 v) { return v.x + (v.y << 11) + (v.z << 22); }
void main() {
    uvec3 id = gl_GlobalInvocationID;
    uint index = gl_LocalInvocationIndex;
    if (SYNCHRONISE) {
        indices[indices.length() - 1 - index] = indices.length() - 1 - index;
        barrier();
        index = indices[index];
    }
    results[(id.z * extent.y + id.y) * extent.x + id.x] +=
        uvec4(pack(gl_LocalInvocationID), pack(gl_WorkGroupID), pack(gl_NumWorkGroups), index);
}";

#[derive(Clone, Copy)]
enum Dispatch {
    Direct,
    Indirect,
    Base([u32; 3]),
}

pub fn add(cases: &mut Cases) {
    let lines = [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 65, 127, 255, 257, 1023, 1024].map(|x| [x, 1, 1]);
    let planes = [[1, 7], [2, 2], [3, 5], [4, 4], [8, 8], [8, 3], [12, 4], [17, 3], [1, 64], [16, 16], [31, 33]];
    let solids = [[1, 1, 13], [2, 2, 2], [3, 5, 7], [4, 4, 4], [4, 1, 3], [8, 2, 64]];
    for size @ [x, y, z] in lines.into_iter().chain(planes.map(|[x, y]| [x, y, 1])).chain(solids) {
        cases.add(format!("group_{x}x{y}x{z}"), move |gpu| {
            check(gpu, size, [5, 3, 2], Dispatch::Direct, false);
            check(gpu, size, [3, 1, 2], Dispatch::Direct, true);
        });
    }
    let kinds = [("direct", Dispatch::Direct), ("indirect", Dispatch::Indirect), ("base", Dispatch::Base([3, 1, 2]))];
    for (name, dispatch) in kinds {
        cases.add(format!("dispatch_{name}"), move |gpu| {
            for groups in [[1, 1, 1], [37, 1, 1], [1, 19, 3], [2003, 2, 1], [0, 4, 4], [4, 0, 4], [4, 4, 0]] {
                check(gpu, [1, 1, 1], groups, dispatch, false);
                check(gpu, [5, 2, 1], groups, dispatch, false);
            }
        });
    }
    cases.add("most_groups", |gpu| {
        for groups in [[65_535, 1, 1], [1, 65_535, 1], [1, 1, 65_535]] {
            check(gpu, [2, 1, 1], groups, Dispatch::Direct, false);
        }
    });
}

fn check(gpu: &Gpu, size: [u32; 3], groups: [u32; 3], dispatch: Dispatch, synchronise: bool) {
    let invocations: u32 = size.iter().product();
    require(invocations <= gpu.properties.limits.max_compute_work_group_invocations, "larger groups");
    let base = if let Dispatch::Base(base) = dispatch { base } else { [0; 3] };
    // One invocation more on each axis, which must stay untouched.
    let extent = [0, 1, 2].map(|axis| (base[axis] + groups[axis]) * size[axis] + 1);
    let pack = |[x, y, z]: [u32; 3]| x.wrapping_add(y << 11).wrapping_add(z << 22);
    let slot = |index: u32| {
        let id = [index % extent[0], index / extent[0] % extent[1], index / extent[0] / extent[1]];
        let (local, group) = ([0, 1, 2].map(|axis| id[axis] % size[axis]), [0, 1, 2].map(|axis| id[axis] / size[axis]));
        let runs = (0..3).all(|axis| (base[axis]..base[axis] + groups[axis]).contains(&group[axis]));
        let local_index = (local[2] * size[1] + local[1]) * size[0] + local[0];
        if runs { [pack(local), pack(group), pack(groups), local_index] } else { [0; 4] }
    };
    let expected: Vec<_> = (0..extent.iter().product()).map(slot).collect();

    let (results, counts) = (gpu.zeroed(16 * expected.len()), gpu.upload(&[9u32; 5]));
    let set = gpu.descriptor_set(&[results.storage()]);
    let values = (0..).zip([size[0], size[1], size[2], synchronise.into()]);
    let constants = values.fold(Specialisation::default(), |constants, (id, value)| constants.constant(id, value));
    let pipeline = gpu.try_pipeline(&glsl::compile(gpu, SOURCE), &[&set], &constants).expect("refused");
    gpu.run(|commands| {
        commands.bind(&pipeline, &[&set]).push(0, &extent);
        match dispatch {
            Dispatch::Direct => commands.dispatch(groups),
            Dispatch::Indirect => commands.update(&counts, 4, &groups).barrier().dispatch_indirect(&counts, 4),
            Dispatch::Base(base) => commands.dispatch_base(base, groups),
        };
    });
    assert_same(&results.read(), &expected, format_args!("{groups:?} groups of {size:?}"));
}
