//! What every modelled machine needs: virtual files, and a way to run programs that see them.

mod machine;

pub use machine::{Machine, Tree, beside_command};
