//! Puts into words what checked shaders have found.

use core::sync::atomic::Ordering::{Acquire, Relaxed};

use scoria_core::abi::watch::{self, Fault};
use scoria_core::spirv::ExecutionModel;

use super::Subject;

const MAX_INVOCATIONS: u32 = 1024;

/// As [`watch::Finding`].
pub struct Finding {
    pub position: usize,
    fault: Fault,
    numbers: [u32; 2],
    who: [u32; 4],
}

/// All of a shader's, if any is new. At each place the one that says most comes first.
pub fn take_all(subject: &Subject) -> Vec<Finding> {
    let slots = subject.findings();
    if slots.first().is_none_or(|heading| heading.state.swap(0, Acquire) == 0) {
        return Vec::new();
    }
    let written = slots.iter().enumerate().filter(|(_, slot)| slot.state.load(Acquire) == watch::Finding::WRITTEN);
    let mut findings = Vec::from_iter(written.filter_map(|(index, slot)| {
        let fault = *Fault::ALL.get(slot.fault.load(Relaxed) as usize)?;
        let (numbers, who) = (slot.numbers.each_ref(), slot.who.each_ref());
        let (numbers, who) = (numbers.map(|word| word.load(Relaxed)), who.map(|word| word.load(Relaxed)));
        Some(Finding { position: index.checked_sub(fault.slot() as usize)?, fault, numbers, who })
    }));
    findings.sort_by_key(|finding| (finding.position, finding.fault));
    findings
}

fn local_id(subject: &Subject, index: u32) -> String {
    let [width, height, _] = subject.group_size.get().copied().unwrap_or([MAX_INVOCATIONS, 1, 1]);
    format!("({}, {}, {})", index % width, index / width % height, index / (width * height))
}

impl Finding {
    /// One line: the kind of fault, where, and what happened.
    pub fn describe(&self, subject: &Subject) -> String {
        let (origins, [first, second]) = (subject.origins(), self.numbers);
        let place = match origins.line(self.position) {
            Some((Some(file), line)) => format!("{file}:{line}"),
            Some((None, line)) => format!("line {line}"),
            None => format!("word {}", self.position),
        };
        let variable = match origins.variable(self.position) {
            Some((_, [Some(block), Some(member)])) => format!("`{block}.{member}`"),
            Some((_, [Some(name), None] | [None, Some(name)])) => format!("`{name}`"),
            Some((id, _)) => format!("%{id}"),
            None => "memory".into(),
        };
        let verb = if origins.writes(self.position) { "writes" } else { "reads" };
        let shared_race = |other: String| {
            (
                "data race",
                format!("{verb} {variable} at byte {first} of shared memory, with no barrier since {other} used it"),
            )
        };
        let index = if origins.uses_image(self.position) { "coordinate" } else { "index" };
        let (kind, deed) = match self.fault {
            Fault::Index => {
                ("out of range", format!("{verb} {variable} at {index} {}, where the length is {second}", first as i32))
            }
            Fault::BufferRange => {
                ("out of range", format!("{verb} {variable} at byte {first} of a buffer of {second}"))
            }
            Fault::SharedRange => ("out of range", format!("{verb} {variable} at byte {first} of {second} shared")),
            Fault::Address => {
                let address = u64::from(second) << u32::BITS | u64::from(first);
                ("out of range", format!("{verb} {variable} at device address {address:#x}, outside any live buffer"))
            }
            Fault::SharedRace | Fault::SubgroupRace if second >= MAX_INVOCATIONS => {
                shared_race("several others".into())
            }
            Fault::SharedRace => shared_race(format!("invocation {}", local_id(subject, second))),
            Fault::SubgroupRace => shared_race(format!("subgroup {second}")),
            Fault::GroupRace => {
                let other =
                    if second == u32::MAX { "several other groups".into() } else { format!("group number {second}") };
                ("data race", format!("{verb} {variable} at byte {first}, which {other} of the same dispatch used"))
            }
            Fault::Unwritten => (
                "uninitialised read",
                format!("reads {variable} at byte {first} of shared memory, which nothing wrote"),
            ),
            Fault::Barrier => (
                "divergent barrier",
                format!("reaches a barrier that invocation {} does not", local_id(subject, first)),
            ),
        };
        let who = match (subject.model, self.who) {
            (ExecutionModel::Vertex, [vertex, instance, ..]) => format!("vertex {vertex} of instance {instance}"),
            (ExecutionModel::Fragment, [x, y, ..]) => format!("pixel ({x}, {y})"),
            (_, [index, x, y, z]) => format!("invocation {} of group ({x}, {y}, {z})", local_id(subject, index)),
        };
        format!("{kind}: {}, {place}: {who} {deed}", subject.title()).replace(char::is_control, " ")
    }
}
