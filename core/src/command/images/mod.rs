//! Turns transfers on images into copies of bytes and launches of the kernels in [`crate::kernels::image`].

mod blit;
mod copy;
mod parts;
mod view;

pub use blit::{Blit, blit, clear, decode, resolve};
pub use copy::{Box3, Rows, copy_rows};
pub use view::{Described, ViewRange, describe_texel_buffer, describe_view};

use super::CopyBytes;
use crate::abi::BufferDescriptor;
use crate::kernels::image::{ImageTransfer, RowKernel};
use crate::pipeline::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransferKernel {
    Texels(ImageTransfer),
    Rows(RowKernel),
}

impl TransferKernel {
    /// The form that does the same for any formats.
    #[must_use]
    pub fn general(self) -> Self {
        let Self::Texels(transfer) = self else { return self };
        Self::Texels(ImageTransfer { source: Default::default(), destination: Default::default(), ..transfer })
    }

    pub fn source(self) -> Source<'static> {
        match self {
            Self::Texels(transfer) => Source::ImageTransfer(transfer),
            Self::Rows(kernel) => Source::RowCopy(kernel),
        }
    }
}

/// A dispatch of one of the driver's own kernels.
pub struct Launch<'a> {
    pub kernel: TransferKernel,
    /// Dynamic buffers 0 and 1.
    pub buffers: [BufferDescriptor; 2],
    pub push_constants: &'a [u8],
    pub groups: [u32; 3],
}

/// What records the steps of a transfer.
pub trait Recorder {
    fn copy(&mut self, copy: CopyBytes);

    /// The application's own pipeline, dynamic buffers and push constants must be back before its next dispatch.
    fn launch(&mut self, launch: &Launch);
}
