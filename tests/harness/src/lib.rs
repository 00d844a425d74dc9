//! Vulkan through the system loader, on whichever driver the environment selects.
//!
//! Every object borrows its [`Gpu`] and is destroyed when dropped. A failed call panics. Vulkan's valid-usage
//! rules remain the caller's to keep, which is why tests run with [`Options::validate`]: dropping the `Gpu` then
//! panics if the validation layers said anything.

mod buffer;
mod commands;
mod drawing;
pub mod extended_state;
mod extensions;
mod gpu;
pub mod graphics;
mod image;
mod inspection;
mod messages;
mod pipeline;
pub mod present;
pub mod rendering;
pub mod shader;
mod slice;
mod sync;

pub use ash::vk;
pub use buffer::{Buffer, Memory, Placement};
pub use commands::Commands;
pub use drawing::Queries;
pub use gpu::{Features, Gpu, Options, Owned};
pub use image::{Image, ImageView, Sampler, TexelView, image_info, target_info};
pub use pipeline::{Binding, DescriptorSet, Pipeline, Specialisation};
pub use slice::{is_full_run, is_in_slice};
pub use sync::{Event, Fence, Semaphore, Submission, Timestamps};
