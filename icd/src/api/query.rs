//! Query pools. Nothing is drawn, so an occlusion query counts zero.

use core::mem::MaybeUninit;

use ash::vk;
use scoria_core::command::{CopyQueries, EndQuery, QUERY_BYTES, ResetQueries, ResultFormat, WriteTimestamp};
use scoria_core::platform::FOREVER;
use scoria_core::queue::{Purpose, Query};

use super::{Allocation, Buffer, CommandBuffer, Device, queue_error};
use crate::Result;
use crate::allocator::Callbacks;
use crate::boundary::{Out, refuse, slice};

pub struct QueryPool {
    memory: Allocation,
    count: u32,
}

impl QueryPool {
    fn range(&self, first: u32, count: u32) -> Option<&[Query]> {
        // SAFETY: the memory holds this many, and zeroes are a query.
        let all = unsafe { slice(self.memory.host_pointer().cast::<Query>(), self.count) };
        let range = all.get(first as usize..first as usize + count as usize);
        if range.is_none() {
            log::error!("ignored {count} queries from number {first}: the pool has {}", self.count);
        }
        range
    }

    fn locate(&self, first: u32, count: u32) -> Option<u64> {
        self.range(first, count).map(|_| self.memory.address + u64::from(first) * QUERY_BYTES)
    }
}

pub fn create_query_pool(
    device: &Device,
    info: &vk::QueryPoolCreateInfo,
    callbacks: Callbacks,
    out: Out<vk::QueryPool>,
) -> Result {
    if ![vk::QueryType::TIMESTAMP, vk::QueryType::OCCLUSION].contains(&info.query_type) {
        return refuse(vk::Result::ERROR_FEATURE_NOT_PRESENT, "only timestamp and occlusion queries are supported");
    }
    let memory = device.allocate(Purpose::Status, u64::from(info.query_count) * QUERY_BYTES)?;
    device.create(callbacks, out, QueryPool { memory, count: info.query_count })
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
    let queries = pool.range(first, count).ok_or(vk::Result::ERROR_UNKNOWN)?;
    let format = ResultFormat::from_bits_truncate(flags.as_raw());
    if format.span(count, stride).is_none_or(|span| span > out.len() as u64) {
        return refuse(vk::Result::ERROR_UNKNOWN, "vkGetQueryPoolResults: dataSize is too small for the results");
    }
    let is_done = || !flags.contains(vk::QueryResultFlags::WAIT) || queries.iter().all(Query::is_available);
    device.queue().wait_until(FOREVER, is_done).map_err(queue_error)?;
    // SAFETY: the results fit `out`.
    let all_available = unsafe { Query::copy_results(queries, format, out.as_mut_ptr().cast(), stride) };
    if all_available { Ok(()) } else { Err(vk::Result::NOT_READY) }
}

pub fn cmd_reset_query_pool(commands: &mut CommandBuffer, pool: &QueryPool, first: u32, count: u32) {
    if let Some(first) = pool.locate(first, count) {
        commands.stream.push(ResetQueries { first, count: count.into() });
    }
}

pub fn cmd_begin_query(_: &mut CommandBuffer, _: &QueryPool, _index: u32, _: vk::QueryControlFlags) {}

pub fn cmd_end_query(commands: &mut CommandBuffer, pool: &QueryPool, index: u32) {
    if let Some(query) = pool.locate(index, 1) {
        commands.stream.push(EndQuery { query });
    }
}

pub fn cmd_write_timestamp(commands: &mut CommandBuffer, _: vk::PipelineStageFlags, pool: &QueryPool, index: u32) {
    cmd_write_timestamp2(commands, vk::PipelineStageFlags2::ALL_COMMANDS, pool, index);
}

pub fn cmd_write_timestamp2(commands: &mut CommandBuffer, _: vk::PipelineStageFlags2, pool: &QueryPool, index: u32) {
    if let Some(query) = pool.locate(index, 1) {
        commands.stream.push(WriteTimestamp { query });
    }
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
    let format = ResultFormat::from_bits_truncate(flags.as_raw());
    let destination = buffer.locate(offset, format.span(count, stride).unwrap_or(u64::MAX));
    if let Some((first, destination)) = pool.locate(first, count).zip(destination) {
        commands.stream.push(CopyQueries { first, destination, stride, count, format: format.bits() });
    }
}
