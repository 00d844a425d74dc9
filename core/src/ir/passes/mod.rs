//! Passes that serve every target. Each reads one module and builds its successor.

mod build_ssa;
mod flatten;
mod inline;
mod liveness;
mod tidy;
mod unroll;

pub use build_ssa::build_ssa;
pub use flatten::flatten_branches;
pub use inline::inline;
pub use tidy::{hoist_invariants, remove_dead_code};
pub use unroll::unroll;
