//! Intel Gen9 and Gen11 graphics.

use super::{CPU, Capabilities, Features};
use crate::abi::gen9::{SUBGROUP_SIZE, Target};

pub const MAX_GROUP_COUNT: [u32; 3] = CPU.max_group_count;
pub const MAX_SHARED_BYTES: u32 = 64 << 10;
/// What a binding table has room for, beside the compiler's own surfaces and inline blocks.
const TABLE_BUFFERS: u32 = 200;
/// An element of an array of them that is indexed at run time takes up to twelve entries.
const TABLE_IMAGES: u32 = 20;

pub fn capabilities(target: &Target) -> Capabilities {
    // The hardware has no 64-bit atomics in shared memory, nor through a binding table.
    let mut features = Features::all() - Features::INT64_ATOMICS - Features::DRAWING - Features::COOPERATIVE_MATRICES;
    features.set(Features::FLOAT64, target.part.has_doubles());
    features.set(Features::DEVICE_ADDRESSES | Features::UPDATE_AFTER_BIND, target.pinned);
    // A group has to fit one subslice.
    let max_invocations = CPU.max_invocations.min(1 << (u32::from(target.group_threads) * SUBGROUP_SIZE).ilog2());
    Capabilities {
        features,
        max_group_count: MAX_GROUP_COUNT,
        max_group_size: [max_invocations; 3],
        max_invocations,
        max_shared_bytes: MAX_SHARED_BYTES,
        max_stage_resources: if target.pinned { CPU.max_stage_resources } else { TABLE_BUFFERS },
        max_stage_images: if target.pinned { CPU.max_stage_images } else { TABLE_IMAGES },
        ..CPU
    }
}
