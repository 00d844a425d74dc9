//! The sanitiser: makes a shader find its own faults, and note the first at each place for the host.
//!
//! It runs on the shader as it was written, once that is in SSA form and has no dead code.

mod groups;
mod ranges;
mod report;
mod run;
mod shared;

use crate::abi::watch::{Board, Fault, Watch};
use crate::ir::{Builder, Inst, Module, Op, Rewriter, Space, Type, Value};
use crate::storage::{Arena, Exhausted};
use groups::Visits;
use report::Site;
use run::{Run, needs_no_guard};
use shared::Shadow;

/// `findings` is the watch's. The result has variables, for `build_ssa`.
pub fn add_checks<'w>(
    source: &Module<'w>,
    b: &Builder<'w>,
    mut arena: Arena,
    (watch, findings): (Watch, u64),
    is_compute: bool,
) -> Result<(), Exhausted> {
    let rewriter = Rewriter::new(source, b, &mut arena)?;
    let mut site = Site::new(b, watch.board, findings, is_compute);
    let shadow = is_compute.then(|| Shadow::new(source, b)).flatten();
    let visits = is_compute.then(|| Visits::new(source)).flatten();
    let is_print =
        |address: Option<u64>| address.is_some_and(|at| at.wrapping_sub(watch.board) < size_of::<Board>() as u64);
    let mut run = Run::default();
    rewriter.replace_all(|old, inst| {
        match (inst.op, inst.space, &shadow) {
            (Op::Mark, ..) => {
                site = site.moved_to(inst);
                let [index, len, ..] = inst.args;
                site.report(Fault::Index, b.ule(len, index), || [index, len]);
                Some(Value::NONE)
            }
            (Op::Function, _, Some(shadow)) if inst.function_id() == 0 => {
                b.append(*inst);
                shadow.start(b);
                Some(Value::NONE)
            }
            (Op::Barrier, _, Some(shadow)) => {
                shadow.barrier(&site, old);
                Some(Value::NONE)
            }
            _ if !inst.is_access() => None,
            (_, Space::Address, _) if is_print(source.constant(source[old].args[0])) => None,
            // The mark of a texel's pointer has covered it.
            (_, Space::Buffer, _) if is_texel(source, source[old].args[0]) => None,
            (_, Space::Shared, Some(_)) | (_, Space::Buffer | Space::Address, _) => {
                let loaded = needs_no_guard(inst).then(|| b.append(*inst));
                let has_own_handle = inst.space == Space::Address || source[source[old].args[0]].op == Op::Buffer;
                let check = |run: Run| match (inst.space, &shadow) {
                    (Space::Shared, Some(shadow)) => {
                        let bytes = b.u32(source.interface.shared_bytes);
                        ranges::within(&site, &run, Fault::SharedRange, bytes, || shadow.access(&site, &run))
                    }
                    _ => check_memory(&site, &run, visits.as_ref().filter(|_| has_own_handle)),
                };
                let result = run.add(source, old, inst).map_or(Value::NONE, check);
                Some(loaded.unwrap_or(result))
            }
            _ => None,
        }
    })
}

/// For a buffer or a device address.
fn check_memory(site: &Site, run: &Run, visits: Option<&Visits>) -> Value {
    let (b, inst) = (site.b, run.first());
    let visit = visits.and_then(|visits| visits.prepare(site, run));
    let access = || visit.map_or_else(|| run.make(b), |visit| visit.make());
    match inst.space {
        Space::Address => ranges::at_live_address(site, inst, access),
        _ => ranges::within(site, run, Fault::BufferRange, b.convert(Op::BufferSize, Type::B32, inst.args[0]), access),
    }
}

/// Whether a buffer's handle is the last result of an operation on an image.
fn is_texel(module: &Module, handle: Value) -> bool {
    let giver = || module.insts()[..handle.index()].iter().rfind(|inst| inst.op != Op::Param);
    module[handle].op == Op::Param && giver().is_some_and(Inst::is_image_operation)
}
