//! Images in shaders and in transfers.
//!
//! To a back end an image is only buffers: its texels, and a few words that describe the view and the sampler. The
//! code here is written once, against those words as data. That is the *general form*. Where the host knows their
//! [`ViewState`] and [`SamplerState`], constants take their place, and the builder folds the rest away.

pub mod blocked;
mod bytes;
mod call;
mod choice;
mod compressed;
mod cube;
mod descriptor;
mod detail;
mod filter;
mod lower;
mod rows;
mod srgb;
mod texel;
mod transfer;
mod view;

pub use call::{Action, Arguments, Dimension, ImageBinding, Operation};
pub(crate) use cube::FACES;
pub use descriptor::{
    AddressMode, ImageDescriptor, MAX_ANISOTROPY, MAX_LEVELS, MAX_LOD_BIAS, SAMPLES, SUBTEXEL_BITS, SamplerInfo,
    SamplerState, States, Swizzle, ViewInfo, ViewState,
};
pub use lower::{KnownStates, lower_images};
pub use rows::{RowCopy, RowKernel, RowSide};
pub(super) use texel::{Channels, Encoding, Words};
pub use transfer::{ImageTransfer, Job, TransferParameters};
