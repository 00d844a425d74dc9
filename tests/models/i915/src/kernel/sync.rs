//! Sync objects. A binary one is a timeline whose only point is zero.

use std::collections::VecDeque;
use std::time::Duration;

use super::scheduler::{Fence, Queue};
use super::uapi::*;
use super::{Device, Locked, State};

const WAIT_ALL: u32 = 1;
const WAIT_FOR_SUBMIT: u32 = 2;
const WAIT_AVAILABLE: u32 = 4;

#[derive(Default)]
pub struct SyncObject {
    /// In rising order. A point has signalled when its fence and all before it have.
    points: VecDeque<(u64, Fence)>,
}

impl SyncObject {
    /// What must end for the point to signal, if it has been submitted. Zero stands for the last point.
    pub fn fence_at(&self, point: u64) -> Option<Fence> {
        let last = match point {
            0 => self.points.len().checked_sub(1),
            _ => self.points.iter().position(|&(reached, _)| reached >= point),
        }?;
        Some(self.points.range(..=last).flat_map(|(_, fence)| fence).copied().collect())
    }

    pub fn attach(&mut self, queue: &Queue, point: u64, fence: Fence) {
        let signalled = self.signalled_points(queue);
        self.points.drain(..if point == 0 { self.points.len() } else { signalled.saturating_sub(1) });
        self.points.push_back((point.max(self.last_submitted()), fence));
    }

    fn signalled_points(&self, queue: &Queue) -> usize {
        self.points.iter().take_while(|(_, fence)| queue.has_signalled(fence)).count()
    }

    fn last_submitted(&self) -> u64 {
        self.points.back().map_or(0, |&(point, _)| point)
    }

    fn last_signalled(&self, queue: &Queue) -> u64 {
        self.signalled_points(queue).checked_sub(1).map_or(0, |index| self.points[index].0)
    }
}

/// Reads a list of handles, each of which must exist, with their points.
fn read_points(state: &mut State, caller: Caller, array: &TimelineArray) -> Result<Vec<(u32, u64)>> {
    require(array.count != 0, EINVAL)?;
    let handles: Vec<u32> = caller.read_array(array.handles, array.count.into())?;
    handles.iter().try_for_each(|&handle| state.sync_objects.get(handle).map(drop))?;
    let points = match array.points {
        0 => vec![0; handles.len()],
        address => caller.read_array(address, array.count.into())?,
    };
    Ok(handles.into_iter().zip(points).collect())
}

fn time_until(deadline: i64) -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` may be written.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    Duration::from_nanos(deadline.max(0) as u64).saturating_sub(Duration::new(now.tv_sec as u64, now.tv_nsec as u32))
}

impl Device {
    pub fn create_sync_object(&self, create: &mut Handle) -> Result {
        const SIGNALLED: u32 = 1;
        require(create.value <= SIGNALLED, EINVAL)?;
        let points = (create.value == SIGNALLED).then_some((0, Fence::new())).into_iter().collect();
        create.handle = self.state().sync_objects.insert(SyncObject { points });
        Ok(())
    }

    pub fn destroy_sync_object(&self, destroy: &mut Handle) -> Result {
        require(destroy.value == 0, EINVAL)?;
        self.state().sync_objects.remove(destroy.handle).map(drop).map_err(|_| EINVAL)
    }

    pub fn set_binary(&self, caller: Caller, array: &mut SyncArray, signalled: bool) -> Result {
        let mut array = TimelineArray { handles: array.handles, points: 0, count: array.count, flags: array.padding };
        if signalled {
            return self.signal_timelines(caller, &mut array);
        }
        require(array.flags == 0, EINVAL)?;
        let mut state = self.state();
        for (handle, _) in read_points(&mut state, caller, &array)? {
            state.sync_objects.get(handle)?.points.clear();
        }
        Ok(())
    }

    pub fn signal_timelines(&self, caller: Caller, array: &mut TimelineArray) -> Result {
        require(array.flags == 0, EINVAL)?;
        let state = &mut *self.state();
        for (handle, point) in read_points(state, caller, array)? {
            state.sync_objects.get(handle)?.attach(&state.queue, point, Fence::new());
        }
        self.progress.notify_all();
        Ok(())
    }

    pub fn query_timelines(&self, caller: Caller, array: &mut TimelineArray) -> Result {
        const LAST_SUBMITTED: u32 = 1;
        require(array.flags <= LAST_SUBMITTED, EINVAL)?;
        let state = &mut *self.state();
        let mut values = Vec::new();
        for (handle, _) in read_points(state, caller, &TimelineArray { points: 0, ..*array })? {
            let object = state.sync_objects.get(handle)?;
            values.push(if array.flags == 0 { object.last_signalled(&state.queue) } else { object.last_submitted() });
        }
        caller.write(array.points, &values[..])
    }

    pub fn transfer_fence(&self, transfer: &mut SyncTransfer) -> Result {
        const SUBMIT_TIMEOUT: Duration = Duration::from_secs(5);
        require(transfer.padding == 0 && transfer.flags & !WAIT_FOR_SUBMIT == 0, EINVAL)?;
        let source = (transfer.source, transfer.source_point);
        let mut state = self.state();
        state.sync_objects.get(transfer.source)?;
        if transfer.flags != 0 {
            (state, _) = self.wait_for_points(state, &[source], WAIT_AVAILABLE, SUBMIT_TIMEOUT)?;
        }
        let state = &mut *state;
        let fence = state.sync_objects.get(source.0)?.fence_at(source.1).ok_or(EINVAL)?;
        state.sync_objects.get(transfer.target)?.attach(&state.queue, transfer.target_point, fence);
        self.progress.notify_all();
        Ok(())
    }

    pub fn wait_binary(&self, caller: Caller, wait: &mut SyncWait) -> Result {
        require(wait.flags & WAIT_AVAILABLE == 0, EINVAL)?;
        let SyncWait { handles, deadline, count, flags, first, padding } = *wait;
        let mut general = TimelineWait { handles, points: 0, deadline, count, flags, first, padding };
        self.wait_timelines(caller, &mut general).map(|()| wait.first = general.first)
    }

    pub fn wait_timelines(&self, caller: Caller, wait: &mut TimelineWait) -> Result {
        require(wait.flags & !(WAIT_ALL | WAIT_FOR_SUBMIT | WAIT_AVAILABLE) == 0, EINVAL)?;
        let mut state = self.state();
        let array = TimelineArray { handles: wait.handles, points: wait.points, count: wait.count, flags: 0 };
        let points = read_points(&mut state, caller, &array)?;
        wait.first = self.wait_for_points(state, &points, wait.flags, time_until(wait.deadline))?.1;
        Ok(())
    }

    /// Also gives the index of the first point that was reached.
    fn wait_for_points<'a>(
        &self,
        mut state: Locked<'a>,
        points: &[(u32, u64)],
        flags: u32,
        limit: Duration,
    ) -> Result<(Locked<'a>, u32)> {
        let look_up = |state: &mut State, (handle, point)| state.sync_objects.get(handle).ok()?.fence_at(point);
        // A fence is taken once, so that a later reset does not disturb the wait.
        let mut fences: Vec<_> = points.iter().map(|&point| look_up(&mut state, point)).collect();
        require(flags & (WAIT_FOR_SUBMIT | WAIT_AVAILABLE) != 0 || fences.iter().all(Option::is_some), EINVAL)?;
        let mut first = 0;
        let state = self.wait_until(state, limit, |state| {
            for (fence, &point) in fences.iter_mut().zip(points).filter(|(fence, _)| fence.is_none()) {
                *fence = look_up(state, point);
            }
            let reached = |fence: &Option<Fence>| {
                fence.as_ref().is_some_and(|fence| flags & WAIT_AVAILABLE != 0 || state.queue.has_signalled(fence))
            };
            let found = fences.iter().position(reached).inspect(|&index| first = index as u32);
            found.is_some() && (flags & WAIT_ALL == 0 || fences.iter().all(reached))
        })?;
        Ok((state, first))
    }
}
