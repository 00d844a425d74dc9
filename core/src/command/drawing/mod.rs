//! Turns the state of drawing, and the attachments that are drawn to, into records.

mod baked;
mod rendering;
mod state;
mod subpass;

pub use baked::{ColourOutput, Output, VertexInput, texel_bytes};
pub use rendering::{Formats, Plane, Region, Rendering, aspect_of};
pub use state::{Changes, Drawing, Given, Modes, PipelineState, Settings, Window};
pub use subpass::{Dependency, Description, Order, Subpass, Use, Wait};
