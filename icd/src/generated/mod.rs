//! What `scoria-generate` writes from `vk.xml`.

pub mod commands;
pub mod extensions;
pub mod features;
pub mod properties;
