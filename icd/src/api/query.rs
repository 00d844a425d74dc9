//! Query pools. A query is one cell for each value that it gives.

use core::mem::MaybeUninit;

use ash::vk;
use scoria_core::abi::draw::Counter;
use scoria_core::command::{CopyQueries, Count, EndQuery, QUERY_BYTES, ResetQueries, ResultFormat, WriteTimestamp};
use scoria_core::platform::FOREVER;
use scoria_core::queue::{Purpose, Query};

use super::{Allocation, Buffer, CommandBuffer, Device, queue_error};
use crate::Result;
use crate::allocator::Callbacks;
use crate::boundary::{Out, refuse, slice};

/// What each bit of `VkQueryPipelineStatisticFlags` counts. The stages that no device has count nothing.
const STATISTICS: [Option<Counter>; 11] = {
    use Counter::*;
    [
        Some(Vertices),
        Some(Primitives),
        Some(VertexInvocations),
        None,
        None,
        Some(ClippingInvocations),
        Some(ClippedPrimitives),
        Some(FragmentInvocations),
        None,
        None,
        Some(ComputeInvocations),
    ]
};

pub struct QueryPool {
    memory: Allocation,
    count: u32,
    /// For each value of a query.
    counters: heapless::Vec<Option<Counter>, { STATISTICS.len() }>,
}

impl QueryPool {
    /// The cells of some queries.
    fn range(&self, first: u32, count: u32) -> Option<&[Query]> {
        let [first_cell, cells, all] = [first, count, self.count].map(|queries| queries as usize * self.counters.len());
        // SAFETY: the memory holds this many, and zeroes are a cell.
        let range =
            unsafe { slice(self.memory.host_pointer().cast::<Query>(), all) }.get(first_cell..first_cell + cells);
        if range.is_none() {
            log::error!("ignored {count} queries from number {first}: the pool has {}", self.count);
        }
        range
    }

    /// The address of each of those.
    fn cells(&self, first: u32, count: u32) -> impl ExactSizeIterator<Item = u64> + use<> {
        let start = self.memory.address + u64::from(first) * self.counters.len() as u64 * QUERY_BYTES;
        (0..self.range(first, count).map_or(0, <[_]>::len)).map(move |cell| start + cell as u64 * QUERY_BYTES)
    }

    /// A copy that has no destination yet. `None` if the queries are none, or not all there.
    fn results(&self, first: u32, count: u32, stride: u64, flags: vk::QueryResultFlags) -> Option<CopyQueries> {
        let (format, values) = (ResultFormat::from_bits_truncate(flags.as_raw()).bits(), self.counters.len() as u64);
        Some(CopyQueries { first: self.cells(first, count).next()?, destination: 0, stride, values, count, format })
    }
}

pub fn create_query_pool(
    device: &Device,
    info: &vk::QueryPoolCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::QueryPool>,
) -> Result {
    let draws = device.adapter().draws();
    let counters: heapless::Vec<_, _> = match info.query_type {
        vk::QueryType::TIMESTAMP => [None].into_iter().collect(),
        vk::QueryType::OCCLUSION => [draws.then_some(Counter::Samples)].into_iter().collect(),
        vk::QueryType::PIPELINE_STATISTICS if draws => {
            let asked = (0..STATISTICS.len()).filter(|bit| info.pipeline_statistics.as_raw() >> bit & 1 != 0);
            asked.map(|bit| STATISTICS[bit]).collect()
        }
        other => {
            let cause = format_args!("queries of type {} are not supported", other.as_raw());
            return refuse(vk::Result::ERROR_FEATURE_NOT_PRESENT, cause);
        }
    };
    let memory = device.allocate(Purpose::Status, u64::from(info.query_count) * counters.len() as u64 * QUERY_BYTES)?;
    device.create(callbacks, out, QueryPool { memory, count: info.query_count, counters })
}

destructors!(destroy_query_pool: QueryPool);

pub fn reset_query_pool(_: &Device, pool: &QueryPool, first: u32, count: u32) {
    pool.range(first, count).into_iter().flatten().for_each(Query::reset);
}

pub fn get_query_pool_results(
    device: &Device,
    pool: &QueryPool,
    first: u32,
    count: u32,
    out: &mut [MaybeUninit<u8>],
    stride: u64,
    flags: vk::QueryResultFlags,
) -> Result {
    let cells = pool.range(first, count).ok_or(vk::Result::ERROR_UNKNOWN)?;
    let Some(copy) = pool.results(first, count, stride, flags) else { return Ok(()) };
    if copy.span().is_none_or(|span| span > out.len() as u64) {
        return refuse(vk::Result::ERROR_UNKNOWN, "vkGetQueryPoolResults: dataSize is too small for the results");
    }
    let is_done = || !flags.contains(vk::QueryResultFlags::WAIT) || cells.iter().all(Query::is_available);
    device.queue().wait_until(FOREVER, is_done).map_err(queue_error)?;
    let destination = out.as_mut_ptr().expose_provenance() as u64;
    // SAFETY: the cells are the pool's, which lie at one address for host and device, and the results fit `out`.
    let all_available = unsafe { Query::copy_results(&CopyQueries { destination, ..copy }) };
    if all_available { Ok(()) } else { Err(vk::Result::NOT_READY) }
}

pub fn cmd_reset_query_pool(commands: &mut CommandBuffer, pool: &QueryPool, first: u32, count: u32) {
    let mut cells = pool.cells(first, count);
    if let (count, Some(first)) = (cells.len() as u64, cells.next()) {
        commands.stream.push(ResetQueries { first, count });
    }
}

pub fn cmd_begin_query(commands: &mut CommandBuffer, pool: &QueryPool, index: u32, _: vk::QueryControlFlags) {
    for (query, counter) in pool.cells(index, 1).zip(&pool.counters) {
        counter.inspect(|&counter| commands.stream.push(Count { query, counter: counter as u32, is_end: 0 }));
    }
}

pub fn cmd_end_query(commands: &mut CommandBuffer, pool: &QueryPool, index: u32) {
    for (query, &counter) in pool.cells(index, 1).zip(&pool.counters) {
        match counter {
            Some(counter) => commands.stream.push(Count { query, counter: counter as u32, is_end: 1 }),
            None => commands.stream.push(EndQuery { query }),
        }
    }
    end_other_views(commands, pool, index);
}

/// There is a query for each view. The first has the whole result, and the others zero.
fn end_other_views(commands: &mut CommandBuffer, pool: &QueryPool, first: u32) {
    if let others @ 1.. = commands.views().count_ones().saturating_sub(1) {
        pool.cells(first.saturating_add(1), others).for_each(|query| commands.stream.push(EndQuery { query }));
    }
}

pub fn cmd_write_timestamp(commands: &mut CommandBuffer, _: vk::PipelineStageFlags, pool: &QueryPool, index: u32) {
    cmd_write_timestamp2(commands, vk::PipelineStageFlags2::ALL_COMMANDS, pool, index);
}

pub fn cmd_write_timestamp2(commands: &mut CommandBuffer, _: vk::PipelineStageFlags2, pool: &QueryPool, index: u32) {
    pool.cells(index, 1).for_each(|query| commands.stream.push(WriteTimestamp { query }));
    end_other_views(commands, pool, index);
}

/// The one queue has finished the queries by then, so waiting changes nothing.
#[expect(clippy::too_many_arguments, reason = "they are Vulkan's")]
pub fn cmd_copy_query_pool_results(
    commands: &mut CommandBuffer,
    pool: &QueryPool,
    first: u32,
    count: u32,
    buffer: &Buffer,
    offset: u64,
    stride: u64,
    flags: vk::QueryResultFlags,
) {
    if let Some(copy) = pool.results(first, count, stride, flags)
        && let Some(destination) = buffer.locate(offset, copy.span().unwrap_or(u64::MAX))
    {
        commands.stream.push(CopyQueries { destination, ..copy });
    }
}
