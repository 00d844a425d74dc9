//! Drives the model by hand, where Intel's drivers do not go: relocations, faults and broken rules.

mod client;
mod kernel;
mod rules;
