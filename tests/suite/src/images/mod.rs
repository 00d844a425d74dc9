//! Images, formats, sampling and image transfer.

pub mod bounds;
mod compressed;
mod descriptors;
pub mod format;
mod formats;
mod layouts;
mod memory;
mod probe;
mod reference;
mod samplers;
mod sampling;
mod storage;
mod texture;
mod transfer;
mod trial;
mod views;

use std::fmt::Display;

use scoria_harness::Gpu;

use crate::case::{Cases, require};

pub fn add(cases: &mut Cases) {
    let mut in_both_layouts = |subject, add: fn(&mut Cases)| {
        add(cases.subject(subject));
        add(cases.subject(subject).attachable());
    };
    in_both_layouts("image_sampling", sampling::add);
    in_both_layouts("image_samplers", samplers::add);
    in_both_layouts("image_views", views::add);
    in_both_layouts("image_formats", formats::add);
    in_both_layouts("image_storage", storage::add);
    in_both_layouts("image_transfer", transfer::add);
    layouts::add(cases.subject("image_layouts"));
    descriptors::add(cases.subject("image_descriptors"));
    memory::add(cases.subject("image_memory"));
}

type Verdict = Result<(), String>;

/// Where Vulkan leaves the precision open, Scoria is held to the best, and other drivers to what they are allowed.
pub fn is_strict(gpu: &Gpu) -> bool {
    gpu.name().contains("Scoria")
}

fn require_graphics_queue(gpu: &Gpu) {
    require(gpu.has_graphics_queue, "a graphics queue");
}

fn first_failure(verdicts: impl Iterator<Item = Verdict>) -> Verdict {
    let verdicts: Vec<_> = verdicts.collect();
    let failures: Vec<_> =
        (0..).zip(&verdicts).filter_map(|(at, verdict)| Some((at, verdict.as_ref().err()?))).collect();
    let Some((at, why)) = failures.first() else { return Ok(()) };
    Err(format!("{} of {} are wrong; at [{at}], {why}", failures.len(), verdicts.len()))
}

/// Tries every item before it fails, since which ones do is the best clue.
#[track_caller]
fn check_each<T: Display>(items: impl IntoIterator<Item = T>, mut check: impl FnMut(&T) -> Verdict) {
    let verdicts: Vec<_> = items.into_iter().map(|item| check(&item).map_err(|why| format!("{item}: {why}"))).collect();
    require(!verdicts.is_empty(), "a format with these features");
    let failures: Vec<_> = verdicts.iter().filter_map(|verdict| verdict.clone().err()).collect();
    assert!(failures.is_empty(), "{} of {} fail:\n{}", failures.len(), verdicts.len(), failures.join("\n"));
}

fn same_bytes(got: &[u8], want: &[u8], what: impl Display) -> Verdict {
    assert_eq!(got.len(), want.len());
    let same = |(got, want)| if got == want { Ok(()) } else { Err(format!("{got} is not {want}")) };
    first_failure(got.iter().zip(want).map(same)).map_err(|why| format!("bytes of {what}: {why}"))
}
