//! Shaders' access to buffers.

mod addresses;
mod atomics;
mod layouts;
mod patterns;

use crate::case::Cases;

pub fn add(cases: &mut Cases) {
    layouts::add(cases.subject("layouts"));
    patterns::add(cases.subject("patterns"));
    atomics::add(cases.subject("atomics"));
    addresses::add(cases.subject("addresses"));
}
