//! Shaders' access to buffers.

mod addresses;
mod atomics;
mod layouts;
mod patterns;
mod tiles;

use crate::case::Cases;

pub fn add(cases: &mut Cases) {
    layouts::add(cases.subject("layouts"));
    patterns::add(cases.subject("patterns").in_each_memory());
    tiles::add(cases.subject("tiles"));
    atomics::add(cases.subject("atomics").in_each_memory());
    addresses::add(cases.subject("addresses").in_each_memory());
}
