//! Passes that serve every target. Each reads one module and builds its successor.

mod build_ssa;
mod flatten;
mod hoist;
mod inline;
mod jam;
mod liveness;
mod pick;
mod prune;
mod unroll;

pub use build_ssa::build_ssa;
pub use flatten::flatten_branches;
pub use hoist::hoist_invariants;
pub use inline::inline;
pub use jam::jam_rounds;
pub use pick::pick_elements;
pub use prune::prune;
pub use unroll::unroll;
