//! Turns the state of drawing, and the attachments that are drawn to, into records.

mod rendering;
mod state;
mod subpass;

pub use rendering::{Formats, Plane, Region, Rendering, aspect_of};
pub use state::{Changes, Drawing, Given, PipelineState, Settings, Window};
pub use subpass::{Dependency, Description, Order, Subpass, Use, Wait};
