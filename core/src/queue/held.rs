//! Tells work that will end by itself from work that waits for the host.

use super::{Entry, Point, Queue, Step};
use crate::platform::Platform;

impl<P: Platform> Queue<P> {
    /// Whether some step waits for a value that no step before it signals.
    pub fn is_held(&self) -> bool {
        let state = self.state.lock();
        let is_signalled_before = |number: u64, awaited: &Point| {
            state.backlog.iter().take_while(|&(earlier, _)| earlier < number).any(|(_, entry)| {
                matches!(entry, Entry::Step(Step::Signal(signal))
                    if core::ptr::eq(signal.timeline, awaited.timeline) && signal.value >= awaited.value)
            })
        };
        state.backlog.iter().any(|(number, entry)| {
            matches!(entry, Entry::Step(Step::Wait(point)) if !point.is_reached() && !is_signalled_before(number, point))
        })
    }
}
