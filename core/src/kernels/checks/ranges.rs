//! Accesses outside their memory. Such an access is left out, and gives zero, unless it is a harmless load.

use core::mem::offset_of;

use super::report::Site;
use super::run::{Run, needs_no_guard};
use crate::abi::watch::{Board, Fault, Finding};
use crate::ir::{Access, Builder, Flags, Inst, Space, Type, Value};

fn only_if(b: &Builder, is_good: Value, ty: Type, access: impl FnOnce() -> Value, otherwise: impl FnOnce()) -> Value {
    let (done, gives) = (b.begin_block(), ty != Type::Void);
    let leave = |result| {
        if gives {
            b.arg(result);
        }
        b.jump(done);
        b.end();
    };
    b.begin_if(b.not(is_good), Flags::COLD);
    otherwise();
    leave(b.constant(ty, 0));
    leave(access());
    if gives { b.param(ty) } else { Value::NONE }
}

/// The first byte of an access, outside `Space::Address`.
pub fn first_byte(b: &Builder, inst: &Inst) -> Value {
    b.add(inst.access().offset, inst.access().displacement)
}

/// For memory of this many `bytes`.
pub fn within(site: &Site, run: &Run, fault: Fault, bytes: Value, access: impl FnOnce() -> Value) -> Value {
    let (b, first) = (site.b, run.first());
    let offset = first_byte(b, first);
    let fits = |length: u32| b.ult(offset, b.sub(b.umax(bytes, length - 1), length - 1));
    let part_outside =
        || b.select(fits(first.stored.bytes()), b.add(offset, run.bytes() - first.stored.bytes()), offset);
    let ty = if needs_no_guard(first) { Type::Void } else { first.ty };
    only_if(b, fits(run.bytes()), ty, access, || {
        site.report(fault, b.bool(true), || [part_outside(), bytes]);
        // Some parts may fit, and a buffer drops the rest by itself.
        if first.space == Space::Buffer && run.parts().len() > 1 {
            run.make(b);
        }
    })
}

pub fn address_of(b: &Builder, Access { handle, offset, displacement, scale, .. }: Access) -> Value {
    b.add(b.add(handle, b.mul(b.resize(offset, Type::B64, true), scale)), displacement)
}

/// A place mostly stays with one buffer, so that is tried before all are searched.
pub fn at_live_address(site: &Site, inst: &Inst, access: impl FnOnce() -> Value) -> Value {
    let (b, address, last) = (site.b, address_of(site.b, inst.access()), inst.stored.bytes() - 1);
    let is_in = |number| {
        let entry = Access { offset: number, scale: 16, ..site.board(offset_of!(Board, live_buffers)) };
        let [start, bytes] = [0, 8].map(|field| b.load(Type::B64, entry.displaced(field)));
        b.ult(b.sub(address, start), b.sub(b.umax(bytes, last), last))
    };
    let (hint, is_live) = (site.finding(Fault::Address, offset_of!(Finding, hint)), b.variable(Type::Bool));
    b.set(is_live, is_in(b.load(Type::B32, hint)));
    b.seldom(b.not(b.get(is_live)), || {
        let (done, number) = b.begin_counting(b.u32(0), Flags::BOUNDED);
        b.begin_if(is_in(number), Flags::empty());
        b.store(hint, number);
        b.set(is_live, true);
        b.jump(done);
        b.end();
        let next = b.add(number, 1);
        b.end_counting(done, b.ule(b.load(Type::B32, site.board(offset_of!(Board, live_count))), next), next);
    });
    only_if(b, b.get(is_live), inst.ty, access, || site.report(Fault::Address, b.bool(true), || b.halves(address)))
}
